//! How many requests may be open through the proxy. A watch counts for as long as it lasts.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::ProxyError;
use crate::domain::access::Caller;

const MOST_OF_ONE_CALLER: usize = 128;
/// Few enough to leave a tunnel room for every change that a hub may forward.
const MOST: usize = 512;

/// The counts, by caller.
#[derive(Default)]
pub struct Slots(Arc<Mutex<HashMap<String, usize>>>);

/// It is given back when this is dropped.
pub struct Slot {
    slots: Slots,
    owner: String,
}

impl Slots {
    pub fn open(&self) -> usize {
        self.0.lock().values().sum()
    }

    pub(super) fn take(&self, caller: &Caller) -> Result<Slot, ProxyError> {
        let (mut counts, owner) = (self.0.lock(), caller.as_owner());
        if counts.get(&owner).is_some_and(|count| *count >= MOST_OF_ONE_CALLER) {
            return Err(ProxyError::TooManyOfCaller(MOST_OF_ONE_CALLER));
        }
        if counts.values().sum::<usize>() >= MOST {
            return Err(ProxyError::TooMany(MOST));
        }
        *counts.entry(owner.clone()).or_default() += 1;
        Ok(Slot { slots: Self(self.0.clone()), owner })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut counts = self.slots.0.lock();
        if let Some(left @ 1..) = counts.remove(&self.owner).map(|count| count - 1) {
            counts.insert(std::mem::take(&mut self.owner), left);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_caller_cannot_fill_the_proxy_and_all_together_are_bounded() {
        let slots = Slots::default();
        let fill =
            |name| Vec::from_iter(std::iter::from_fn(|| slots.take(&Caller::admin(name)).ok()));
        let held = ["a", "b", "c", "d", "e"].map(fill);
        assert_eq!(held.each_ref().map(Vec::len), [128, 128, 128, 128, 0]);
        assert!(matches!(slots.take(&Caller::admin("e")), Err(ProxyError::TooMany(512))));
        drop(held);
        assert!(slots.0.lock().is_empty());
    }
}
