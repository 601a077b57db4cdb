//! Peering: one API for many sites, with each cloud's password staying at its site.
//!
//! Only the hub makes requests. One task per Peer pulls the site's offer and publishes its regions into
//! the catalog, so they are listed like any other. Changes to identities are passed on as they come.
//! The site keeps their records and their idempotency keys, so the hub has nothing to lose.
//!
//! The hub dials the site, or else the site dials the hub and the same requests go through a tunnel.

mod dial;
mod gauges;
pub mod hub;
mod site;

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use tokio::sync::mpsc;

pub use self::hub::call::Error;
pub use self::hub::peer::Peer;
use self::hub::puller::Puller;
use self::hub::tunnels::Tunnels;
pub use self::site::{Dialled, Hubs};
use crate::catalog::{Catalog, Timing};
use crate::domain::peer::{PeerDeclaration, split_hub_id};
use crate::ports::SiteConnector;
use crate::support::changes::Subscription;
use crate::support::supervisor::{Declared, Supervisor};
use crate::wire::peer::Installation;

/// The sites whose regions this installation serves.
pub struct Peers {
    pub installation: Installation,
    pub tunnels: Tunnels,
    supervisor: Supervisor<Peer>,
    /// Held from looking for a rival until the outcome is published, so that two never bind at once.
    binding: Mutex<()>,
    /// Written while a Peer and its regions are published, so that they are seen to change together.
    publishing: RwLock<()>,
    connector: Box<dyn SiteConnector>,
    catalog: Arc<Catalog>,
    timing: Timing,
}

impl Peers {
    pub fn new(
        installation: Installation,
        connector: Box<dyn SiteConnector>,
        catalog: Arc<Catalog>,
        timing: Timing,
    ) -> Self {
        let (tunnels, supervisor, binding, publishing) = Default::default();
        Self { installation, tunnels, supervisor, binding, publishing, connector, catalog, timing }
    }

    pub fn is_loaded(&self) -> bool {
        self.supervisor.is_loaded()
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

    /// Whether a region's site dials, and has no connection to this replica.
    pub fn awaits_site_of(&self, region: &str) -> bool {
        let peer = split_hub_id(region).and_then(|(name, _)| self.get(name));
        peer.is_some_and(|peer| peer.tunnels.as_ref().is_some_and(|pool| pool.count() == 0))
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
