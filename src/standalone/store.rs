//! [`Store`] on an embedded database.

use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};

use async_trait::async_trait;
use jiff::Timestamp;
use redb::{Database, ReadableDatabase, ReadableTable};

use super::store_file::{IDENTITIES, KEYS, StoreFile, decode};
use crate::domain::identity::Identity;
use crate::ports::{Lock, Store, StoreError};

pub struct EmbeddedStore(Arc<Shared>);

struct Shared {
    /// Closed after a failure, since the database then refuses all work until it is reopened.
    database: RwLock<Option<Database>>,
    file: StoreFile,
}

impl EmbeddedStore {
    pub fn open(folder: &Path, installation: Option<&str>) -> anyhow::Result<Self> {
        let file = StoreFile::claim(folder, installation)?;
        Ok(Self(Arc::new(Shared { database: RwLock::new(Some(file.open()?)), file })))
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Database) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let shared = self.0.clone();
        let outcome = tokio::task::spawn_blocking(move || shared.run(work)).await;
        outcome.unwrap_or_else(|error| Err(error.into())).map_err(|error| {
            error.downcast().unwrap_or_else(|error| StoreError::Unavailable(format!("{error:#}")))
        })
    }
}

impl Shared {
    fn run<T>(&self, work: impl FnOnce(&Database) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let exclusive = || self.database.write().unwrap_or_else(PoisonError::into_inner);
        let outcome = loop {
            if let Some(database) = &*self.database.read().unwrap_or_else(PoisonError::into_inner) {
                break work(database);
            }
            let mut database = exclusive();
            if database.is_none() {
                *database = Some(self.file.open()?);
            }
        };
        if outcome.as_ref().is_err_and(|error| !error.is::<StoreError>()) {
            *exclusive() = None;
        }
        outcome
    }
}

#[async_trait]
impl Store for EmbeddedStore {
    fn installation(&self) -> &str {
        &self.0.file.installation
    }

    async fn get(&self, id: &str) -> Result<Option<Identity>, StoreError> {
        let id = id.to_owned();
        self.run(move |database| read(&database.begin_read()?.open_table(IDENTITIES)?, &id)).await
    }

    async fn list(&self, region: &str) -> Result<Vec<Identity>, StoreError> {
        Ok(self.overview().await?.into_iter().filter(|record| record.region == region).collect())
    }

    async fn overview(&self) -> Result<Vec<Identity>, StoreError> {
        self.run(|database| {
            let identities = database.begin_read()?.open_table(IDENTITIES)?;
            identities.iter()?.map(|entry| decode(entry?.1.value())).collect()
        })
        .await
    }

    async fn find_by_key(&self, key: &str) -> Result<Option<Identity>, StoreError> {
        let key = key.to_owned();
        self.run(move |database| {
            let transaction = database.begin_read()?;
            holder(&transaction.open_table(KEYS)?, &transaction.open_table(IDENTITIES)?, &key)
        })
        .await
    }

    async fn insert(&self, identity: Identity) -> Result<Identity, StoreError> {
        self.run(move |database| {
            let transaction = database.begin_write()?;
            let mut identities = transaction.open_table(IDENTITIES)?;
            anyhow::ensure!(read(&identities, &identity.id)?.is_none(), StoreError::Conflict);
            if let Some(idempotency) = &identity.idempotency {
                let mut keys = transaction.open_table(KEYS)?;
                if let Some(earlier) = holder(&keys, &identities, &idempotency.key)? {
                    return Ok(earlier);
                }
                keys.insert(idempotency.key.as_str(), identity.id.as_str())?;
            }
            identities.insert(identity.id.as_str(), (1, &*serde_json::to_string(&identity)?))?;
            drop(identities);
            transaction.commit()?;
            Ok(Identity { version: "1".to_owned(), ..identity })
        })
        .await
    }

    async fn update(&self, identity: &mut Identity) -> Result<(), StoreError> {
        let record = identity.clone();
        let write = self.run(move |database| {
            let transaction = database.begin_write()?;
            let mut identities = transaction.open_table(IDENTITIES)?;
            let version = unchanged_version(&identities, &record)? + 1;
            identities.insert(record.id.as_str(), (version, &*serde_json::to_string(&record)?))?;
            drop(identities);
            transaction.commit()?;
            Ok(version)
        });
        identity.version = write.await?.to_string();
        Ok(())
    }

    async fn remove(&self, identity: &Identity) -> Result<(), StoreError> {
        let record = identity.clone();
        self.run(move |database| {
            let transaction = database.begin_write()?;
            let mut identities = transaction.open_table(IDENTITIES)?;
            unchanged_version(&identities, &record)?;
            identities.remove(record.id.as_str())?;
            if let Some(idempotency) = &record.idempotency {
                // After a day the key may have passed to a newer identity.
                let key = idempotency.key.as_str();
                transaction.open_table(KEYS)?.retain_in(key..=key, |_, id| id != record.id)?;
            }
            drop(identities);
            Ok(transaction.commit()?)
        })
        .await
    }

    async fn lock(&self, _: &str) -> Result<Option<Box<dyn Lock>>, StoreError> {
        Ok(None)
    }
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
