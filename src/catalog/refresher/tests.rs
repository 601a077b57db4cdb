use async_trait::async_trait;
use serde_json::json;
use tokio::sync::mpsc;

use super::*;
use crate::catalog::pacer::Pacer;
use crate::catalog::{Connectors, Timing};
use crate::domain::region::{Account, CloudAddress};
use crate::manifest::{SecretData, declare};
use crate::ports::{Cloud, ClusterConnector, ClusterView, Connector};
use crate::provider::kubernetes::capacity::{ClusterAccess, ClusterState};

/// A cluster with no nodes, which tells of each read.
#[derive(Clone)]
struct Empty(mpsc::UnboundedSender<()>);

#[async_trait]
impl ClusterView for Empty {
    async fn read(&self) -> Result<ClusterState, CloudError> {
        self.0.send(()).unwrap();
        Ok(ClusterState::default())
    }

    async fn changed(&self) {
        pending().await
    }
}

impl ClusterConnector for Empty {
    fn connect(&self, _: &ClusterAccess) -> Result<Arc<dyn ClusterView>, CloudError> {
        Ok(Arc::new(self.clone()))
    }
}

impl Connector for Empty {
    fn connect(&self, _: &CloudAddress, _: &Account) -> Result<Cloud, CloudError> {
        Err(CloudError::Refused("this is a cluster".to_owned()))
    }
}

fn with_flavor(id: &str) -> Declaration {
    let kubernetes = json!({
        "apiEndpoint": "https://127.0.0.1:1",
        "kubeConfigSecret": {"name": "access"},
        "nodes": [{"id": id, "cpu": 1, "memory": "1Gi"}],
    });
    let spec = json!({"provider": "kubernetes", "kubernetes": kubernetes});
    let secret = SecretData::from_manifest(&json!({"stringData": {"token": "t"}}));
    declare(&json!({"metadata": {"name": "r"}, "spec": spec}), Timestamp::now(), |_| Ok(secret))
}

async fn lists(published: &Published<Region>, id: &str) {
    let is_listed = || published.load().snapshot().is_ok_and(|it| it.flavors.items()[0].id == id);
    let wait = async {
        while !is_listed() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    let waited = timeout(Duration::from_mins(1), wait).await;
    assert!(waited.is_ok(), "{id} is not listed; the status is {:?}", published.load().status());
}

#[tokio::test]
async fn an_edit_overtakes_a_refresh_that_gets_no_time() {
    let (cluster, mut reads) = mpsc::unbounded_channel();
    let cluster = Arc::new(Empty(cluster));
    let connectors = Connectors { clouds: cluster.clone(), clusters: cluster };
    let hour = Duration::from_hours(1);
    let timing = Timing { refresh_interval: hour, max_stale: hour, health_threshold: hour };
    let shared = Shared { connectors, metrics: Arc::default(), timing, pacer: Pacer::default() };
    let (edits, mut declarations) = watch::channel(with_flavor("first"));
    declarations.mark_changed();
    let refresher = Refresher::new(&declarations.borrow(), Arc::new(shared));
    let published = refresher.published();
    tokio::spawn(refresher.run(declarations));
    lists(&published, "first").await;
    reads.recv().await;

    // Each edit starts a refresh, which then waits for a thread.
    let _stalled = background::stall();
    for id in ["second", "third"] {
        edits.send_replace(with_flavor(id));
        lists(&published, id).await;
        reads.recv().await;
    }
}
