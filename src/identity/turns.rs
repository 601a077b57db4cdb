//! Taking turns at one identity, within this process and across replicas.
//!
//! An identity has two turns. Work that may wait for any service takes the first. Work on its access
//! takes the second, and calls only Keystone while it has it. So a leak can be stopped while a
//! deletion waits for Nova. Whoever needs both takes them in that order.

use std::sync::Arc;

use tokio::time::{Instant, timeout_at};

use super::Error;
use super::locks::{LONGEST_WAIT, Locks};
use crate::ports::Store;

pub struct Turns {
    pub locks: Locks,
    store: Arc<dyn Store>,
}

impl Turns {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { locks: Locks::default(), store }
    }

    /// Runs `work` while no other change to the identity runs. It must read the record afresh.
    pub fn change<T>(
        &self,
        id: &str,
        work: impl Future<Output = Result<T, Error>>,
    ) -> impl Future<Output = Result<T, Error>> {
        // Turns nest, and each level would otherwise hold its own copies of a large future.
        self.in_turn(id, Box::pin(work))
    }

    async fn in_turn<T>(
        &self,
        id: &str,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let deadline = Instant::now() + LONGEST_WAIT;
        let _turn = self.locks.acquire(id).await?;
        let shared = timeout_at(deadline, self.store.lock(id)).await;
        let Some(lock) = shared.map_err(|_| Error::Busy)?? else { return work.await };
        // Work cut short here is like work cut short by a crash: the record says how to go on.
        let outcome = tokio::select! {
            biased;
            () = lock.lost() => return Err(Error::Interrupted),
            outcome = work => outcome,
        };
        lock.release().await;
        outcome
    }

    /// The same, for work that sets the user's password or enables its user or its project.
    pub async fn access<T>(
        &self,
        id: &str,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.change(&format!("access {id}"), work).await
    }
}
