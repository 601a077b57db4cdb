//! OpenStack clouds as regions.
//!
//! `client/` makes the calls. `inventory` reads flavors, images and networks, `snapshot` applies the
//! Region's rules to them, and `capacity/` counts how many servers fit. `tenancy/` makes and removes
//! identities. `admin/` is what the commands do with an operator's own login.

mod account;
pub mod admin;
pub mod bootable;
mod builder;
mod capacity;
mod check;
mod client;
mod connection;
mod explain;
mod gpu_flavors;
mod inventory;
pub mod policy;
mod review;
mod settings;
mod snapshot;
mod tenancy;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join;
use serde_json::Value;

pub use self::account::Account;
pub use self::admin::bootstrap::{Bootstrap, Step};
pub use self::admin::operator::Operator;
pub use self::admin::os_cloud::OsCloud;
use self::builder::{Builder, Saved};
pub use self::client::address::CloudAddress;
pub use self::connection::Connection;
use self::inventory::{Measured, RawInventory};
use self::settings::Settings;
use crate::catalog::{ApiServer, Build, Pacer, Provider, Reading, Refresh, Snapshot};
use crate::domain::capacity::Capacity;
use crate::domain::finding::Finding;
use crate::domain::network::NONE_SELECTED;
use crate::domain::region::{Capabilities, Feature, Replicas};
use crate::manifest::region::RegionSpec;
use crate::manifest::{OtherSecrets, SecretData};
use crate::ports::{Cloud, CloudError, TenancySettings};
use crate::support::background;
use crate::support::packed::Packed;
use crate::telemetry::metrics::Metrics;

/// The provider `openstack`.
pub struct OpenStack(Builder);

#[async_trait]
impl Provider for OpenStack {
    type Settings = Settings;
    type Credentials = Account;
    type Connection = Connection;
    type Inventory = Packed<RawInventory>;
    type Usage = Measured;
    type Saved = Saved;

    const CAPABILITIES: Capabilities = Capabilities {
        noun: "an OpenStack cloud",
        features: &[Feature::Images, Feature::Identities, Feature::Explanations],
        replicas: Replicas::Servers,
    };
    const SECRET_FIELD: &str = "serviceAccountSecret";
    const OTHER_SECRET_FIELDS: &[&str] = &[];
    const TRUST_FIELDS: &[&str] = &["endpoint", "image"];

    fn settings(spec: &RegionSpec, warnings: &mut Vec<String>) -> Result<Settings, String> {
        settings::check(
            spec.openstack.as_ref().ok_or("spec.openstack is missing; add it")?,
            warnings,
        )
    }

    fn fault(settings: &Settings) -> Option<String> {
        settings.fault.clone()
    }

    fn credentials(
        secret: &SecretData,
        _: &OtherSecrets,
        _: &Value,
        _: &mut Vec<String>,
    ) -> Result<Account, String> {
        Account::from_secret(secret)
    }

    async fn check(settings: &Settings, account: Option<&Account>) -> Vec<Finding> {
        check::run(settings, account).await
    }

    fn place(Settings { address, .. }: &Settings, _: Option<&Account>) -> Option<String> {
        Some(format!("{} {}", address.endpoint, address.region_name.as_deref().unwrap_or_default()))
    }

    fn connect(
        settings: &Settings,
        account: &Account,
        metrics: &Arc<Metrics>,
    ) -> Result<Connection, CloudError> {
        Connection::new(&settings.address, account, metrics.clone())
    }

    fn can_reuse(connection: &Connection, settings: &Settings, account: &Account) -> bool {
        connection.is_for(&settings.address, account)
    }

    fn cloud(connection: &Connection, settings: &Settings) -> Option<Cloud> {
        let settings = TenancySettings {
            identities: settings.identities.clone(),
            networks: settings.networks.clone(),
            gpu_descriptors: settings.flavors.descriptors.clone(),
            address_version: settings.address.version_for_workloads(),
        };
        Some(Cloud { tenancy: connection.tenancy.clone(), settings: Arc::new(settings) })
    }

    fn api_server(_: &Settings, _: Option<&Account>) -> ApiServer {
        ApiServer::default()
    }

    fn new(metrics: Arc<Metrics>) -> Self {
        Self(Builder::new(metrics))
    }

    async fn wait(_: &Connection, delay: Duration) {
        tokio::time::sleep(delay).await;
    }

    fn read(
        &self,
        connection: Arc<Connection>,
        settings: Arc<Settings>,
        pacer: Pacer,
    ) -> Reading<Self::Inventory> {
        let preview = self.0.preview(&settings);
        Box::pin(async move {
            let (preview, _permit) =
                preview.and_then(|it| Some((it, pacer.try_preview()?))).unzip();
            let both =
                || join(connection.reader.fetch(preview), connection.probe(&settings.identities));
            let (inventory, probed) = pacer.pace(both).await;
            let inventory = inventory?;
            let networks = &settings.networks;
            let lacks_network =
                networks.is_selective() && networks.select(&inventory.networks).is_empty();
            let lack = lacks_network.then(|| CloudError::Refused(NONE_SELECTED.to_owned()));
            Ok(Refresh {
                inventory: background::compute(move || Packed::new(&inventory)).await,
                obstacle: probed.err().or(lack),
            })
        })
    }

    fn has_changed(before: &Self::Inventory, after: &Self::Inventory) -> bool {
        before != after
    }

    async fn measure(connection: &Connection) -> Option<Measured> {
        Some(connection.reader.measure().await)
    }

    fn note_usage(&mut self, measured: Measured, max_stale: Duration) -> bool {
        let is_settled = measured.hosts.as_ref().err().is_none_or(CloudError::is_refusal);
        self.0.measurement.update(measured, max_stale);
        is_settled
    }

    async fn build(&mut self, build: Build<'_, Self>) -> (Arc<Snapshot>, Capacity) {
        self.0.build(build).await
    }

    fn save(&self, inventory: &Arc<Self::Inventory>) -> Saved {
        self.0.save(inventory.clone())
    }

    fn restore(&mut self, saved: Saved) -> Arc<Self::Inventory> {
        self.0.restore(saved)
    }
}
