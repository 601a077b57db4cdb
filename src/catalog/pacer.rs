//! Keeps many regions from being read all at once, as at a start, when their replies would fill
//! the memory faster than they can be worked through.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::sleep;

use crate::support::background;

const TURNS: usize = 4;
/// A slow cloud carries on without its turn, so it delays no other for longer than this.
const LONGEST_TURN: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Pacer {
    turns: Arc<Semaphore>,
    previews: Arc<Semaphore>,
}

impl Default for Pacer {
    fn default() -> Self {
        Self { turns: Arc::new(Semaphore::new(TURNS)), previews: Arc::new(Semaphore::new(TURNS)) }
    }
}

impl Pacer {
    /// Lets a few reads compute while they wait. With more, no core is idle, and each would only
    /// keep its replies for longer.
    pub fn try_preview(&self) -> Option<SemaphorePermit<'_>> {
        self.previews.try_acquire().ok()
    }

    /// Starts `fetch` once it has a turn, and the computations ahead of it have started.
    /// Until then it takes no memory.
    pub async fn pace<F: Future>(&self, fetch: impl FnOnce() -> F) -> F::Output {
        let turn = self.turns.acquire().await;
        background::compute(|| ()).await;
        let mut fetch = Box::pin(fetch());
        let end_of_turn = async {
            sleep(LONGEST_TURN).await;
            // Its pages may only be waiting to be parsed, and more would pile up behind them.
            background::compute(|| ()).await;
        };
        tokio::select! {
            biased;
            fetched = &mut fetch => return fetched,
            () = end_of_turn => {}
        }
        drop(turn);
        fetch.await
    }
}
