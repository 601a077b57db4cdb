//! An identity's ledger: what its servers were, and when. This is also its stored form.
//!
//! Nova keeps only a server's last flavor and last launch, and forgets it when its rows are archived.
//! So each reading is merged into a history of our own. A reading that finds no change adds nothing.
//!
//! Released ledgers must stay readable: add fields with a default, and never rename one.

mod server;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::server::{Action, FlavorGpus, History, Server, Sighting};
use super::gpu_quota::{self, GpuCounts};
use super::identity::Identity;
use super::text::fingerprint;
use super::units::earlier;

/// How far each reading reaches back before the last, in case Nova's clock differs from ours.
pub const OVERLAP: Duration = Duration::from_hours(1);
pub const DAY: i64 = 86_400_000;
/// With more deleted servers than this, the oldest are kept only as sums for each day.
const DELETED_SERVERS: usize = 500;

/// Milliseconds since the epoch, from the first up to the second.
pub type Period = (i64, i64);

/// One identity's usage. It outlasts the identity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    pub identity: String,
    pub name: String,
    pub region: String,
    pub owner: String,
    pub peer: Option<String>,
    /// When the identity was created. Nothing earlier is counted.
    pub created: Timestamp,
    /// Oldest first.
    pub memberships: Vec<Membership>,
    /// Nova has been read at least up to here.
    pub read: Timestamp,
    /// Why it has not been read since.
    pub problem: Option<String>,
    /// Whether the identity is gone.
    pub closed: bool,
    pub servers: Vec<Server>,
    pub days: Vec<Day>,
    /// The store's token for detecting a concurrent write. It is empty until the ledger is stored.
    #[serde(skip)]
    pub version: String,
}

/// Whose an identity was, from some time on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    pub since: Timestamp,
    pub organization: Option<String>,
}

/// What deleted servers with one model of GPU, or with none, used on one day in UTC.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Day {
    /// Days since the epoch.
    pub number: i64,
    pub model: Option<String>,
    /// Each of these is the average over the day.
    pub servers: f64,
    pub gpus: f64,
    pub uncounted: f64,
}

/// What was in use throughout one period.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span<'a> {
    pub period: Period,
    pub model: Option<&'a str>,
    pub servers: f64,
    pub gpus: f64,
    /// Those of the servers whose GPUs are not known.
    pub uncounted: f64,
}

/// Names the ledger of an identity. A manifest can use one ID again.
pub fn key(identity: &str, created: Timestamp) -> String {
    fingerprint([identity, &created.as_millisecond().to_string()])
}

/// What two periods share.
pub fn overlap(a: Period, b: Period) -> Option<Period> {
    Some((a.0.max(b.0), a.1.min(b.1))).filter(|(start, end)| start < end)
}

/// The number of each day that a period touches, with the milliseconds that it has of that day.
pub fn days_of((start, end): Period) -> impl Iterator<Item = (i64, i64)> {
    (start.div_euclid(DAY)..=(end - 1).div_euclid(DAY))
        .map(move |day| (day, end.min((day + 1) * DAY) - start.max(day * DAY)))
}

impl Ledger {
    pub fn new(record: &Identity) -> Self {
        let organization = record.organization.clone().filter(|_| record.assigned.is_none());
        let mut ledger = Self {
            identity: record.id.clone(),
            region: record.region.clone(),
            owner: record.owner_name().to_owned(),
            peer: record.peer.clone(),
            created: record.created,
            memberships: vec![Membership { since: record.created, organization }],
            read: record.created,
            ..Self::default()
        };
        ledger.follow(record);
        ledger
    }

    pub fn key(&self) -> String {
        key(&self.identity, self.created)
    }

    /// Takes up a new name or organization. What was used before stays with the one before.
    pub fn follow(&mut self, record: &Identity) {
        self.name.clone_from(&record.name);
        if let (Some(since), Some(last)) = (record.assigned, self.memberships.last())
            && since > last.since
        {
            self.memberships.push(Membership { since, organization: record.organization.clone() });
        }
    }

