//! Tokens that were vouched for a moment ago.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::RwLock;
use tokio::time::Instant;

use super::TokenHash;
use crate::domain::binding::Principal;

/// So also how long a withdrawn token can go on working.
const LIFETIME: Duration = Duration::from_mins(1);
const CAPACITY: usize = 4096;

#[derive(Default)]
pub struct Cache(RwLock<HashMap<TokenHash, (Instant, Arc<Principal>)>>);

impl Cache {
    pub fn get(&self, key: &TokenHash) -> Option<Arc<Principal>> {
        let entries = self.0.read();
        entries.get(key).filter(|(until, _)| Instant::now() < *until).map(|(_, it)| it.clone())
    }

    /// Remembers a verdict, but never past the token's own end.
    pub fn keep(
        &self,
        key: TokenHash,
        principal: Principal,
        ends: Option<Timestamp>,
    ) -> Arc<Principal> {
        let left =
            |ends: Timestamp| ends.duration_since(Timestamp::now()).try_into().unwrap_or_default();
        let until = Instant::now() + ends.map_or(LIFETIME, left).min(LIFETIME);
        let principal = Arc::new(principal);
        let mut entries = self.0.write();
        if entries.len() >= CAPACITY {
            entries.clear();
        }
        entries.insert(key, (until, principal.clone()));
        principal
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_verdict_lasts_a_minute_at_most_and_never_past_its_token() {
        let cache = Cache::default();
        cache.keep([1; 32], Principal::default(), Some(Timestamp::now() + Duration::from_secs(20)));
        cache.keep([2; 32], Principal::default(), Some(Timestamp::now() + Duration::from_hours(1)));
        let held = || [[1; 32], [2; 32]].map(|key| cache.get(&key).is_some());
        assert_eq!(held(), [true, true]);
        tokio::time::advance(Duration::from_secs(30)).await;
        assert_eq!(held(), [false, true]);
        tokio::time::advance(Duration::from_secs(30)).await;
        assert_eq!(held(), [false, false]);
    }
}
