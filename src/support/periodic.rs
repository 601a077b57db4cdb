//! The one driver of work that is done on a timer.
//!
//! On each tick a task says what is due. Each piece then runs by itself, so a slow one holds up no
//! other, and one that fails is tried again ever more slowly. The metric
//! `task_last_success_timestamp_seconds` shows when a piece last succeeded, or nothing was due.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::convert::Infallible;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, MissedTickBehavior};

use super::backoff::Backoff;
use crate::telemetry::metrics::Metrics;

/// When a task runs, and how much of it at once.
#[derive(Clone, Copy)]
pub struct Schedule {
    /// The task's label in the metrics.
    name: &'static str,
    period: Duration,
    first_after: Duration,
    longest_retry: Duration,
    concurrency: usize,
    per_group: usize,
}

/// Work that has been started and has not yet succeeded.
struct Attempt {
    /// `None` while it runs, or waits to.
    retry_at: Option<Instant>,
    backoff: Backoff,
}

/// One group's pieces, each with the tick on which it fell due.
struct Queue<Key> {
    waiting: VecDeque<(Key, Instant)>,
    running: usize,
}

impl<Key> Queue<Key> {
    /// The group that runs the least goes first, and of those the one that has waited longest.
    fn rank(&self) -> (usize, Option<Instant>) {
        (self.running, self.waiting.front().map(|(_, tick)| *tick))
    }
}

impl Schedule {
    /// Starts at once, runs one piece at a time, and retries on the next tick.
    pub const fn every(period: Duration, name: &'static str) -> Self {
        Self {
            name,
            period,
            first_after: Duration::ZERO,
            longest_retry: period,
            concurrency: 1,
            per_group: usize::MAX,
        }
    }

    pub const fn first_after(self, first_after: Duration) -> Self {
        Self { first_after, ..self }
    }

    pub const fn backing_off_to(self, longest_retry: Duration) -> Self {
        Self { longest_retry, ..self }
    }

    pub const fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    /// Keeps one group, such as a region whose cloud hangs, from taking all of the concurrency.
    pub const fn per_group(self, per_group: usize) -> Self {
        Self { per_group, ..self }
    }

    /// Runs a task that is a single piece of work. `work` returns whether it succeeded.
    pub async fn repeat<Work: Future<Output = bool>>(
        self,
        metrics: &Metrics,
        work: impl Fn() -> Work,
    ) -> Infallible {
        self.run(metrics, || async { Some(BTreeSet::from([((), ())])) }, |()| work()).await
    }

