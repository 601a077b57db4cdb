//! Telling listeners which named things have changed.
//!
//! A listener gets each name once however often it changed meanwhile. So a slow listener misses
//! nothing, and what waits for it is bounded by the number of names.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use futures::Stream;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// The sending side.
#[derive(Default)]
pub struct Changes(Mutex<Vec<Weak<Inbox>>>);

/// One listener. It hears of the changes that are noted after it was made.
pub struct Subscription(Arc<Inbox>);

#[derive(Default)]
struct Inbox {
    names: Mutex<BTreeSet<String>>,
    wake: Notify,
}

impl Changes {
    pub fn subscribe(&self) -> Subscription {
        let inbox = Arc::default();
        let mut inboxes = self.0.lock();
        inboxes.retain(|inbox| inbox.strong_count() > 0);
        inboxes.push(Arc::downgrade(&inbox));
        Subscription(inbox)
    }

    /// Wakes the listeners, even if there is no name.
    pub fn note(&self, names: &[String]) {
        for inbox in self.0.lock().iter().filter_map(Weak::upgrade) {
            inbox.names.lock().extend(names.iter().cloned());
            inbox.wake.notify_one();
        }
    }
}

impl Subscription {
    /// Waits for a change, and returns the names that were noted since the last call.
    pub async fn next(&self) -> BTreeSet<String> {
        self.0.wake.notified().await;
        std::mem::take(&mut self.0.names.lock())
    }

    pub fn into_stream(self) -> impl Stream<Item = BTreeSet<String>> + Send + 'static {
        futures::stream::unfold(self, async |this| Some((this.next().await, this)))
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn each_listener_gets_every_later_name_once() {
        let changes = Changes::default();
        let early = changes.subscribe();
        changes.note(&["a".into(), "b".into()]);
        let late = changes.subscribe();
        changes.note(&["b".into()]);
        let heard = |listener: &Subscription| listener.next().now_or_never().map(Vec::from_iter);
        assert_eq!(heard(&early).unwrap(), ["a", "b"]);
        assert_eq!(heard(&late).unwrap(), ["b"]);
        assert_eq!(heard(&early), None);
    }
}
