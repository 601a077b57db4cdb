//! Running without a cluster: manifests in a folder, and records in an embedded store.

mod contents;
mod folder;
mod inventories;
mod ledgers;
mod lines;
mod manifest;
mod overlay;
mod pins;
mod store;
mod store_file;
mod witness;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::future::pending;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

pub use self::folder::Folder;
use self::inventories::Inventories;
pub use self::ledgers::LedgerFiles;
use self::pins::Pins;
use self::store::EmbeddedHolds;
pub use self::store::EmbeddedStore;
use super::{Backend, Listeners, Services, publish};
use crate::catalog::Catalog;
use crate::domain::peer::{PeerDeclaration, SiteIdentity};
use crate::ports::{
    HoldStore, InventoryStore, LedgerStore, Lock, PinStore, Pools, Store, StoreError,
};
use crate::support::watch_files::Contents;
use crate::telemetry::metrics::Metrics;

/// The folders of `--config` and `--state`.
pub struct LocalBackend {
    folder: Mutex<Folder>,
    edits: watch::Receiver<Contents>,
    store: Arc<EmbeddedStore>,
    ledgers: Arc<LedgerFiles>,
    holds: Arc<EmbeddedHolds>,
    inventories: Arc<Inventories>,
    pins: Mutex<Pins>,
    repinned: Notify,
}

impl LocalBackend {
    pub fn open(
        config: &Path,
        state: &Path,
        installation: Option<&str>,
        max_stale: Duration,
    ) -> anyhow::Result<Self> {
        let (folder, edits) = Folder::watch(config)?;
        let store = Arc::new(EmbeddedStore::open(state, installation)?);
        Ok(Self {
            folder: Mutex::new(folder),
            edits,
            holds: Arc::new(EmbeddedHolds::open(store.clone())?),
            store,
            ledgers: Arc::new(LedgerFiles::open(state)?),
            pins: Mutex::new(Pins::open(state)?),
            inventories: Arc::new(Inventories::open(state, max_stale)),
            repinned: Notify::new(),
        })
    }
}

#[async_trait]
impl Backend for LocalBackend {
    fn loads_at_once(&self) -> bool {
        true
    }

    fn store(&self) -> Arc<dyn Store> {
        self.store.clone()
    }

    fn ledgers(&self) -> Arc<dyn LedgerStore> {
        self.ledgers.clone()
    }

    fn holds(&self) -> Arc<dyn HoldStore> {
        self.holds.clone()
    }

    fn pools(&self) -> Option<Arc<dyn Pools>> {
        None
    }

    fn inventories(&self) -> Option<Arc<dyn InventoryStore>> {
        Some(self.inventories.clone())
    }

    fn replica(&self) -> &str {
        "standalone"
    }

    async fn replicas(&self) -> Option<BTreeSet<String>> {
        Some([self.replica().to_owned()].into())
    }

    /// There is no other replica.
    async fn catch_up(&self, _: &Catalog, _: &(dyn for<'a> Fn(&'a str) -> bool + Sync)) {}

    async fn advertise(&self, _: &Catalog, _: &Metrics, _: &CancellationToken) {}

    async fn watch(&self, listeners: Listeners) {
        let mut edits = self.edits.clone();
        loop {
            let (peers, hubs, regions) = {
                let folder = self.folder.lock();
                listeners.errors.send_replace(folder.errors().cloned().collect());
                publish(&listeners.organizations, folder.organizations());
                let peers = self.pins.lock().declarations(&folder);
                (peers, folder.hub_declarations(), folder.declarations())
            };
            if listeners.peers.send(peers).await.is_err()
                || listeners.hubs.send(hubs).await.is_err()
                || listeners.regions.send(regions).await.is_err()
            {
                return;
            }
            tokio::select! {
                edited = edits.changed() => match edited {
                    Ok(()) => self.folder.lock().absorb(edits.borrow_and_update().clone()),
                    Err(_) => return,
                },
                () = self.repinned.notified() => {}
            }
        }
    }

    async fn become_leader(&self) -> Box<dyn Lock> {
        Box::new(OnlyProcess)
    }

    /// Files have no status, and a folder declares no identities.
    async fn reconcile(self: Arc<Self>, _: Services) -> Infallible {
        pending().await
    }
}

#[async_trait]
impl PinStore for LocalBackend {
    async fn pin(
        &self,
        peer: &PeerDeclaration,
        site: Option<&SiteIdentity>,
    ) -> Result<(), StoreError> {
        let outcome = self.pins.lock().set(peer, site);
        if outcome.map_err(|error| StoreError::Unavailable(format!("{error:#}")))? {
            self.repinned.notify_one();
        }
        Ok(())
    }
}

/// The store's file lock keeps every other process out, so this one always leads.
struct OnlyProcess;

#[async_trait]
impl Lock for OnlyProcess {
    async fn lost(&self) {
        pending().await
    }

    async fn release(&self) {}
}