    /// Runs `work` on each piece that is `due`. That gives each piece with its group, or `None` when
    /// it cannot tell.
    pub async fn run<Group, Key, Due, Work>(
        self,
        metrics: &Metrics,
        due: impl Fn() -> Due,
        work: impl Fn(Key) -> Work,
    ) -> Infallible
    where
        Group: Ord + Clone,
        Key: Ord + Clone,
        Due: Future<Output = Option<BTreeSet<(Group, Key)>>>,
        Work: Future<Output = bool>,
    {
        let status = metrics.task(self.name);
        let mut ticks = tokio::time::interval_at(Instant::now() + self.first_after, self.period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut attempts: BTreeMap<(Group, Key), Attempt> = BTreeMap::new();
        let mut queues: BTreeMap<Group, Queue<Key>> = BTreeMap::new();
        let mut running = FuturesUnordered::new();
        loop {
            tokio::select! {
                tick = ticks.tick() => {
                    let Some(due) = due().await else { continue };
                    if due.is_empty() {
                        status.succeeded();
                    }
                    attempts.retain(|key, attempt| attempt.retry_at.is_none() || due.contains(key));
                    for key in due {
                        let first = Attempt { retry_at: Some(tick), backoff: Backoff::starting_at(self.period) };
                        let attempt = attempts.entry(key.clone()).or_insert(first);
                        if attempt.retry_at.take_if(|time| *time <= tick).is_some() {
                            queues.entry(key.0).or_insert(Queue { waiting: VecDeque::new(), running: 0 }).waiting.push_back((key.1, tick));
                        }
                    }
                }
                Some((key, tick, succeeded)) = running.next() => {
                    let key: (Group, Key) = key;
                    queues.entry(key.0.clone()).and_modify(|queue| queue.running -= 1);
                    if succeeded {
                        status.succeeded();
                        attempts.remove(&key);
                    } else if let Some(attempt) = attempts.get_mut(&key) {
                        attempt.retry_at = Some(tick + attempt.backoff.after_failure(self.longest_retry));
                    }
                }
            }
            queues.retain(|_, queue| queue.running > 0 || !queue.waiting.is_empty());
            while running.len() < self.concurrency {
                let open = queues.iter_mut().filter(|(_, queue)| {
                    queue.running < self.per_group && !queue.waiting.is_empty()
                });
                let Some((group, queue)) = open.min_by_key(|(_, queue)| queue.rank()) else {
                    break;
                };
                let Some((key, tick)) = queue.waiting.pop_front() else { break };
                queue.running += 1;
                let piece = (group.clone(), key.clone());
                running.push(work(key).map(move |succeeded| (piece, tick, succeeded)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use tokio::time::{sleep, timeout};

    use super::*;
    use crate::telemetry::metrics::Gauges;

    const EACH_SECOND: Schedule = Schedule::every(Duration::from_secs(1), "test");

    /// When each of `keys` starts in the first 20 s. They are always due.
    async fn starts(schedule: Schedule, keys: &[&'static str]) -> String {
        let (start, runs) = (Instant::now(), RefCell::new(Vec::new()));
        let work = |key: &'static str| {
            runs.borrow_mut().push(format!("{key}@{}", start.elapsed().as_secs()));
            let seconds = match key {
                "fails" => 0.0,
                "hangs" => 1000.0,
                _ => 7.25,
            };
            sleep(Duration::from_secs_f64(seconds)).map(move |()| key != "fails")
        };
        let due = || async { Some(keys.iter().map(|key| (&key[..1], *key)).collect()) };
        timeout(Duration::from_secs(20), schedule.run(&Metrics::default(), due, work))
            .await
            .unwrap_err();
        runs.take().join(" ")
    }

    #[tokio::test(start_paused = true)]
    async fn failures_back_off_and_work_that_hangs_is_neither_repeated_nor_in_the_way() {
        let schedule = EACH_SECOND.concurrency(2).backing_off_to(Duration::from_secs(5));
        let starts = starts(schedule, &["fails", "hangs"]).await;
        assert_eq!(starts, "fails@0 hangs@0 fails@1 fails@3 fails@7 fails@12 fails@17");
    }

    #[tokio::test(start_paused = true)]
    async fn work_past_the_bound_waits_its_turn() {
        assert_eq!(starts(EACH_SECOND, &["a", "b", "c"]).await, "a@0 b@7 c@14");
    }

    #[tokio::test(start_paused = true)]
    async fn a_group_takes_only_its_share() {
        let schedule = EACH_SECOND.concurrency(9).per_group(1);
        assert_eq!(
            starts(schedule, &["a1", "a2", "hangs", "hangs too"]).await,
            "a1@0 hangs@0 a2@7 a1@14"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn the_metric_is_zero_until_a_success_and_goes_when_the_task_stops() {
        let metrics = Metrics::default();
        let last_success = || {
            let text = metrics.encode(&Gauges::default()).unwrap();
            let series = "regiond_task_last_success_timestamp_seconds{task=\"test\"} ";
            text.lines().find_map(|line| line.strip_prefix(series)?.parse::<i64>().ok())
        };
        for succeeds in [false, true] {
            let mut task = Box::pin(EACH_SECOND.repeat(&metrics, || async { succeeds }));
            timeout(Duration::from_secs(3), &mut task).await.unwrap_err();
            assert_eq!(last_success().map(|time| time > 0), Some(succeeds));
        }
        assert_eq!(last_success(), None);
    }
}
