//! Kubernetes clusters as regions. It only ever reads.
//!
//! Nodes and pods are watched, and each is cut down to a few numbers as it arrives. All of that
//! runs on the background threads, since a large cluster's lists take seconds to parse.

mod client;
mod facts;
mod objects;
mod watched;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Notify;
use tokio::time::timeout;

use self::client::Client;
use self::facts::Facts;
use self::objects::{Key, NodeObject, PodObject};
use self::watched::Watched;
use crate::background;
use crate::domain::cluster::{ClusterAccess, ClusterState, Load};
use crate::ports::{CloudError, ClusterConnector, ClusterView};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// Opens Kubernetes clusters.
pub struct Kubernetes;

impl ClusterConnector for Kubernetes {
    fn connect(&self, access: &ClusterAccess) -> Result<Arc<dyn ClusterView>, CloudError> {
        let probe = Client::new(access)?;
        let _in_background = background::enter();
        let (client, changes) = (Client::new(access)?, Arc::new(Notify::new()));
        Ok(Arc::new(View {
            nodes: Watched::start(client.clone(), changes.clone()),
            pods: Watched::start(client, changes.clone()),
            facts: Facts::default(),
            probe,
            changes,
        }))
    }
}

struct View {
    /// Not the watches' client, or a busy machine could pass for a silent cluster.
    probe: Client,
    facts: Facts,
    nodes: Watched<NodeObject>,
    pods: Watched<PodObject>,
    changes: Arc<Notify>,
}

#[async_trait]
impl ClusterView for View {
    async fn read(&self) -> Result<ClusterState, CloudError> {
        let probe = async {
            self.probe.get("/readyz").await?;
            self.facts.read(&self.probe).await
        };
        let silent = |_| CloudError::Unreachable("the cluster did not answer in 10 s".to_owned());
        let facts = timeout(PROBE_TIMEOUT, probe).await.map_err(silent)??;
        let (nodes, pods) = (self.nodes.listed().await?, self.pods.listed().await?);

        Ok(background::compute(move || {
            let mut state = ClusterState { facts, ..ClusterState::default() };
            let mut loads: HashMap<Key, Load> = HashMap::new();
            for pod in pods.borrow().objects.values() {
                let total =
                    if pod.node.is_some() { &mut state.allocated } else { &mut state.allocating };
                *total = *total + pod.load.requests;
                if let Some(load) = pod.node.map(|node| loads.entry(node).or_default()) {
                    *load = *load + pod.load;
                }
            }
            for (key, node) in &nodes.borrow().objects {
                state.nodes.push((node.clone(), loads.remove(key).unwrap_or_default()));
            }
            state
        })
        .await)
    }

    async fn changed(&self) {
        self.changes.notified().await;
    }
}
