//! The regions being served, and what each one offers.
//!
//! Requests never wait for a cloud. One task per region fetches the inventory and publishes an
//! immutable [`Region`], which requests read without a lock. Regions fail and recover on their own.

mod api_server;
mod driver;
#[cfg(test)]
pub mod fake;
mod gauges;
mod kept;
mod listing;
mod log_changes;
mod pacer;
mod provider;
mod refresher;
mod region;
mod snapshot;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::mpsc;

pub use self::api_server::ApiServer;
pub use self::driver::{Declaration, Driver, driver_of};
pub use self::gauges::observe_free;
pub use self::listing::{Body, Listing, gzip};
pub use self::pacer::Pacer;
pub use self::provider::{Build, Provider, Reading, Refresh};
use self::refresher::Task;
pub use self::region::{Listings, Observed, Origin, Region, Unusable};
pub use self::snapshot::{Explainer, Snapshot};
use crate::domain::region::Feature;
use crate::ports::InventoryStore;
use crate::support::changes::Subscription;
use crate::support::supervisor::Supervisor;
use crate::telemetry::metrics::Metrics;

/// How often regions are read, and how long an inventory stays good.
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
    metrics: Arc<Metrics>,
    timing: Timing,
    pacer: Pacer,
    inventories: Option<Arc<dyn InventoryStore>>,
}

impl Catalog {
    pub fn new(
        metrics: Arc<Metrics>,
        timing: Timing,
        inventories: Option<Arc<dyn InventoryStore>>,
    ) -> Self {
        let shared = Arc::new(Shared { metrics, timing, pacer: Pacer::default(), inventories });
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

    /// The IDs of the regions whose listings are being served.
    pub fn serving(&self) -> BTreeSet<String> {
        let all = self.all().into_iter().filter(|region| region.snapshot().is_ok());
        all.map(|region| region.meta.id.clone()).collect()
    }

    /// Those in which this installation makes identities.
    pub fn clouds(&self) -> Vec<Arc<Region>> {
        self.own.all().into_iter().filter(|region| region.has(Feature::Identities)).collect()
    }

    /// Replaces the regions that come from `peer`.
    pub fn publish_peered(&self, peer: &str, regions: &[Arc<Region>]) {
        self.peered.rcu(|all| {
            let others = all
                .values()
                .filter(|region| region.peer().is_some_and(|origin| origin.peer != peer));
            others
                .chain(regions)
                .map(|it| (it.meta.id.clone(), it.clone()))
                .collect::<BTreeMap<_, _>>()
        });
    }

    /// Follows the source of Regions. It ends only on a fault that the process cannot survive.
    pub async fn follow(&self, source: mpsc::Receiver<Vec<Declaration>>) {
        let start = |declarations, published| {
            Task { declarations, published, shared: self.shared.clone() }.run()
        };
        self.own.follow(source, |first| Region::starting(first.meta.clone()), start).await;
    }

    /// Tells which of our own regions have been published again, added or removed.
    pub fn changes(&self) -> Subscription {
        self.own.changes()
    }
}
