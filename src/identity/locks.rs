//! Locks by name, within this process. Waiters are served in order.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::Error;

pub const LONGEST_WAIT: Duration = Duration::from_secs(90);

#[derive(Default)]
pub struct Locks(parking_lot::Mutex<HashMap<String, Weak<Mutex<()>>>>);

impl Locks {
    pub async fn acquire(&self, name: &str) -> Result<OwnedMutexGuard<()>, Error> {
        let lock = self.named(name).lock_owned();
        tokio::time::timeout(LONGEST_WAIT, lock).await.map_err(|_| Error::Busy)
    }

    /// Makes [`Locks::is_in_use`] true for as long as the result is kept. It keeps nobody out.
    pub fn mark_in_use(&self, name: &str) -> impl Send + use<> {
        self.named(name)
    }

    pub fn is_in_use(&self, name: &str) -> bool {
        self.0.lock().get(name).is_some_and(|lock| lock.strong_count() > 0)
    }

    fn named(&self, name: &str) -> Arc<Mutex<()>> {
        let mut locks = self.0.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        locks.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lock = Arc::default();
            locks.insert(name.to_owned(), Arc::downgrade(&lock));
            lock
        })
    }
}
