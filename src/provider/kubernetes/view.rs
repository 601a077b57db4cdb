//! What is known of one cluster.
//!
//! Nodes, pods and claimed devices are watched, and each is cut down to a few numbers as it arrives.
//! That runs on the background threads, since a large cluster's lists take seconds to parse.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

use super::capacity::{ClusterAccess, ClusterSettings, ClusterState, Devices, Load, Node};
use super::claims::Claims;
use super::client::Client;
use super::exports::ExportWatch;
use super::facts::{Facts, Known};
use super::objects::{Key, NodeObject, PodObject};
use super::watch::Watched;
use crate::ports::CloudError;
use crate::support::background;

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
const DEVICES_REFUSED: &str = "GPUs that pods claim through DRA are not counted, because the cluster \
    refuses to list resourceslices or resourceclaims; apply the current role regiond-reader there";

/// A cluster, which is watched for as long as this is kept.
pub struct View {
    access: ClusterAccess,
    /// Not the watches' client, or a busy machine could pass for a silent cluster.
    probe: Client,
    facts: Facts,
    nodes: Watched<NodeObject>,
    pods: Watched<PodObject>,
    claims: Claims,
    exports: ExportWatch,
    changes: Arc<Notify>,
}

impl View {
    pub fn open(access: &ClusterAccess) -> Result<Self, CloudError> {
        let probe = Client::new(access)?;
        let _in_background = background::enter();
        let (client, changes) = (Client::new(access)?, Arc::new(Notify::new()));
        Ok(Self {
            access: access.clone(),
            nodes: Watched::start(client.clone(), "/api/v1", changes.clone()),
            pods: Watched::start(client.clone(), "/api/v1", changes.clone()),
            exports: ExportWatch::new(client.clone(), changes.clone()),
            claims: Claims::new(client, changes.clone()),
            facts: Facts::default(),
            probe,
            changes,
        })
    }

    pub fn is_for(&self, access: &ClusterAccess) -> bool {
        self.access == *access
    }

    /// Probes the cluster, and returns all that is known of it or nothing.
    pub async fn read(&self, settings: &ClusterSettings) -> Result<ClusterState, CloudError> {
        let probe = async {
            self.probe.get("/readyz").await?;
            self.facts.read(&self.probe).await
        };
        let silent = |_| CloudError::Unreachable("the cluster did not answer in 10 s".to_owned());
        let Known { facts, doubt_about_id } =
            timeout(PROBE_TIMEOUT, probe).await.map_err(silent)??;
        let (nodes, pods) = (self.nodes.listed().await?, self.pods.listed().await?);

        // A role that was bound before the cluster had these objects must not stop the region.
        let claims = match self.claims.listed(&facts.apis).await {
            Err(CloudError::Denied(_)) => Err(DEVICES_REFUSED),
            outcome => Ok(outcome?),
        };

        let exports = if settings.exports_services {
            let zones = nodes.borrow().objects.values().filter_map(|it| it.zone.clone()).collect();
            Some(Arc::new(self.exports.read(zones).await?))
        } else {
            self.exports.stop();
            None
        };

        Ok(background::compute(move || {
            let (mut allocated, mut waiting) = (Load::default(), Load::default());
            let mut loads: HashMap<Key, Load> = HashMap::new();
            for pod in pods.borrow().objects.values() {
                *(if pod.node.is_some() { &mut allocated } else { &mut waiting }) += &*pod.load;
                if let Some(node) = pod.node {
                    *loads.entry(node).or_default() += &*pod.load;
                }
            }
            let with_load = |(key, node): (&Key, &Arc<Node>)| {
                (node.clone(), loads.remove(key).unwrap_or_default())
            };
            let mut state = ClusterState {
                facts,
                nodes: nodes.borrow().objects.iter().map(with_load).collect(),
                allocated: allocated.requests,
                allocating: waiting.requests,
                unseen_gpus: None,
                doubt_about_id,
                exports,
            };
            match claims {
                Ok(Some(listed)) => {
                    let (slices, claims) = (listed.slices.borrow(), listed.claims.borrow());
                    let claimed = claims.objects.values().flatten();
                    state.add_devices(&Devices::new(slices.objects.values(), claimed));
                }
                Ok(None) => {}
                Err(cause) => state.lack_devices(cause),
            }
            state
        })
        .await)
    }

    /// Returns once another read may give another answer.
    pub async fn changed(&self) {
        self.changes.notified().await;
    }
}
