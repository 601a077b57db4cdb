//! One copy of each value, for all who hold an equal one.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Default)]
pub struct Interner<T>(Mutex<HashSet<Arc<T>>>);

impl<T: Eq + Hash> Interner<T> {
    pub fn share(&self, value: T) -> Arc<T> {
        let mut known = self.0.lock();
        if let Some(shared) = known.get(&value) {
            return shared.clone();
        }
        // Before it grows, it forgets what nobody holds. The room keeps the next sweep far off.
        if known.len() == known.capacity() {
            known.retain(|it| Arc::strong_count(it) > 1);
            let held = known.len();
            known.reserve(held);
        }
        let shared = Arc::new(value);
        known.insert(shared.clone());
        shared
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_shared_and_those_that_nobody_holds_are_forgotten() {
        let interner = Interner::default();
        let held = interner.share(0);
        for value in 1..10_000 {
            assert_eq!(*interner.share(value), value);
        }
        assert!(Arc::ptr_eq(&held, &interner.share(0)));
        assert!(interner.0.lock().len() < 100);
    }
}
