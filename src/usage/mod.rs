//! Usage: reading the clouds' records of servers into ledgers, and reporting from those.
//!
//! A reading can be repeated, and can reach back any distance. So a ledger is written only when it
//! changes, and one that is behind after a restart catches up by itself.

mod report;
mod window;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

pub use self::window::Window;
use crate::catalog::{Catalog, Unusable};
use crate::domain::gpu;
use crate::domain::gpu_quota::{GpuCounts, model_of};
use crate::domain::identity::Identity;
use crate::domain::units::{earlier, later};
use crate::domain::usage::{self, FlavorGpus, History, Ledger, OVERLAP, Server, Sighting};
use crate::ports::{CloudError, LedgerStore, ServerRecords, StoreError};

/// A ledger with running servers is written at least this often, so that a restart need not read far back.
const CHECKPOINT: Duration = Duration::from_hours(24);

/// The operator's timings.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub interval: Duration,
    pub retention: Duration,
}

/// Keeps every identity's ledger.
pub struct Meter {
    store: Arc<dyn LedgerStore>,
    catalog: Arc<Catalog>,
    pub timing: Timing,
    /// When this process last read each identity's servers, by its ledger's key.
    last_read: Mutex<HashMap<String, Timestamp>>,
}

/// Why a reading failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cloud(#[from] CloudError),
    #[error(transparent)]
    Region(#[from] Unusable),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Why servers are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    /// The interval has passed. There will be another chance.
    Poll,
    /// Something depends on the answer, or the project is about to go.
    Change,
}

impl Meter {
    pub fn new(store: Arc<dyn LedgerStore>, catalog: Arc<Catalog>, timing: Timing) -> Self {
        Self { store, catalog, timing, last_read: Mutex::default() }
    }

    /// Brings an identity's ledger up to date, and returns the GPUs that its servers hold.
    pub async fn read(
        &self,
        record: &Identity,
        cloud: &dyn ServerRecords,
        occasion: Occasion,
    ) -> Result<GpuCounts, Error> {
        let key = usage::key(&record.id, record.created);
        match self.read_into(self.store.peek(&key)?, record, cloud, occasion).await {
            Err(Error::Store(StoreError::Conflict)) if occasion == Occasion::Change => {
                self.read_into(self.store.get(&key).await?, record, cloud, occasion).await
            }
            outcome => outcome,
        }
    }

    async fn read_into(
        &self,
        stored: Option<Arc<Ledger>>,
        record: &Identity,
        cloud: &dyn ServerRecords,
        occasion: Occasion,
    ) -> Result<GpuCounts, Error> {
        let before = stored.unwrap_or_else(|| Arc::new(Ledger::new(record)));
        let (last, now) = (self.last_read(&before), Timestamp::now());
        let listed = cloud.list(earlier(last, OVERLAP)).await?;
        let after_gap = occasion == Occasion::Change || later(last, self.timing.interval * 2) < now;

        let mut ledger = Ledger { problem: None, closed: false, ..Ledger::clone(&before) };
        ledger.follow(record);
        let mut places: HashMap<_, _> =
            before.servers.iter().map(|it| it.id.as_str()).zip(0..).collect();
        for seen in &listed {
            let place = *places.entry(&seen.id).or_insert_with(|| {
                ledger.servers.push(Server::new(seen));
                ledger.servers.len() - 1
            });
            let server = &mut ledger.servers[place];
            let gpus = match server.needs_gpus(seen) {
                true => self.gpus_of(record, seen, cloud).await?,
                false => None,
            };
            let history = match server.needs_history(seen, after_gap) {
                true => Some(History::of(cloud.actions(seen).await?)),
                false => None,
            };
            server.note(seen, gpus, history, now);
        }
        // Nova archives the rows of deleted servers.
        ledger.end_unlisted(&listed.iter().map(|seen| seen.id.as_str()).collect(), last);

        let in_use = ledger.gpus_in_use();
        let is_running = ledger.servers.iter().any(|server| server.ended.is_none());
        let has_content = !ledger.version.is_empty() || !ledger.servers.is_empty();
        if has_content && (ledger != *before || is_running && later(before.read, CHECKPOINT) < now)
        {
            ledger.read = now;
            ledger.compact(earlier(now, self.timing.retention));
            self.store.put(ledger).await?;
        }
        self.last_read.lock().insert(before.key(), now);
        Ok(in_use)
    }

