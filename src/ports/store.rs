//! Where identities' records are kept.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;

use crate::domain::deletion::Item;
use crate::domain::identity::Identity;

/// Every record, in [`Identity::order`].
#[derive(Clone, Debug)]
pub struct Overview {
    records: Arc<[Arc<Identity>]>,
    /// By region.
    counts: Arc<BTreeMap<String, usize>>,
    unreadable: Vec<Unreadable>,
}

/// A record that exists, and that this release cannot read.
#[derive(Clone, Debug)]
pub struct Unreadable {
    pub region: String,
    /// Whether it may have been made through a hub.
    pub may_be_a_hubs: bool,
    pub cause: String,
}

impl Overview {
    pub fn new(mut records: Vec<Arc<Identity>>, unreadable: Vec<Unreadable>) -> Self {
        records.sort_by(|a, b| a.order().cmp(&b.order()));
        let mut counts = BTreeMap::<&str, usize>::new();
        for record in &records {
            *counts.entry(&record.region).or_default() += 1;
        }
        let counts = counts.into_iter().map(|(region, count)| (region.to_owned(), count)).collect();
        Self { records: records.into(), counts: Arc::new(counts), unreadable }
    }

    /// The regions that have a record which can be read.
    pub fn regions(&self) -> impl Iterator<Item = &String> {
        self.counts.keys()
    }

    /// How many identities a region has, unless one of its records cannot be read.
    pub fn count(&self, region: &str) -> Result<usize, StoreError> {
        self.whole(|unreadable| unreadable.region == region)?;
        Ok(self.counts.get(region).copied().unwrap_or(0))
    }

    /// The records, for an answer that would be wrong if one that `matters` were missing.
    pub fn whole(
        &self,
        matters: impl Fn(&Unreadable) -> bool,
    ) -> Result<&[Arc<Identity>], StoreError> {
        match self.unreadable.iter().find(|unreadable| matters(unreadable)) {
            Some(unreadable) => Err(StoreError::Unavailable(unreadable.cause.clone())),
            None => Ok(&self.records),
        }
    }

    /// The records, for work on each that concludes nothing from an absence.
    pub fn readable(&self) -> &[Arc<Identity>] {
        &self.records
    }
}

/// Keeps identities' records. A write is durable when it returns, and keeps the fields that a later
/// release added.
#[async_trait]
pub trait Store: Send + Sync {
    /// Marks what this installation makes in a cloud.
    fn installation(&self) -> &str;
    /// What the store found that it had lost when it was opened, if it can tell.
    fn warning(&self) -> Option<&str>;

    async fn get(&self, id: &str) -> Result<Option<Identity>, StoreError>;
    async fn list(&self, region: &str) -> Result<Vec<Identity>, StoreError>;
    /// Those of every organization of this name, in all regions.
    async fn list_organization(&self, name: &str) -> Result<Vec<Identity>, StoreError>;
    /// Every record, cheaply. It may lag a moment behind the writes.
    async fn overview(&self) -> Result<Overview, StoreError>;
    /// The identity that an idempotency key still names.
    async fn find_by_key(&self, key: &str) -> Result<Option<Identity>, StoreError>;
    /// Adds a record, unless its key already names one. Returns whichever record stands.
    async fn insert(&self, identity: Identity) -> Result<Identity, StoreError>;
    /// Replaces a record that nobody has written since it was read, and updates its version.
    async fn update(&self, identity: &mut Identity) -> Result<(), StoreError>;
    /// The objects beside the store that could never be deleted without the identity's credential.
    async fn dependents(&self, identity: &Identity) -> Result<Vec<Item>, StoreError>;
    /// Removes a record and frees its key.
    async fn remove(&self, identity: &Identity) -> Result<(), StoreError>;

    /// Waits until no other process is changing an identity. `None` if there can be no other.
    async fn lock(&self, id: &str) -> Result<Option<Box<dyn Lock>>, StoreError>;
}

/// A right that one process holds at a time, for as long as it can prove that it is alive.
#[async_trait]
pub trait Lock: Send + Sync {
    /// Keeps the lock, and returns only once it may be someone else's.
    async fn lost(&self);
    /// Lets the next holder in without a wait.
    async fn release(&self);
}

/// A failed store operation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// The record changed or vanished since it was read.
    #[error("the identity was changed by another request")]
    Conflict,
    /// The store could not be read or written. A write may have taken effect.
    #[error("the identity store failed: {0}")]
    Unavailable(String),
}
