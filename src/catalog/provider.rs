//! What the catalog needs from a kind of region.
//!
//! No method of [`Provider`] has a default. So a new provider that leaves something out does not
//! compile, and one that has nothing to do for a step must say so.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{ApiServer, Pacer, Snapshot};
use crate::domain::capacity::Capacity;
use crate::domain::finding::Finding;
use crate::domain::region::Capabilities;
use crate::manifest::region::RegionSpec;
use crate::manifest::{OtherSecrets, SecretData};
use crate::ports::{Cloud, CloudError};
use crate::support::background::Priority;
use crate::telemetry::metrics::Metrics;

/// A kind of region. A value holds what one region carries from each build to the next.
///
/// The steps are listed in the order in which a region goes through them.
#[async_trait]
pub trait Provider: Send + 'static {
    /// What a valid Region says.
    type Settings: Send + Sync;
    /// What its Secret says.
    type Credentials: Send + Sync;
    type Connection: Send + Sync;
    /// All that the region has, before any of the settings is applied.
    type Inventory: Send + Sync;
    /// What is in use, where that is read apart from the inventory.
    type Usage: Send;
    /// What is written to disk, so that listings outlast a restart. It must hold no secret.
    type Saved: Serialize + DeserializeOwned + Send;

    const CAPABILITIES: Capabilities;
    /// The field of the provider's section that names its Secret.
    const SECRET_FIELD: &str;
    /// The fields of that section that may name further Secrets.
    const OTHER_SECRET_FIELDS: &[&str];
    /// The fields of that section that say what is trusted. An invalid edit that changes one of
    /// them stops the region, and any other invalid edit leaves the last valid settings in force.
    const TRUST_FIELDS: &[&str];

    /// Checks the Region. An error names the field by its full path.
    fn settings(spec: &RegionSpec, warnings: &mut Vec<String>) -> Result<Self::Settings, String>;
    /// An error in valid settings that does not stop the region.
    fn fault(settings: &Self::Settings) -> Option<String>;
    /// Reads the Secret. An error completes a sentence that starts with the Secret's name.
    fn credentials(
        secret: &SecretData,
        others: &OtherSecrets,
        section: &Value,
        warnings: &mut Vec<String>,
    ) -> Result<Self::Credentials, String>;
    /// What `regiond check` reports. Without credentials, it must not call the region.
    async fn check(
        settings: &Self::Settings,
        credentials: Option<&Self::Credentials>,
    ) -> Vec<Finding>;

    /// Where the region is, if that can be told. An inventory from another place is thrown away.
    fn place(settings: &Self::Settings, credentials: Option<&Self::Credentials>) -> Option<String>;
    /// Prepares a connection, without waiting for the region.
    fn connect(
        settings: &Self::Settings,
        credentials: &Self::Credentials,
        metrics: &Arc<Metrics>,
    ) -> Result<Self::Connection, CloudError>;
    /// Whether a connection is still the one that these settings and credentials would give.
    fn can_reuse(
        connection: &Self::Connection,
        settings: &Self::Settings,
        credentials: &Self::Credentials,
    ) -> bool;
    /// Where identities are made, if the provider has them.
    fn cloud(connection: &Self::Connection, settings: &Self::Settings) -> Option<Cloud>;
    /// What callers may have of its Kubernetes API, if it has one.
    fn api_server(settings: &Self::Settings, credentials: Option<&Self::Credentials>) -> ApiServer;

    fn new(metrics: Arc<Metrics>) -> Self;
    /// Waits for `delay`, or for less if the region says that it has changed.
    async fn wait(connection: &Self::Connection, delay: Duration);
    /// Reads the whole inventory, or fails. Nothing may start until the future is polled.
    fn read(
        &self,
        connection: Arc<Self::Connection>,
        settings: Arc<Self::Settings>,
        pacer: Pacer,
    ) -> Reading<Self::Inventory>;
    /// Whether the listings or the capacity must be built again for a new inventory.
    fn has_changed(before: &Self::Inventory, after: &Self::Inventory) -> bool;
    /// Reads what is in use. `None` if the inventory already says that.
    async fn measure(connection: &Self::Connection) -> Option<Self::Usage>;

    /// Keeps a measurement for the next builds. Returns `false` if it should be repeated soon.
    fn note_usage(&mut self, usage: Self::Usage, max_stale: Duration) -> bool;
    /// Applies the settings to an inventory. An edit may cancel this at any `await`.
    async fn build(&mut self, build: Build<'_, Self>) -> (Arc<Snapshot>, Capacity);
    /// What to write to disk. This must be quick, as the slow part is done on another thread.
    fn save(&self, inventory: &Arc<Self::Inventory>) -> Self::Saved;
    fn restore(&mut self, saved: Self::Saved) -> Arc<Self::Inventory>;
}

pub type Reading<Inventory> = BoxFuture<'static, Result<Refresh<Inventory>, CloudError>>;

/// The outcome of one read.
pub struct Refresh<Inventory> {
    pub inventory: Inventory,
    /// Why no identity could be created now. The inventory is good all the same.
    pub obstacle: Option<CloudError>,
}

/// What a snapshot and its capacity are built from.
pub struct Build<'a, P: Provider + ?Sized> {
    pub settings: &'a Arc<P::Settings>,
    pub inventory: &'a Arc<P::Inventory>,
    /// When the inventory was read.
    pub observed: Timestamp,
    /// The last snapshot, if only the usage has changed since.
    pub unchanged: Option<Arc<Snapshot>>,
    pub priority: Priority,
}
