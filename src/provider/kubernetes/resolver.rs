//! The addresses of load balancers that have only a host name. One that fails costs no other.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

/// How often a name is looked up, at most.
const SPACING: Duration = Duration::from_secs(30);
/// A failed lookup does not say whether the name or the resolver is gone, so an answer lasts a while.
const LONGEST_KEPT: Duration = Duration::from_mins(10);
/// For all the lookups of one refresh. Those that have not begun go first in the next.
const PATIENCE: Duration = Duration::from_secs(3);
const CONCURRENCY: usize = 16;

#[derive(Default)]
pub struct Resolver(Mutex<BTreeMap<String, Host>>);

#[derive(Default)]
struct Host {
    tried: Option<Instant>,
    answer: Option<(Instant, BTreeSet<IpAddr>)>,
}

impl Resolver {
    pub async fn resolve(&self, hosts: BTreeSet<String>) -> BTreeMap<String, BTreeSet<IpAddr>> {
        let lookups = futures::stream::iter(self.due(hosts));
        let lookups = lookups.for_each_concurrent(CONCURRENCY, |name| self.look_up(name));
        let _or_later = timeout(PATIENCE, lookups).await;
        let current = |(name, host): (&String, &Host)| {
            let (time, addresses) = host.answer.as_ref()?;
            (time.elapsed() < LONGEST_KEPT).then(|| (name.clone(), addresses.clone()))
        };
        self.0.lock().iter().filter_map(current).collect()
    }

    /// It also forgets every other host.
    fn due(&self, hosts: BTreeSet<String>) -> Vec<String> {
        let mut known = self.0.lock();
        known.retain(|name, _| hosts.contains(name));
        let tried = hosts.into_iter().map(|name| (known.get(&name).and_then(|it| it.tried), name));
        let due = tried.filter(|(time, _)| time.is_none_or(|time| time.elapsed() >= SPACING));
        BTreeSet::from_iter(due).into_iter().map(|(_, name)| name).collect()
    }

    async fn look_up(&self, name: String) {
        self.0.lock().entry(name.clone()).or_default().tried = Some(Instant::now());
        let Ok(found) = tokio::net::lookup_host((name.clone(), 0)).await else { return };
        let addresses = found.map(|socket| socket.ip()).collect();
        self.0.lock().entry(name).or_default().answer = Some((Instant::now(), addresses));
    }
}
