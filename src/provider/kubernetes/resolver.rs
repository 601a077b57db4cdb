//! The addresses of load balancers that have only a host name. One that fails costs no other.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

/// How often the names are looked up, at most.
const SPACING: Duration = Duration::from_secs(30);
/// A failed lookup does not say whether the name or the resolver is gone, so an answer lasts a while.
const LONGEST_KEPT: Duration = Duration::from_mins(10);
/// How long a refresh waits for a round of lookups. That is enough for a second name server to answer.
const PATIENCE: Duration = Duration::from_secs(8);
const CONCURRENCY: usize = 16;

type Answer = (Instant, BTreeSet<IpAddr>);

pub struct Resolver {
    answers: Arc<Mutex<BTreeMap<String, Answer>>>,
    last_round: tokio::sync::Mutex<Option<Round>>,
    /// Told of an answer that differs, since it may come after the refresh has gone on.
    changes: Arc<Notify>,
}

struct Round {
    hosts: BTreeSet<String>,
    began: Instant,
    task: AbortOnDropHandle<()>,
}

impl Resolver {
    pub fn new(changes: Arc<Notify>) -> Self {
        Self { answers: Arc::default(), last_round: Default::default(), changes }
    }

    pub async fn resolve(&self, hosts: BTreeSet<String>) -> BTreeMap<String, BTreeSet<IpAddr>> {
        let mut last = self.last_round.lock().await;
        let is_due = |round: &Round| {
            round.task.is_finished() && (round.began.elapsed() >= SPACING || round.hosts != hosts)
        };
        if last.as_ref().is_none_or(is_due) {
            let round = last.insert(self.start(hosts.clone()));
            let _or_later = timeout(PATIENCE, &mut round.task).await;
        }
        let mut answers = self.answers.lock();
        answers.retain(|name, (time, _)| hosts.contains(name) && time.elapsed() < LONGEST_KEPT);
        answers.iter().map(|(name, (_, addresses))| (name.clone(), addresses.clone())).collect()
    }

    fn start(&self, hosts: BTreeSet<String>) -> Round {
        let shared = (self.answers.clone(), self.changes.clone());
        let look_up = move |name: String| {
            let (answers, changes) = shared.clone();
            async move {
                let Ok(found) = tokio::net::lookup_host((name.clone(), 0)).await else { return };
                let addresses = BTreeSet::from_iter(found.map(|socket| socket.ip()));
                let before = answers.lock().insert(name, (Instant::now(), addresses.clone()));
                if before.is_none_or(|(_, before)| before != addresses) {
                    changes.notify_one();
                }
            }
        };
        let lookups =
            futures::stream::iter(hosts.clone()).for_each_concurrent(CONCURRENCY, look_up);
        Round { hosts, began: Instant::now(), task: AbortOnDropHandle::new(tokio::spawn(lookups)) }
    }
}
