//! Running whatever falls due, and retrying what fails ever more slowly.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, MissedTickBehavior};

const LONGEST_DELAY: Duration = Duration::from_mins(2);

/// Work that has been started and has not yet succeeded.
struct Attempt {
    /// `None` while it runs.
    retry_at: Option<Instant>,
    delay: Duration,
}

/// Asks what is `due` each `period`, and runs `work` on each by itself, so that a slow cloud holds
/// up no other. `due` gives `None` when it cannot tell, and `work` gives whether it succeeded.
pub async fn run<Key, Due, Work>(
    period: Duration,
    due: impl Fn() -> Due,
    work: impl Fn(Key) -> Work,
) -> Infallible
where
    Key: Ord + Clone,
    Due: Future<Output = Option<BTreeSet<Key>>>,
    Work: Future<Output = bool>,
{
    let mut ticks = tokio::time::interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut attempts: BTreeMap<Key, Attempt> = BTreeMap::new();
    let mut running = FuturesUnordered::new();
    loop {
        tokio::select! {
            _ = ticks.tick() => {
                let Some(due) = due().await else { continue };
                attempts.retain(|key, attempt| attempt.retry_at.is_none() || due.contains(key));
                let now = Instant::now();
                for key in due {
                    let first = Attempt { retry_at: Some(now), delay: period };
                    let attempt = attempts.entry(key.clone()).or_insert(first);
                    if attempt.retry_at.take_if(|time| *time <= now).is_some() {
                        running.push(work(key.clone()).map(|succeeded| (key, succeeded)));
                    }
                }
            }
            Some((key, succeeded)) = running.next() => {
                if let Some(Attempt { delay, .. }) = attempts.remove(&key).filter(|_| !succeeded) {
                    let retry_at = Some(Instant::now() + delay);
                    attempts.insert(key, Attempt { retry_at, delay: LONGEST_DELAY.min(delay * 2) });
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn failures_back_off_and_work_that_hangs_is_neither_repeated_nor_in_the_way() {
        let (start, runs) = (Instant::now(), RefCell::new(Vec::new()));
        let work = |key: &'static str| {
            runs.borrow_mut().push(format!("{key}@{}", start.elapsed().as_secs()));
            async move { key == "hangs" && std::future::pending().await }
        };
        let due = || async { Some(BTreeSet::from(["fails", "hangs"])) };
        let limit = Duration::from_secs(20);
        tokio::time::timeout(limit, run(Duration::from_secs(1), due, work)).await.unwrap_err();
        assert_eq!(runs.take().join(" "), "fails@0 hangs@0 fails@1 fails@3 fails@7 fails@15");
    }
}
