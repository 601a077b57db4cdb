//! Lets callers that ask the same question at the same time share one fresh answer.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use tokio::sync::Mutex;
use tokio::time::Instant;

/// The last answer, with the time at which it was asked for.
type Last<T> = Mutex<Option<(Instant, T)>>;

/// An answer is kept only while someone is waiting.
pub struct Coalesce<T>(parking_lot::Mutex<HashMap<String, Weak<Last<T>>>>);

impl<T> Default for Coalesce<T> {
    fn default() -> Self {
        Self(parking_lot::Mutex::default())
    }
}

impl<T: Clone> Coalesce<T> {
    /// Returns an answer that was asked for after this call began, so it is never out of date.
    pub async fn ask(&self, question: &str, find: impl Future<Output = T>) -> T {
        let (arrived, shared) = (Instant::now(), self.shared(question));
        let mut last = shared.lock().await;
        if let Some((_, answer)) = last.as_ref().filter(|(asked, _)| *asked > arrived) {
            return answer.clone();
        }
        last.insert((Instant::now(), find.await)).1.clone()
    }

    fn shared(&self, question: &str) -> Arc<Last<T>> {
        let mut all = self.0.lock();
        all.retain(|_, last| last.strong_count() > 0);
        all.get(question).and_then(Weak::upgrade).unwrap_or_else(|| {
            let last = Arc::default();
            all.insert(question.to_owned(), Arc::downgrade(&last));
            last
        })
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::time::Duration;

    use futures::future::join_all;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn those_that_arrive_during_one_answer_share_the_next() {
        let (coalesce, asked) = (Coalesce::default(), Cell::new(0));
        let find = || async {
            asked.update(|count| count + 1);
            tokio::time::sleep(Duration::from_secs(1)).await;
            asked.get()
        };
        assert_eq!(join_all((0..4).map(|_| coalesce.ask("q", find()))).await, [1, 2, 2, 2]);
        assert_eq!(coalesce.ask("q", find()).await, 3);
    }
}
