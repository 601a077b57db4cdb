//! Threads that each keep their own connections.
//!
//! A listing takes less time to answer than to hand to another thread, so a scheduler that shares
//! out work only slows it. Anything longer is sent on to the process's own runtime.

use std::future::pending;
use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;

use tokio::runtime::{Builder, Handle};

/// Each answers tens of thousands of listings a second.
const MOST_THREADS: usize = 8;

/// Where connections run. Each holds a reference to its runtime, which so counts them.
pub struct Cores(Vec<Arc<Handle>>);

impl Cores {
    /// A thread for each core. They last as long as the process, since a pooled connection that a
    /// request opened on one may serve any other.
    pub fn start() -> io::Result<Self> {
        let count = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let start = |_| {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let handle = Arc::new(runtime.handle().clone());
            let thread = std::thread::Builder::new().name("connections".to_owned());
            thread.spawn(move || runtime.block_on(pending::<()>())).map(|_| handle)
        };
        (0..count.min(MOST_THREADS)).map(start).collect::<Result<_, _>>().map(Self)
    }

    /// The caller's own runtime, for a port with little traffic.
    pub fn current() -> Self {
        Self(vec![Arc::new(Handle::current())])
    }

    /// Runs a connection where there are fewest.
    pub(super) fn spawn(&self, connection: impl Future<Output = ()> + Send + 'static) {
        let core = self.0.iter().min_by_key(|core| Arc::strong_count(core));
        let core = core.expect("there is at least one");
        let counted = core.clone();
        core.spawn(async move {
            connection.await;
            drop(counted);
        });
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[tokio::test]
    async fn open_connections_are_spread_evenly() {
        let (cores, (sender, mut threads)) =
            (Cores::start().unwrap(), tokio::sync::mpsc::unbounded_channel());
        let mut counts = HashMap::new();
        for sender in std::iter::repeat_n(sender, 3 * cores.0.len()) {
            cores.spawn(async move {
                sender.send(std::thread::current().id()).unwrap();
                pending().await
            });
            *counts.entry(threads.recv().await).or_insert(0) += 1;
        }
        assert_eq!(Vec::from_iter(counts.into_values()), vec![3; cores.0.len()]);
    }
}
