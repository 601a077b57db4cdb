//! Counting work by whose it is, and refusing it past a bound. Nothing here waits for room.

use std::collections::HashMap;
use std::hash::Hash;

use tokio::sync::watch;

/// How much work each share has. Clones count together.
#[derive(Clone)]
pub struct Shares<K>(watch::Sender<HashMap<K, usize>>);

/// Counts one piece of work until it is dropped. It must go wherever the work goes.
#[must_use]
pub struct Ticket<K: Eq + Hash> {
    shares: Shares<K>,
    keys: Vec<K>,
}

impl<K> Default for Shares<K> {
    fn default() -> Self {
        Self(watch::Sender::new(HashMap::new()))
    }
}

impl<K: Clone + Eq + Hash> Shares<K> {
    /// Counts work against each share, or else against none and returns the first that is at its bound.
    pub fn enter(
        &self,
        bounds: impl IntoIterator<Item = (K, usize)>,
    ) -> Result<Ticket<K>, (K, usize)> {
        let (bounds, mut full) = (Vec::from_iter(bounds), None);
        self.0.send_modify(|counts| {
            let is_full = |(key, bound): &&(K, usize)| counts.get(key).unwrap_or(&0) >= bound;
            full = bounds.iter().find(is_full).cloned();
            for (key, _) in bounds.iter().filter(|_| full.is_none()) {
                *counts.entry(key.clone()).or_default() += 1;
            }
        });
        let keys = bounds.into_iter().map(|(key, _)| key);
        full.map_or_else(|| Ok(Ticket { shares: self.clone(), keys: keys.collect() }), Err)
    }

    pub fn count(&self, key: &K) -> usize {
        self.0.borrow().get(key).copied().unwrap_or(0)
    }

    /// Waits until there is no work at all.
    pub async fn emptied(&self) {
        let _never_closed = self.0.subscribe().wait_for(HashMap::is_empty).await.is_ok();
    }
}

impl<K: Eq + Hash> Drop for Ticket<K> {
    fn drop(&mut self) {
        self.shares.0.send_modify(|counts| {
            for key in &self.keys {
                match counts.get_mut(key) {
                    Some(count @ 2..) => *count -= 1,
                    _ => drop(counts.remove(key)),
                }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn refused_work_counts_nowhere_and_finished_work_leaves_nothing() {
        let shares = Shares::default();
        let enter = |own| shares.enter([("all", 2), (own, 1)]);
        let first = enter("a").unwrap();
        assert_eq!((enter("a").err(), shares.count(&"all")), (Some(("a", 1)), 1));
        let second = enter("b").unwrap();
        assert_eq!((enter("c").err(), shares.count(&"c")), (Some(("all", 2)), 0));

        drop(first);
        assert!(shares.emptied().now_or_never().is_none());
        drop(second);
        assert!(shares.emptied().now_or_never().is_some());
    }
}
