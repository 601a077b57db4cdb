//! [`Store`] on an embedded database.

mod holds;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard, RwLock};
use redb::{Database, ReadableDatabase, ReadableTable, WriteTransaction};
use serde_json::json;

pub use self::holds::EmbeddedHolds;
use super::store_file::{IDENTITIES, KEYS, StoreFile, count_commit, decode};
use crate::domain::deletion::Item;
use crate::domain::identity::{Identity, Phase};
use crate::ports::{Lock, Overview, Store, StoreError};
use crate::support::newer::keep_unknown_fields;

pub struct EmbeddedStore(Arc<Shared>);

struct Shared {
    /// Closed after a failure, since the database then refuses all work until it is reopened.
    open: RwLock<Option<Open>>,
    file: Arc<StoreFile>,
}

/// The database, and its records already decoded, for the work that reads them all.
struct Open {
    database: Database,
    file: Arc<StoreFile>,
    decoded: Mutex<Decoded>,
}

struct Decoded {
    by_id: BTreeMap<String, Arc<Identity>>,
    /// Made when it is next needed.
    ordered: Option<Overview>,
    commits: u64,
}

impl EmbeddedStore {
    pub fn open(folder: &Path, installation: Option<&str>) -> anyhow::Result<Self> {
        let file = Arc::new(StoreFile::claim(folder, installation)?);
        Ok(Self(Arc::new(Shared { open: RwLock::new(Some(Open::new(&file)?)), file })))
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Open) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let shared = self.0.clone();
        let outcome = tokio::task::spawn_blocking(move || shared.run(work)).await;
        outcome.unwrap_or_else(|error| Err(error.into())).map_err(|error| {
            error.downcast().unwrap_or_else(|error| StoreError::Unavailable(format!("{error:#}")))
        })
    }
}

impl Shared {
    fn run<T>(&self, work: impl FnOnce(&Open) -> anyhow::Result<T>) -> anyhow::Result<T> {
        self.file.check_in_place()?;
        let exclusive = || self.open.write();
        let outcome = loop {
            if let Some(open) = &*self.open.read() {
                break work(open);
            }
            let mut open = exclusive();
            if open.is_none() {
                *open = Some(Open::new(&self.file)?);
            }
        };
        if outcome.as_ref().is_err_and(|error| !error.is::<StoreError>()) {
            *exclusive() = None;
        }
        outcome
    }
}

impl Open {
    fn new(file: &Arc<StoreFile>) -> anyhow::Result<Self> {
        let (database, mut records) = (file.open()?, BTreeMap::new());
        for entry in database.begin_read()?.open_table(IDENTITIES)?.iter()? {
            let record = decode(entry?.1.value())?;
            records.insert(record.id.clone(), Arc::new(record));
        }
        let decoded = Mutex::new(Decoded { by_id: records, ordered: None, commits: 0 });
        Ok(Self { database, file: file.clone(), decoded })
    }

    fn decoded(&self) -> MutexGuard<'_, Decoded> {
        self.decoded.lock()
    }

    fn overview(&self) -> Overview {
        let Decoded { by_id, ordered, .. } = &mut *self.decoded();
        // A store with a record that cannot be read is not opened at all.
        let sort = || Overview::new(by_id.values().cloned().collect(), Vec::new());
        ordered.get_or_insert_with(sort).clone()
    }

    fn get(&self, id: &str) -> anyhow::Result<Option<Identity>> {
        read(&self.database.begin_read()?.open_table(IDENTITIES)?, id)
    }

    /// Commits a change to the record `id`.
    fn write<T>(
        &self,
        id: &str,
        change: impl FnOnce(&WriteTransaction) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let transaction = self.database.begin_write()?;
        let outcome = change(&transaction)?;
        let commits = count_commit(&transaction)?;
        transaction.commit()?;
        // Read back under the lock, so that of two writers the later one has the last word.
        let mut decoded = self.decoded();
        decoded.commits = commits.max(decoded.commits);
        self.file.witness.note(decoded.commits);
        decoded.ordered = None;
        match self.get(id)? {
            Some(record) => decoded.by_id.insert(id.to_owned(), Arc::new(record)),
            None => decoded.by_id.remove(id),
        };
        Ok(outcome)
    }
}

#[async_trait]
impl Store for EmbeddedStore {
    fn installation(&self) -> &str {
        &self.0.file.installation
    }

    fn warning(&self) -> Option<&str> {
        self.0.file.loss.as_deref()
    }

    async fn get(&self, id: &str) -> Result<Option<Identity>, StoreError> {
        let id = id.to_owned();
        self.run(move |open| open.get(&id)).await
    }

    async fn list(&self, region: &str) -> Result<Vec<Identity>, StoreError> {
        let overview = self.overview().await?;
        Ok(overview
            .whole(|_| true)?
            .iter()
            .filter(|it| it.region == region)
            .map(|it| Identity::clone(it))
            .collect())
    }

