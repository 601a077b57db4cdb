//! Peering: one API for many sites, with each cloud's password staying at its site.
//!
//! Only the hub connects to. One task per Peer pulls the site's offer and publishes its regions into the
//! catalog, so they are listed like any other. Changes to identities are passed on as they come.
//! The site keeps their records and their idempotency keys, so the hub has nothing to lose.

mod gauges;
pub mod hub;
mod site;

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use tokio::sync::mpsc;

pub use self::hub::call::Error;
pub use self::hub::peer::Peer;
use self::hub::puller::Puller;
pub use self::site::Hubs;
use crate::catalog::{Catalog, Timing};
use crate::domain::access::Caller;
use crate::domain::peer::{PeerDeclaration, split_hub_id};
use crate::ports::SiteConnector;
use crate::support::changes::Subscription;
use crate::support::supervisor::{Declared, Supervisor};
use crate::telemetry::metrics::Metrics;
use crate::wire::peer::Installation;

/// The sites that this installation connects to.
pub struct Peers {
    pub installation: Installation,
    supervisor: Supervisor<Peer>,
    /// Held from looking for a rival until the outcome is published, so that two never bind at once.
    binding: Mutex<()>,
    /// Written while a Peer and its regions are published, so that they are seen to change together.
    publishing: RwLock<()>,
    connector: Box<dyn SiteConnector>,
    catalog: Arc<Catalog>,
    metrics: Arc<Metrics>,
    timing: Timing,
}

impl Peers {
    pub fn new(
        installation: Installation,
        connector: Box<dyn SiteConnector>,
        catalog: Arc<Catalog>,
        metrics: Arc<Metrics>,
        timing: Timing,
    ) -> Self {
        let (supervisor, binding, publishing) = Default::default();
        Self { installation, supervisor, binding, publishing, connector, catalog, metrics, timing }
    }

    pub async fn loaded(&self) {
        self.supervisor.loaded().await;
    }

    /// Tells which Peers have been published again, added or removed.
    pub fn changes(&self) -> Subscription {
        self.supervisor.changes()
    }

    pub fn get(&self, name: &str) -> Option<Arc<Peer>> {
        let _whole = self.publishing.read();
        self.supervisor.get(name)
    }

    /// In order of name.
    pub fn all(&self) -> Vec<Arc<Peer>> {
        let _whole = self.publishing.read();
        self.supervisor.all()
    }

    /// The Peer that a region's ID names, as far as `caller` can tell, and the site's ID for it.
    /// The site need not offer that region.
    pub fn behind<'a>(&self, caller: &Caller, id: &'a str) -> Option<(Arc<Peer>, &'a str)> {
        let (name, region) = split_hub_id(id).filter(|_| self.catalog.own(id).is_none())?;
        let peer = self.get(name).filter(|peer| caller.belongs_to(&peer.audience()))?;
        Some((peer, region))
    }

    /// Follows the source of Peers. It ends only on a fault that the process cannot survive.
    pub async fn follow(self: &Arc<Self>, source: mpsc::Receiver<Vec<PeerDeclaration>>) {
        let start =
            |declarations, published| Puller::new(published, self.clone()).run(declarations);
        self.supervisor.follow(source, |first| Peer::starting(first.clone()), start).await;
    }
}

impl Declared for PeerDeclaration {
    const KIND: &'static str = "peer";

    fn id(&self) -> &str {
        &self.name
    }
}
