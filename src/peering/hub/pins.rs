//! Keeps the stored pins in step with what the pullers have learned.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use tokio::time::timeout;

use crate::peering::Peers;
use crate::ports::{PinStore, StoreError};
use crate::support::backoff::Backoff;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(2);

impl Peers {
    /// Only the leader runs this, so that replicas which disagree for a moment do not fight.
    pub async fn keep_pinned(&self, store: &dyn PinStore) -> Infallible {
        let (changes, mut backoff) = (self.changes(), Backoff::starting_at(FIRST_RETRY));
        let mut failed = BTreeMap::new();
        loop {
            let before = std::mem::take(&mut failed);
            for peer in self.all() {
                let Err(error) = store.pin(&peer.declaration, peer.to_pin()).await else {
                    continue;
                };
                let name = &peer.declaration.name;
                if let StoreError::Unavailable(cause) = &error
                    && before.get(name) != Some(&error)
                {
                    tracing::error!(peer = name, error = cause, "held Peers not stored");
                }
                failed.insert(name.clone(), error);
            }
            let retry = backoff.next(failed.is_empty(), LONGEST_RETRY);
            let _either =
                timeout(if failed.is_empty() { Duration::MAX } else { retry }, changes.next())
                    .await;
        }
    }
}
