//! Kubernetes clusters as regions. This provider only ever reads.
//!
//! The cluster that regiond itself runs in is another matter; see [`crate::backend::kube`].

mod capacity;
mod check;
mod claims;
mod client;
mod connection;
mod facts;
mod kubeconfig;
mod objects;
mod settings;
mod view;
mod watch;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use self::capacity::{ClusterAccess, ClusterSettings, ClusterState, survey};
use self::view::View;
use crate::catalog::{Build, Pacer, Provider, Refresh, Snapshot};
use crate::domain::capacity::Capacity;
use crate::domain::finding::Finding;
use crate::domain::region::{Capabilities, Replicas};
use crate::domain::text::is_private;
use crate::domain::units::whole_seconds;
use crate::manifest::SecretData;
use crate::manifest::region::RegionSpec;
use crate::ports::{Cloud, CloudError};
use crate::telemetry::metrics::Metrics;

/// A busy cluster changes all the time, and is read at most this often.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);

/// The provider `kubernetes`.
pub struct Kubernetes;

#[async_trait]
impl Provider for Kubernetes {
    type Settings = ClusterSettings;
    type Credentials = ClusterAccess;
    type Connection = View;
    type Inventory = ClusterState;
    type Usage = Infallible;
    type Saved = Arc<ClusterState>;

    const CAPABILITIES: Capabilities =
        Capabilities { noun: "a Kubernetes cluster", features: &[], replicas: Replicas::Pods };
    const SECRET_FIELD: &str = "kubeConfigSecret";
    const TRUST_FIELDS: &[&str] = &[];

    fn settings(spec: &RegionSpec, _: &mut Vec<String>) -> Result<ClusterSettings, String> {
        settings::check(spec.kubernetes.as_ref().ok_or("spec.kubernetes is missing; add it")?)
    }

    fn fault(_: &ClusterSettings) -> Option<String> {
        None
    }

    fn credentials(
        secret: &SecretData,
        section: &Value,
        warnings: &mut Vec<String>,
    ) -> Result<ClusterAccess, String> {
        let access = kubeconfig::access(secret, section)?;
        if access.skip_tls_verify || !is_private(&access.server) {
            warnings.push(
                "the cluster's certificate is not verified, so its token can be stolen".into(),
            );
        }
        Ok(access)
    }

    async fn check(settings: &ClusterSettings, access: Option<&ClusterAccess>) -> Vec<Finding> {
        match access {
            Some(access) => check::run(settings, access).await,
            None => Vec::new(),
        }
    }

    fn place(_: &ClusterSettings, access: Option<&ClusterAccess>) -> Option<String> {
        access.map(|access| access.server.to_string())
    }

    fn connect(
        _: &ClusterSettings,
        access: &ClusterAccess,
        _: &Arc<Metrics>,
    ) -> Result<View, CloudError> {
        View::open(access)
    }

    fn can_reuse(view: &View, _: &ClusterSettings, access: &ClusterAccess) -> bool {
        view.is_for(access)
    }

    fn cloud(_: &View, _: &ClusterSettings) -> Option<Cloud> {
        None
    }

    async fn wait(view: &View, delay: Duration) {
        let change = async { tokio::join!(sleep(SHORTEST_WAIT), view.changed()) };
        let _either = timeout(delay, change).await;
    }

    async fn read(
        view: &View,
        _: &ClusterSettings,
        _: &Pacer,
    ) -> Result<Refresh<ClusterState>, CloudError> {
        Ok(Refresh { inventory: view.read().await?, obstacle: None })
    }

    /// The capacity carries the time of the read, so it is always built again.
    fn has_changed(_: &ClusterState, _: &ClusterState) -> bool {
        true
    }

    async fn measure(_: &View) -> Option<Infallible> {
        None
    }

    fn new(_: Arc<Metrics>) -> Self {
        Self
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
            snapshot.warnings.extend(capacity.message.clone());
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
