//! Running without a cluster: manifests in a folder, and records in an embedded store.

mod contents;
mod folder;
mod lines;
mod manifest;
mod pins;
mod store;
mod store_file;
mod witness;

use std::convert::Infallible;
use std::future::pending;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

pub use self::folder::Folder;
use self::pins::Pins;
pub use self::store::EmbeddedStore;
use super::{Backend, Listeners, Services};
use crate::domain::peer::{PeerDeclaration, SiteIdentity};
use crate::ports::{Lock, PinStore, Store, StoreError};
use crate::support::watch_files::Contents;

/// The folders of `--config` and `--state`.
pub struct LocalBackend {
    folder: Mutex<Folder>,
    edits: watch::Receiver<Contents>,
    store: Arc<EmbeddedStore>,
    pins: Mutex<Pins>,
    repinned: Notify,
}

impl LocalBackend {
    pub fn open(config: &Path, state: &Path, installation: Option<&str>) -> anyhow::Result<Self> {
        let (folder, edits) = Folder::watch(config)?;
        Ok(Self {
            folder: Mutex::new(folder),
            edits,
            store: Arc::new(EmbeddedStore::open(state, installation)?),
            pins: Mutex::new(Pins::open(state)?),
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

    async fn watch(&self, listeners: Listeners) {
        let mut edits = self.edits.clone();
        loop {
            let (peers, regions) = {
                let folder = self.folder.lock();
                (self.pins.lock().declarations(&folder), folder.declarations())
            };
            if listeners.peers.send(peers).await.is_err()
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