    async fn list_organization(&self, name: &str) -> Result<Vec<Identity>, StoreError> {
        let overview = self.overview().await?;
        let members =
            overview.whole(|_| true)?.iter().filter(|it| it.organization.as_deref() == Some(name));
        Ok(members.map(|it| Identity::clone(it)).collect())
    }

    async fn overview(&self) -> Result<Overview, StoreError> {
        self.run(|open| Ok(open.overview())).await
    }

    async fn find_by_key(&self, key: &str) -> Result<Option<Identity>, StoreError> {
        let key = key.to_owned();
        self.run(move |open| {
            let transaction = open.database.begin_read()?;
            holder(&transaction.open_table(KEYS)?, &transaction.open_table(IDENTITIES)?, &key)
        })
        .await
    }

    async fn insert(&self, identity: Identity) -> Result<Identity, StoreError> {
        // An orphan gets a record only in order to be deleted.
        if identity.phase == Phase::Provisioning {
            self.0.file.check_space().map_err(StoreError::Unavailable)?;
        }
        self.run(move |open| open.write(&identity.id, |it| insert(it, &identity))).await
    }

    async fn update(&self, identity: &mut Identity) -> Result<(), StoreError> {
        let record = identity.clone();
        let write = self.run(move |open| open.write(&record.id, |it| update(it, &record)));
        identity.version = write.await?.to_string();
        Ok(())
    }

    async fn remove(&self, identity: &Identity) -> Result<(), StoreError> {
        let record = identity.clone();
        self.run(move |open| open.write(&record.id, |it| remove(it, &record))).await
    }

    /// Credentials go only to callers here, and what those do with them is not known.
    async fn dependents(&self, _: &Identity) -> Result<Vec<Item>, StoreError> {
        Ok(Vec::new())
    }

    async fn lock(&self, _: &str) -> Result<Option<Box<dyn Lock>>, StoreError> {
        Ok(None)
    }
}

fn insert(transaction: &WriteTransaction, record: &Identity) -> anyhow::Result<Identity> {
    let mut identities = transaction.open_table(IDENTITIES)?;
    anyhow::ensure!(read(&identities, &record.id)?.is_none(), StoreError::Conflict);
    if let Some(idempotency) = &record.idempotency {
        let mut keys = transaction.open_table(KEYS)?;
        if let Some(earlier) = holder(&keys, &identities, &idempotency.key)? {
            return Ok(earlier);
        }
        keys.insert(idempotency.key.as_str(), record.id.as_str())?;
    }
    identities.insert(record.id.as_str(), (1, &*serde_json::to_string(record)?))?;
    Ok(Identity { version: "1".to_owned(), ..record.clone() })
}

fn update(transaction: &WriteTransaction, record: &Identity) -> anyhow::Result<u64> {
    let mut identities = transaction.open_table(IDENTITIES)?;
    let version = unchanged_version(&identities, record)? + 1;
    let mut next = json!(record);
    if let Some(stored) = identities.get(record.id.as_str())? {
        let understood = json!(decode(stored.value())?);
        keep_unknown_fields(&serde_json::from_str(stored.value().1)?, &understood, &mut next);
    }
    identities.insert(record.id.as_str(), (version, &*next.to_string()))?;
    Ok(version)
}

fn remove(transaction: &WriteTransaction, record: &Identity) -> anyhow::Result<()> {
    let mut identities = transaction.open_table(IDENTITIES)?;
    unchanged_version(&identities, record)?;
    identities.remove(record.id.as_str())?;
    if let Some(idempotency) = &record.idempotency {
        // After a day the key may have passed to a newer identity.
        let key = idempotency.key.as_str();
        transaction.open_table(KEYS)?.retain_in(key..=key, |_, id| id != record.id)?;
    }
    Ok(())
}

trait Records: ReadableTable<&'static str, (u64, &'static str)> {}
impl<T: ReadableTable<&'static str, (u64, &'static str)>> Records for T {}

fn read(identities: &impl Records, id: &str) -> anyhow::Result<Option<Identity>> {
    identities.get(id)?.map(|stored| decode(stored.value())).transpose()
}

fn holder(
    keys: &impl ReadableTable<&'static str, &'static str>,
    identities: &impl Records,
    key: &str,
) -> anyhow::Result<Option<Identity>> {
    let Some(id) = keys.get(key)? else { return Ok(None) };
    Ok(read(identities, id.value())?.filter(|record| record.holds_key_at(Timestamp::now())))
}

fn unchanged_version(identities: &impl Records, record: &Identity) -> anyhow::Result<u64> {
    let stored = identities.get(record.id.as_str())?.map(|stored| stored.value().0);
    Ok(stored
        .filter(|version| version.to_string() == record.version)
        .ok_or(StoreError::Conflict)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn it_keeps_the_store_contract() {
        let folder = tempfile::tempdir().unwrap();
        crate::ports::contract::check(&EmbeddedStore::open(folder.path(), None).unwrap()).await;
    }
}
