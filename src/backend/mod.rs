//! Where manifests and records live: in a Kubernetes namespace, or in two local folders.

pub mod kube;
pub mod local;
#[cfg(feature = "store-faults")]
pub mod store_faults;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::catalog::{Catalog, Declaration};
use crate::domain::organization::Directory;
use crate::domain::peer::{HubDeclaration, PeerDeclaration};
use crate::identity::Identities;
use crate::peering::{Hubs, Peers};
use crate::ports::{HoldStore, InventoryStore, LedgerStore, Lock, PinStore, Pools, Store};
use crate::regions::Regions;
use crate::telemetry::metrics::Metrics;

/// One of the two modes. The rest of the daemon does not know which it runs in.
#[async_trait]
pub trait Backend: PinStore {
    /// Whether the first manifests come at once, so that the API need not start before they have.
    fn loads_at_once(&self) -> bool;
    fn store(&self) -> Arc<dyn Store>;
    fn ledgers(&self) -> Arc<dyn LedgerStore>;
    fn holds(&self) -> Arc<dyn HoldStore>;
    /// The HTCondor pools, if this installation runs any.
    fn pools(&self) -> Option<Arc<dyn Pools>>;
    /// Where inventories outlast a restart, if they do.
    fn inventories(&self) -> Option<Arc<dyn InventoryStore>>;
    /// The ID of this replica.
    fn replica(&self) -> &str;
    /// The IDs of those that are alive, if that can be told.
    async fn replicas(&self) -> Option<BTreeSet<String>>;
    /// Waits until this replica serves the listings of every region that another replica serves,
    /// but for those that are excused.
    async fn catch_up(
        &self,
        catalog: &Catalog,
        is_excused: &(dyn for<'a> Fn(&'a str) -> bool + Sync),
    );
    /// Tells the other replicas which regions this one serves, until `stop`.
    async fn advertise(&self, catalog: &Catalog, metrics: &Metrics, stop: &CancellationToken);
    /// Sends all the Regions, Peers, Hubs and Organizations, now and after each change. Every replica runs this.
    async fn watch(&self, listeners: Listeners);
    /// Waits until this replica is the one that does the background work.
    async fn become_leader(&self) -> Box<dyn Lock>;
    /// Writes statuses, and carries out what the resources ask for. Only the leader runs this.
    async fn reconcile(self: Arc<Self>, services: Services) -> Infallible;
}

/// Where declarations are sent.
pub struct Listeners {
    pub regions: mpsc::Sender<Vec<Declaration>>,
    pub peers: mpsc::Sender<Vec<PeerDeclaration>>,
    pub hubs: mpsc::Sender<Vec<HubDeclaration>>,
    pub organizations: watch::Sender<Arc<Directory>>,
    /// What is wrong with manifests that cannot even be told to be a Region or a Peer.
    pub errors: watch::Sender<Vec<String>>,
}

/// What a backend reports on, and acts through.
#[derive(Clone)]
pub struct Services {
    pub catalog: Arc<Catalog>,
    pub identities: Arc<Identities>,
    pub peers: Arc<Peers>,
    pub hubs: Arc<Hubs>,
    pub regions: Arc<Regions>,
    pub metrics: Arc<Metrics>,
}

/// Wakes nobody if it is as it was.
fn publish(to: &watch::Sender<Arc<Directory>>, directory: Directory) {
    if **to.borrow() != directory {
        to.send_replace(Arc::new(directory));
    }
}
