//! The regions being served, and what each one offers.
//!
//! Requests never wait for a cloud. One task per region fetches the inventory and publishes an
//! immutable [`Region`], which requests read without a lock. Regions fail and recover on their own.

mod backoff;
mod builder;
mod explain;
mod gauges;
mod link;
mod listing;
mod measurement;
mod pacer;
mod packed;
mod refresher;
mod region;
mod snapshot;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use tokio::sync::{mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};

pub use self::backoff::Backoff;
pub use self::link::Connectors;
pub use self::listing::{Body, Listing};
use self::pacer::Pacer;
use self::refresher::Refresher;
pub use self::region::{Region, Unusable};
pub use self::snapshot::Snapshot;
use crate::domain::region::{Declaration, Provider};
use crate::telemetry::metrics::Metrics;

/// How often regions are read, and how long a reading stays good.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub refresh_interval: Duration,
    pub max_stale: Duration,
    /// How long a change of health must hold.
    pub health_threshold: Duration,
}

/// Every region, as last published.
pub struct Catalog {
    /// Empty until the source of Regions has been read once.
    slots: ArcSwapOption<BTreeMap<String, Arc<ArcSwap<Region>>>>,
    shared: Arc<Shared>,
}

/// What the regions' tasks have in common.
struct Shared {
    connectors: Connectors,
    metrics: Arc<Metrics>,
    timing: Timing,
    pacer: Pacer,
}

/// A region's running task.
struct Worker {
    declaration: watch::Sender<Declaration>,
    slot: Arc<ArcSwap<Region>>,
    task: AbortHandle,
}

impl Catalog {
    pub fn new(connectors: Connectors, metrics: Arc<Metrics>, timing: Timing) -> Self {
        let shared = Arc::new(Shared { connectors, metrics, timing, pacer: Pacer::default() });
        Self { slots: ArcSwapOption::empty(), shared }
    }

    /// Whether the set of regions is known. It says nothing of their health.
    pub fn is_loaded(&self) -> bool {
        self.slots.load().is_some()
    }

    pub fn get(&self, id: &str) -> Option<Arc<Region>> {
        Some(self.slots.load().as_ref()?.get(id)?.load_full())
    }

    /// In order of ID.
    pub fn all(&self) -> Vec<Arc<Region>> {
        self.slots.load().iter().flat_map(|all| all.values()).map(|it| it.load_full()).collect()
    }

    /// Those in which identities are made.
    pub fn clouds(&self) -> Vec<Arc<Region>> {
        self.all()
            .into_iter()
            .filter(|region| region.meta.provider == Provider::OpenStack)
            .collect()
    }

    /// Follows a source that sends its whole set of Regions whenever that may have changed.
    ///
    /// It ends only if the source or a region's task does, which the process cannot survive.
    pub async fn follow(&self, mut source: mpsc::Receiver<Vec<Declaration>>) {
        let mut workers = BTreeMap::new();
        let mut tasks = JoinSet::new();
        loop {
            tokio::select! {
                declared = source.recv() => match declared {
                    Some(declared) => workers = self.reconcile(workers, declared, &mut tasks),
                    None => return,
                },
                Some(ended) = tasks.join_next() => match ended {
                    Err(error) if error.is_panic() => return,
                    _ => {}
                },
            }
        }
    }

    fn reconcile(
        &self,
        mut before: BTreeMap<String, Worker>,
        declared: Vec<Declaration>,
        tasks: &mut JoinSet<()>,
    ) -> BTreeMap<String, Worker> {
        let mut workers = BTreeMap::new();
        for declaration in declared {
            let id = declaration.meta.id.clone();
            let worker = before.remove(&id).unwrap_or_else(|| self.start(&declaration, tasks));
            if worker.declaration.borrow().revision != declaration.revision {
                worker.declaration.send_replace(declaration);
            }
            workers.insert(id, worker);
        }
        let slots = workers.iter().map(|(id, worker)| (id.clone(), worker.slot.clone()));
        self.slots.store(Some(Arc::new(slots.collect())));
        for (id, removed) in before {
            tracing::info!(region = id, "region removed");
            removed.task.abort();
        }
        workers
    }

    fn start(&self, declaration: &Declaration, tasks: &mut JoinSet<()>) -> Worker {
        let (sender, receiver) = watch::channel(declaration.clone());
        let refresher = Refresher::new(declaration, self.shared.clone());
        let slot = refresher.slot();
        Worker { declaration: sender, slot, task: tasks.spawn(refresher.run(receiver)) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::crd::{SecretData, declare};
    use crate::domain::region::{Account, Site};
    use crate::kubernetes::Kubernetes;
    use crate::ports::{Cloud, CloudError, Connector};

    struct Faulty;

    impl Connector for Faulty {
        fn connect(&self, _: &Site, _: &Account) -> Result<Cloud, CloudError> {
            panic!("a fault")
        }
    }

    #[tokio::test]
    async fn a_regions_task_that_dies_ends_the_catalog() {
        let openstack = json!({"endpoint": "https://a", "serviceAccountSecret": {"name": "a"}});
        let spec = json!({"provider": "openstack", "openstack": openstack});
        let secret = json!({"stringData": {"domain-id": "d", "user-id": "u", "password": "p"}});
        let region = json!({"metadata": {"name": "a"}, "spec": spec});
        let region =
            declare(&region, Default::default(), |_| Ok(SecretData::from_manifest(&secret)));

        let (source, declared) = mpsc::channel(1);
        source.send(vec![region]).await.unwrap();
        let hour = Duration::from_hours(1);
        let timing = Timing { refresh_interval: hour, max_stale: hour, health_threshold: hour };
        let catalog = Catalog::new(
            Connectors { clouds: Arc::new(Faulty), clusters: Arc::new(Kubernetes) },
            Arc::default(),
            timing,
        );
        tokio::time::timeout(Duration::from_mins(1), catalog.follow(declared)).await.unwrap();
    }
}
