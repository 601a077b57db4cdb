//! Where usage comes from, and where it is kept.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;

use super::{CloudError, StoreError};
use crate::domain::usage::{Action, Ledger, Sighting};

/// What a cloud remembers of one project's servers, in every region of its catalog.
#[async_trait]
pub trait ServerRecords: Send + Sync {
    /// Each server that exists, or was deleted after `since`. It fails rather than leave one out.
    async fn list(&self, since: Timestamp) -> Result<Vec<Sighting>, CloudError>;
    /// Whether no server is on its way to GPUs that the next list would not show.
    async fn is_settled(&self) -> Result<bool, CloudError>;
    /// It is empty if the cloud has forgotten the server.
    async fn actions(&self, server: &Sighting) -> Result<Vec<Action>, CloudError>;
    /// The extra specs that a server has from its flavor, which may be private or gone.
    async fn extra_specs(
        &self,
        server: &Sighting,
    ) -> Result<Option<BTreeMap<String, String>>, CloudError>;
}

/// Keeps ledgers, by their keys. A write is durable when it returns.
#[async_trait]
pub trait LedgerStore: Send + Sync {
    /// Each ledger from memory, or why it cannot be read. This may lag a moment behind the writes.
    fn all(&self) -> Result<Vec<StoredLedger>, StoreError>;
    /// One of those.
    fn peek(&self, key: &str) -> Result<Option<Arc<Ledger>>, StoreError>;
    async fn get(&self, key: &str) -> Result<Option<Arc<Ledger>>, StoreError>;
    /// Writes a ledger that nobody has written since it was read.
    async fn put(&self, ledger: Ledger) -> Result<(), StoreError>;
    async fn remove(&self, ledger: &Ledger) -> Result<(), StoreError>;
}

/// One that cannot be read is reported, and never written over.
pub type StoredLedger = Result<Arc<Ledger>, String>;
