//! Idempotency keys, shared by all replicas.
//!
//! Only names are unique in Kubernetes, so each key is a Lease named after it, whose holder is the
//! identity's ID. Whoever loses the race for the Lease, or comes after a crash, uses that same ID,
//! and so can only ever create that one Identity.

use super::lease::{Leases, holder_of, is_older_than_a_key};
use crate::domain::identity::{Identity, KEY_LIFETIME};
use crate::ports::StoreError;

pub struct Keys(pub Leases);

impl Keys {
    /// The ID that a key stands for, if any.
    pub async fn get(&self, key: &str) -> Result<Option<String>, StoreError> {
        let lease = self.0.get(&name(key)).await?.filter(|lease| !is_older_than_a_key(lease));
        Ok(lease.as_ref().and_then(holder_of).map(str::to_owned))
    }

    /// The ID that a key stands for, which is that of `candidate` if the key was free.
    pub async fn claim(&self, key: &str, candidate: &Identity) -> Result<String, StoreError> {
        let name = name(key);
        let seen = self.0.get(&name).await?;
        if let Some(id) = seen.as_ref().filter(|it| !is_older_than_a_key(it)).and_then(holder_of) {
            return Ok(id.to_owned());
        }
        match self.0.put(&name, seen.as_ref(), &candidate.id, candidate.created, KEY_LIFETIME).await
        {
            Err(StoreError::Conflict) => self.get(key).await?.ok_or(StoreError::Conflict),
            claimed => claimed.map(|()| candidate.id.clone()),
        }
    }

    pub async fn free(&self, key: &str, id: &str) -> Result<(), StoreError> {
        self.0.release(&name(key), id).await
    }
}

fn name(key: &str) -> String {
    format!("regiond-key-{key}")
}
