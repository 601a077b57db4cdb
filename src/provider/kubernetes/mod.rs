//! Kubernetes clusters as regions. This provider only ever reads. A caller may do more through
//! the cluster proxy, in its own name.
//!
//! The cluster that regiond itself runs in is another matter; see [`crate::backend::kube`].

mod addresses;
mod capacity;
mod check;
mod claims;
mod client;
mod connection;
mod credentials;
mod exports;
mod facts;
mod kubeconfig;
mod objects;
mod resolver;
mod settings;
mod view;
mod watch;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use self::capacity::{ClusterSettings, ClusterState, survey};
use self::credentials::{Credentials, IMPERSONATOR, PROXY_HEADERS};
use self::view::View;
use crate::catalog::{ApiServer, Build, Pacer, Provider, Reading, Refresh, Snapshot};
use crate::domain::capacity::Capacity;
use crate::domain::finding::Finding;
use crate::domain::region::{Capabilities, Feature, Replicas};
use crate::domain::text::is_private;
use crate::domain::units::whole_seconds;
use crate::manifest::region::RegionSpec;
use crate::manifest::{OtherSecrets, SecretData};
use crate::ports::{Cloud, CloudError};
use crate::telemetry::metrics::Metrics;

/// A busy cluster changes all the time, and is read at most this often.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);

/// The provider `kubernetes`.
pub struct Kubernetes;

#[async_trait]
impl Provider for Kubernetes {
    type Settings = ClusterSettings;
    type Credentials = Credentials;
    type Connection = View;
    type Inventory = ClusterState;
    type Usage = Infallible;
    type Saved = Arc<ClusterState>;

    const CAPABILITIES: Capabilities = Capabilities {
        noun: "a Kubernetes cluster",
        features: &[Feature::ApiServer],
        replicas: Replicas::Pods,
    };
    const SECRET_FIELD: &str = "kubeConfigSecret";
    const OTHER_SECRET_FIELDS: &[&str] = &[IMPERSONATOR, PROXY_HEADERS];
    const TRUST_FIELDS: &[&str] = &[];

    fn settings(spec: &RegionSpec, _: &mut Vec<String>) -> Result<ClusterSettings, String> {
        settings::check(spec.kubernetes.as_ref().ok_or("spec.kubernetes is missing; add it")?)
    }

    fn fault(_: &ClusterSettings) -> Option<String> {
        None
    }

    fn credentials(
        secret: &SecretData,
        others: &OtherSecrets,
        section: &Value,
        warnings: &mut Vec<String>,
    ) -> Result<Credentials, String> {
        let credentials = credentials::read(secret, others, section)?;
        if credentials.access.skip_tls_verify || !is_private(&credentials.access.server) {
            warnings.push(
                "the cluster's certificate is not verified, so its token can be stolen".into(),
            );
        }
        if let Some(Err(error)) = &credentials.impersonator {
            warnings.push(format!("the cluster proxy waits for its {IMPERSONATOR}: {error}"));
        }
        Ok(credentials)
    }

    async fn check(settings: &ClusterSettings, credentials: Option<&Credentials>) -> Vec<Finding> {
        match credentials {
            Some(credentials) => check::run(settings, credentials).await,
            None => Vec::new(),
        }
    }

    fn place(_: &ClusterSettings, credentials: Option<&Credentials>) -> Option<String> {
        credentials.map(|credentials| credentials.access.server.to_string())
    }

    fn connect(
        _: &ClusterSettings,
        credentials: &Credentials,
        _: &Arc<Metrics>,
    ) -> Result<View, CloudError> {
        View::open(&credentials.access)
    }

    fn can_reuse(view: &View, _: &ClusterSettings, credentials: &Credentials) -> bool {
        view.is_for(&credentials.access)
    }

    fn cloud(_: &View, _: &ClusterSettings) -> Option<Cloud> {
        None
    }

    fn api_server(settings: &ClusterSettings, credentials: Option<&Credentials>) -> ApiServer {
        let open = |access, token: Result<_, String>| {
            // The library's own message is left out, since it can quote a proxy's password.
            let server = connection::for_proxying(access, &token?);
            Ok(Arc::new(server.map_err(|_| "its connection cannot be set up")?) as _)
        };
        let proxy = match credentials {
            Some(Credentials { access, impersonator }) => {
                impersonator.clone().map(|token| open(access, token))
            }
            None => settings.has_proxy.then(|| Err("its kubeConfigSecret is unusable".to_owned())),
        };
        let (addresses, exports_services) = (settings.addresses.clone(), settings.exports_services);
        ApiServer { addresses, exports_services, proxy }
    }

    fn new(_: Arc<Metrics>) -> Self {
        Self
    }

    async fn wait(view: &View, delay: Duration) {
        let change = async { tokio::join!(sleep(SHORTEST_WAIT), view.changed()) };
        let _either = timeout(delay, change).await;
    }

    fn read(
        &self,
        view: Arc<View>,
        settings: Arc<ClusterSettings>,
        _: Pacer,
    ) -> Reading<ClusterState> {
        Box::pin(
            async move { Ok(Refresh { inventory: view.read(&settings).await?, obstacle: None }) },
        )
    }

    /// The capacity carries the time of the read, so it is always built again.
    fn has_changed(_: &ClusterState, _: &ClusterState) -> bool {
        true
    }

    async fn measure(_: &View) -> Option<Infallible> {
        None
    }

    fn note_usage(&mut self, usage: Infallible, _: Duration) -> bool {
        match usage {}
    }

    async fn build(&mut self, build: Build<'_, Self>) -> (Arc<Snapshot>, Capacity) {
        let (state, settings) = (build.inventory.clone(), build.settings.clone());
        let observed_time = whole_seconds(build.observed);
        let work = move || {
            let (flavors, capacity) = survey(&state, &settings);
            let mut snapshot = Snapshot::of(flavors, Vec::new(), Vec::new(), Vec::new());
            snapshot.warnings.extend(capacity.message.clone().into_iter().chain(state.warnings()));
            snapshot.exports = state.exports.clone().filter(|_| settings.exports_services);
            (Arc::new(snapshot), Capacity { observed_time, ..capacity })
        };
        build.priority.compute(work).await
    }

    fn save(&self, state: &Arc<ClusterState>) -> Arc<ClusterState> {
        state.clone()
    }

    fn restore(&mut self, saved: Arc<ClusterState>) -> Arc<ClusterState> {
        saved
    }
}
