//! The regions being served, and what each one offers.
//!
//! Requests never wait for a cloud. One task per region fetches the inventory and publishes an
//! immutable [`Region`], which requests read without a lock. Regions fail and recover on their own.

mod gauges;
pub mod link;
mod listing;
mod log_changes;
mod pacer;
mod refresher;
mod region;
mod snapshot;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::mpsc;

pub use self::link::Connectors;
pub use self::listing::{Body, Listing};
use self::pacer::Pacer;
use self::refresher::Refresher;
pub use self::region::{Region, Unusable};
pub use self::snapshot::Snapshot;
use crate::domain::region::{Declaration, Provider};
use crate::support::supervisor::{Declared, Supervisor};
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
    own: Supervisor<Region>,
    /// One of our own hides any here that has its ID.
    peered: ArcSwap<BTreeMap<String, Arc<Region>>>,
    shared: Arc<Shared>,
}

/// What the regions' tasks have in common.
struct Shared {
    connectors: Connectors,
    metrics: Arc<Metrics>,
    timing: Timing,
    pacer: Pacer,
}

impl Catalog {
    pub fn new(connectors: Connectors, metrics: Arc<Metrics>, timing: Timing) -> Self {
        let shared = Arc::new(Shared { connectors, metrics, timing, pacer: Pacer::default() });
        Self { own: Supervisor::default(), peered: ArcSwap::default(), shared }
    }

    /// Whether the set of our own regions is known. It says nothing of their health.
    pub fn is_loaded(&self) -> bool {
        self.own.is_loaded()
    }

    pub async fn loaded(&self) {
        self.own.loaded().await;
    }

    pub fn get(&self, id: &str) -> Option<Arc<Region>> {
        self.own(id).or_else(|| self.peered.load().get(id).cloned())
    }

    /// A region that no peer serves.
    pub fn own(&self, id: &str) -> Option<Arc<Region>> {
        self.own.get(id)
    }

    /// In order of ID.
    pub fn all(&self) -> Vec<Arc<Region>> {
        let mut all = self.own.all();
        all.extend(self.peered.load().values().cloned());
        all.sort_by(|a, b| a.meta.id.cmp(&b.meta.id));
        all.dedup_by(|a, b| a.meta.id == b.meta.id);
        all
    }

    /// Those in which this installation makes identities.
    pub fn clouds(&self) -> Vec<Arc<Region>> {
        self.own.all().into_iter().filter(|it| it.meta.provider == Provider::OpenStack).collect()
    }

    /// Replaces the regions that come from `peer`.
    pub fn publish_peered(&self, peer: &str, regions: &[Arc<Region>]) {
        self.peered.rcu(|all| {
            let others =
                all.values().filter(|it| it.origin.as_ref().is_some_and(|it| it.peer != peer));
            others
                .chain(regions)
                .map(|it| (it.meta.id.clone(), it.clone()))
                .collect::<BTreeMap<_, _>>()
        });
    }

    /// Follows the source of Regions. It ends only on a fault that the process cannot survive.
    pub async fn follow(&self, source: mpsc::Receiver<Vec<Declaration>>) {
        let start = |first: &Declaration, declarations| {
            let refresher = Refresher::new(first, self.shared.clone());
            (refresher.published(), refresher.run(declarations))
        };
        self.own.follow(source, start).await;
    }
}

impl Declared for Declaration {
    const KIND: &'static str = "region";

    fn id(&self) -> &str {
        &self.meta.id
    }

    fn revision(&self) -> &str {
        &self.revision
    }
}