    /// The Region's own flavors are known by name. Any other is judged by the server's copy of it.
    async fn gpus_of(
        &self,
        record: &Identity,
        seen: &Sighting,
        cloud: &dyn ServerRecords,
    ) -> Result<Option<FlavorGpus>, Error> {
        let removed = || Unusable::Unavailable {
            id: record.region.clone(),
            cause: "it was removed".to_owned(),
        };
        let region = self.catalog.own(&record.region).ok_or_else(removed)?;
        if seen.elsewhere.is_none() {
            let snapshot = region.snapshot()?;
            if let Some(flavor) = snapshot.gpu_flavors.iter().find(|it| it.name == seen.flavor) {
                return Ok(Some(FlavorGpus {
                    count: flavor.count,
                    model: Some(flavor.model.clone()),
                }));
            }
            if snapshot.flavors.items().iter().any(|it| it.name == seen.flavor) {
                return Ok(Some(FlavorGpus::default()));
            }
        }
        let descriptors = &region.cloud()?.settings.gpu_descriptors;
        let counted =
            cloud.extra_specs(seen).await?.and_then(|specs| gpu::count(descriptors, &specs).ok());
        Ok(counted.map(|counted| match counted.gpus {
            Some(gpus) => FlavorGpus { count: gpus.count, model: Some(model_of(&gpus.hardware)) },
            None => FlavorGpus::default(),
        }))
    }

    fn last_read(&self, ledger: &Ledger) -> Timestamp {
        self.last_read.lock().get(&ledger.key()).map_or(ledger.read, |time| ledger.read.max(*time))
    }

    /// Makes reports say that an identity's figures stop at its last reading.
    pub async fn note_failure(&self, record: &Identity, cause: String) -> Result<(), StoreError> {
        let stored = self.store.peek(&usage::key(&record.id, record.created))?;
        let ledger = stored.map_or_else(|| Ledger::new(record), Arc::unwrap_or_clone);
        if ledger.problem.is_some() || ledger.closed {
            return Ok(());
        }
        self.store
            .put(Ledger { read: self.last_read(&ledger), problem: Some(cause), ..ledger })
            .await
    }

    /// Stops counting for an identity that is about to lose its record.
    pub async fn close(&self, record: &Identity) -> Result<(), StoreError> {
        let key = usage::key(&record.id, record.created);
        self.last_read.lock().remove(&key);
        let Some(stored) = self.store.get(&key).await?.filter(|it| !it.closed) else {
            return Ok(());
        };
        let mut ledger = Arc::unwrap_or_clone(stored);
        ledger.follow(record);
        ledger.close(Timestamp::now());
        self.store.put(ledger).await
    }

    /// Drops what is past its time, and closes the ledgers whose identity is not among `records`.
    pub async fn prune(&self, records: &[Arc<Identity>]) -> Result<(), StoreError> {
        let live: BTreeSet<_> = records.iter().map(|it| usage::key(&it.id, it.created)).collect();
        self.last_read.lock().retain(|key, _| live.contains(key));
        let keep_since = earlier(Timestamp::now(), self.timing.retention);
        for before in self.store.all()?.into_iter().flatten() {
            let (mut ledger, is_live) = (Ledger::clone(&before), live.contains(&before.key()));
            if !is_live {
                ledger.close(ledger.read);
            }
            ledger.compact(keep_since);
            let is_spent = !is_live
                && ledger.servers.is_empty()
                && ledger.days.is_empty()
                && (ledger.problem.is_none() || ledger.read < keep_since);
            let has_changed = (ledger.closed, ledger.servers.len(), ledger.days.len())
                != (before.closed, before.servers.len(), before.days.len());
            match (is_spent, has_changed) {
                (true, _) => self.store.remove(&ledger).await?,
                (false, true) => self.store.put(ledger).await?,
                (false, false) => {}
            }
        }
        Ok(())
    }
}
