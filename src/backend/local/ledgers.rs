//! [`LedgerStore`] as one file for each ledger, in the `--state` folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use parking_lot::{Mutex, RwLock};

use crate::domain::usage::Ledger;
use crate::manifest::ledger::UsageLedgerSpec;
use crate::ports::{LedgerStore, StoreError, StoredLedger};

pub struct LedgerFiles(Arc<Shared>);

struct Shared {
    folder: PathBuf,
    by_key: RwLock<BTreeMap<String, StoredLedger>>,
    /// Counts the writes, and lets one run at a time.
    writes: Mutex<u64>,
}

impl LedgerFiles {
    pub fn open(state: &Path) -> anyhow::Result<Self> {
        let (folder, mut by_key) = (state.join("usage"), BTreeMap::new());
        let unusable = || format!("cannot use the folder {}", folder.display());
        fs::create_dir_all(&folder).with_context(unusable)?;
        for entry in folder.read_dir().with_context(unusable)? {
            let path = entry.with_context(unusable)?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if let Some(key) = name.strip_suffix(".json") {
                by_key.insert(key.to_owned(), read(&path, &format!("the file usage/{name}")));
            }
        }
        Ok(Self(Arc::new(Shared { folder, by_key: RwLock::new(by_key), writes: Mutex::default() })))
    }

    /// Replaces the ledger that is `seen`, or removes it.
    async fn write(&self, seen: &Ledger, next: Option<Ledger>) -> Result<(), StoreError> {
        let (shared, key, version) = (self.0.clone(), seen.key(), seen.version.clone());
        let write = move || {
            let mut writes = shared.writes.lock();
            if shared.get(&key)?.map_or(String::new(), |it| it.version.clone()) != version {
                return Err(StoreError::Conflict);
            }
            let failure =
                |error| StoreError::Unavailable(format!("usage cannot be written: {error}"));
            shared.write_file(&key, next.as_ref()).map_err(failure)?;
            *writes += 1;
            match next {
                Some(next) => shared
                    .by_key
                    .write()
                    .insert(key, Ok(Arc::new(Ledger { version: writes.to_string(), ..next }))),
                None => shared.by_key.write().remove(&key),
            };
            Ok(())
        };
        tokio::task::spawn_blocking(write)
            .await
            .map_err(|error| StoreError::Unavailable(error.to_string()))?
    }
}

fn read(path: &Path, name: &str) -> StoredLedger {
    let spec = fs::read(path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
    let spec = spec.map_err(|error| {
        format!("{name} cannot be read ({error}); restore or delete it, and restart")
    })?;
    UsageLedgerSpec::read(name, &spec, "0".to_owned()).map(Arc::new)
}

impl Shared {
    fn get(&self, key: &str) -> Result<Option<Arc<Ledger>>, StoreError> {
        self.by_key.read().get(key).cloned().transpose().map_err(StoreError::Unavailable)
    }

    fn write_file(&self, key: &str, ledger: Option<&Ledger>) -> io::Result<()> {
        let path = self.folder.join(format!("{key}.json"));
        match ledger {
            None => fs::remove_file(path)?,
            Some(ledger) => {
                let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
                draft.write_all(&serde_json::to_vec(&UsageLedgerSpec::of(ledger))?)?;
                draft.as_file().sync_all()?;
                draft.persist(path)?;
            }
        }
        File::open(&self.folder)?.sync_all()
    }
}

#[async_trait]
impl LedgerStore for LedgerFiles {
    fn all(&self) -> Result<Vec<StoredLedger>, StoreError> {
        Ok(self.0.by_key.read().values().cloned().collect())
    }

    fn peek(&self, key: &str) -> Result<Option<Arc<Ledger>>, StoreError> {
        self.0.get(key)
    }

    async fn get(&self, key: &str) -> Result<Option<Arc<Ledger>>, StoreError> {
        self.0.get(key)
    }

    async fn put(&self, ledger: Ledger) -> Result<(), StoreError> {
        self.write(&ledger, Some(ledger.clone())).await
    }

    async fn remove(&self, ledger: &Ledger) -> Result<(), StoreError> {
        self.write(ledger, None).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_stale_write_is_refused_and_a_damaged_file_is_reported_and_kept() {
        let state = tempfile::tempdir().unwrap();
        let (open, ledger) = (|| LedgerFiles::open(state.path()).unwrap(), Ledger::default());
        open().put(ledger.clone()).await.unwrap();
        assert_eq!(open().put(ledger.clone()).await, Err(StoreError::Conflict));

        let file = state.path().join(format!("usage/{}.json", ledger.key()));
        for (damage, cause) in [("{", "cannot be read"), (r#"{"format": 2}"#, "newer regiond")] {
            fs::write(&file, damage).unwrap();
            assert!(open().all().unwrap()[0].as_ref().unwrap_err().contains(cause));
            assert!(open().put(ledger.clone()).await.is_err());
            assert_eq!(fs::read_to_string(&file).unwrap(), damage);
        }
    }
}
