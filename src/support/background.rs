//! Long computations, mostly on threads that give way to requests.

use std::future::pending;
use std::num::NonZeroUsize;
use std::panic::resume_unwind;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::process::{getpriority_process, setpriority_process};
use tokio::runtime::{Builder, EnterGuard, Runtime};
use tokio::sync::Semaphore;
use tokio::task::JoinError;

use super::shares::Shares;

/// On a core that requests fill, this leaves a fifteenth. Less starves a refresh, and more slows them.
const NICENESS: i32 = 12;
/// More than one, so that one large region cannot hold up the others.
const FEWEST_THREADS: usize = 4;
/// Below this many items, starting threads costs more than it saves.
const SMALLEST_SHARE: usize = 32;
/// A thread of any priority keeps its core for a whole time slice, which a request would wait out.
const LONGEST_RUN: Duration = Duration::from_micros(300);

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get));

static THREADS: LazyLock<usize> = LazyLock::new(|| FEWEST_THREADS.max(*CORES));

/// Callers' computations take turns, and so do the operator's.
static NORMAL_TURNS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(*THREADS));
static HIGH_TURNS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(*THREADS));

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let priority = getpriority_process(None).unwrap_or(0) + NICENESS;
    Builder::new_multi_thread()
        .thread_name("background")
        .on_thread_start(move || give_way(priority))
        .worker_threads(1)
        .max_blocking_threads(*THREADS)
        .enable_all()
        .build()
        .expect("the process can start a thread")
});

/// Only on Linux is this a thread's own setting, which the threads that it starts inherit.
fn give_way(priority: i32) {
    if cfg!(target_os = "linux") {
        let _best_effort = setpriority_process(None, priority);
    }
}

/// Until the guard is dropped, the tasks that this thread spawns run in the background.
pub fn enter() -> EnterGuard<'static> {
    RUNTIME.enter()
}

/// How a computation stands against requests.
#[derive(Clone, Copy)]
pub enum Priority {
    /// While requests fill every core, it takes many times as long.
    Low,
    /// Level with requests, and never queued behind low ones.
    Normal,
    /// The same, and never queued behind callers' work either. It is for the operator's.
    High,
}

impl Priority {
    /// Computations of one priority start in order.
    pub async fn compute<T: Send + 'static>(self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let turns = match self {
            Self::Low => return join(RUNTIME.spawn_blocking(work)).await,
            Self::Normal => &NORMAL_TURNS,
            Self::High => &HIGH_TURNS,
        };
        // The turn goes with the work, which runs on if its caller gives up.
        let turn = turns.acquire().await;
        join(tokio::task::spawn_blocking(move || (work(), turn))).await.0
    }
}

/// A caller's computation that often takes less time than waking another thread for it. It keeps
/// this thread, whose other tasks move on, so it needs a runtime with several.
pub async fn compute_in_place<T>(work: impl FnOnce() -> T) -> T {
    let _turn = NORMAL_TURNS.acquire().await;
    tokio::task::block_in_place(work)
}

/// Waits for a task, and passes on its panic.
pub async fn join<T>(task: impl Future<Output = Result<T, JoinError>>) -> T {
    match task.await.map_err(JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => resume_unwind(panic),
        Err(Err(_shutting_down)) => pending().await,
    }
}

/// Runs a computation at low priority.
pub async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    Priority::Low.compute(work).await
}

/// Occupies every thread of low priority, until the sender is dropped.
#[cfg(test)]
pub fn stall() -> tokio::sync::watch::Sender<()> {
    let (sender, receiver) = tokio::sync::watch::channel(());
    for mut receiver in std::iter::repeat_n(receiver, *THREADS) {
        RUNTIME.spawn_blocking(move || futures::executor::block_on(receiver.changed()));
    }
    sender
}

/// Maps `items` on its share of the cores, in order. It blocks, so it belongs inside [`compute`].
pub fn map<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    // More threads than cores would gain nothing, and each keeps a malloc arena of its own.
    static UNDER_WAY: LazyLock<Shares<()>> = LazyLock::new(Shares::default);
    let _counted = UNDER_WAY.enter([((), usize::MAX)]);
    let cores = (*CORES / UNDER_WAY.count(&())).max(1);
    let mut shares = items.chunks(items.len().div_ceil(cores).max(SMALLEST_SHARE));
    let work_on = |share: &[T]| {
        let mut since = Instant::now();
        let step = |item| {
            if since.elapsed() >= LONGEST_RUN {
                std::thread::yield_now();
                since = Instant::now();
            }
            work(item)
        };
        share.iter().map(step).collect::<Vec<U>>()
    };
    std::thread::scope(|scope| {
        let own = shares.next().unwrap_or_default();
        let others: Vec<_> = shares.map(|share| scope.spawn(move || work_on(share))).collect();
        let mut results = work_on(own);
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        results
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The test's runtime has one thread, so work that ran on it would stop everything else.
    #[tokio::test]
    async fn work_for_callers_that_fills_every_thread_holds_up_no_task_and_no_operator() {
        let (release, held) = tokio::sync::watch::channel(());
        let block = |mut held: tokio::sync::watch::Receiver<()>| {
            Priority::Normal.compute(move || futures::executor::block_on(held.changed()))
        };
        let mut plans =
            futures::future::join_all(std::iter::repeat_n(held, *THREADS + 20).map(block));
        assert!(futures::poll!(&mut plans).is_pending());
        tokio::spawn(async {}).await.unwrap();
        Priority::High.compute(|| ()).await;
        drop(release);
        plans.await;
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn work_in_place_holds_up_no_task_of_its_thread() {
        let (release, held) = std::sync::mpsc::channel();
        let work = tokio::spawn(compute_in_place(move || {
            tokio::spawn(async move { release.send(()) });
            held.recv_timeout(Duration::from_mins(1))
        }));
        assert_eq!(work.await.unwrap(), Ok(()));
    }

    #[tokio::test]
    async fn shared_work_keeps_its_order_and_lowers_only_its_own_priority() {
        let own = getpriority_process(None).unwrap();
        let items: Vec<u32> = (0..1000).collect();
        let expected: Vec<_> = items.iter().map(|&item| (item, (own + NICENESS).min(19))).collect();
        let mapped = compute(move || map(&items, |&it| (it, getpriority_process(None).unwrap())));
        assert_eq!(mapped.await, expected);
        assert_eq!(getpriority_process(None).unwrap(), own);
    }
}