    /// Each organization that it has had, and when.
    pub fn tenures(&self) -> impl Iterator<Item = (Option<&str>, Period)> {
        let ends = self.memberships.iter().skip(1).map(|next| next.since.as_millisecond());
        let tenures = self.memberships.iter().zip(ends.chain([i64::MAX]));
        tenures.map(|(it, end)| (it.organization.as_deref(), (it.since.as_millisecond(), end)))
    }

    /// Ends, at `time`, each running server that is not in `listed`.
    pub fn end_unlisted(&mut self, listed: &BTreeSet<&str>, time: Timestamp) {
        for server in self.servers.iter_mut().filter(|it| !listed.contains(it.id.as_str())) {
            server.ended.get_or_insert(time);
        }
    }

    /// Stops counting, as the identity is gone.
    pub fn close(&mut self, now: Timestamp) {
        self.end_unlisted(&BTreeSet::new(), self.known_until(now));
        self.closed = true;
    }

    /// Servers are taken to run on, unless Nova has stopped saying so.
    fn known_until(&self, now: Timestamp) -> Timestamp {
        if self.problem.is_some() { self.read } else { now }
    }

    pub fn gpus_in_use(&self) -> GpuCounts {
        let mut counts = GpuCounts::new();
        for (model, count) in self.servers.iter().filter_map(Server::gpus_held) {
            gpu_quota::add(&mut counts, model, count);
        }
        counts
    }

    /// Passes on all that was used up to `now`.
    pub fn each_span<'a>(&'a self, now: Timestamp, mut take: impl FnMut(Span<'a>)) {
        for server in &self.servers {
            server.each_span(self.known_until(now), &mut take);
        }
        for &Day { number, ref model, servers, gpus, uncounted } in &self.days {
            let (period, model) = ((number * DAY, (number + 1) * DAY), model.as_deref());
            // The day is cut to the identity's life, and all that was used on it is within that.
            let period = (
                period.0.max(self.created.as_millisecond()),
                period.1.min(self.read.as_millisecond()),
            );
            let scale = DAY as f64 / (period.1 - period.0).max(1) as f64;
            take(Span {
                period,
                model,
                servers: servers * scale,
                gpus: gpus * scale,
                uncounted: uncounted * scale,
            });
        }
    }

    /// Keeps the ledger small. Only a server that no reading will list again can be summed up.
    pub fn compact(&mut self, keep_since: Timestamp) {
        let oldest =
            if self.closed { keep_since } else { keep_since.min(earlier(self.read, OVERLAP)) };
        self.servers.retain(|server| server.ended.is_none_or(|ended| ended >= oldest));
        self.days.retain(|day| (day.number + 1) * DAY > keep_since.as_millisecond());

        let settled = earlier(self.read, OVERLAP * 2);
        let deleted = self.servers.iter().filter(|server| server.ended.is_some()).count();
        self.servers.sort_by_key(|server| (server.ended.is_none(), server.ended));
        let old =
            self.servers.iter().take_while(|server| server.ended.is_some_and(|it| it < settled));
        let count = old.count().min(deleted.saturating_sub(DELETED_SERVERS));
        let mut days: BTreeMap<_, Day> =
            self.days.drain(..).map(|day| ((day.number, day.model.clone()), day)).collect();
        let life = (self.created.as_millisecond(), i64::MAX);
        for server in self.servers.drain(..count) {
            server.each_span(settled, &mut |span| {
                for (number, length) in overlap(span.period, life).into_iter().flat_map(days_of) {
                    let (model, share) =
                        (span.model.map(str::to_owned), length as f64 / DAY as f64);
                    let empty = Day {
                        number,
                        model: model.clone(),
                        servers: 0.0,
                        gpus: 0.0,
                        uncounted: 0.0,
                    };
                    let day = days.entry((number, model)).or_insert(empty);
                    day.servers += span.servers * share;
                    day.gpus += span.gpus * share;
                    day.uncounted += span.uncounted * share;
                }
            });
        }
        self.days = days.into_values().collect();
    }
}

#[cfg(test)]
mod tests;
