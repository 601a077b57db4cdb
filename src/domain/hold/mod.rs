//! Holds: room that a plan found, kept for a while out of every other plan and count.
//!
//! This is also their stored form. Add fields with a default, and never rename one.

pub mod room;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::access::Caller;
use super::gpu_quota::{self, GpuCounts};
use super::limits::{Allotment, Holder};
use super::placement::{ClaimName, Request};
use super::text::enumerate;
use super::units::{parse_duration, whole_seconds};
use super::usage::Sighting;

const LONGEST: Duration = Duration::from_hours(1);
/// In one hold.
pub const MAX_SERVERS: u32 = 1000;
/// A hold counts once for each of its regions. So many fit in a ConfigMap.
const MAX_IN_ALL: usize = 512;
const MAX_PER_HUB: usize = 128;
const MAX_PER_CALLER: usize = 32;
/// Forgetting an older arrival only keeps its room held until the next measurement.
const ARRIVALS_KEPT: usize = 4;

/// All of an installation's holds. They are written as one, so that of two racing writers one loses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Book {
    /// Counts the writes.
    pub revision: u64,
    /// Oldest first. Some may have expired.
    pub holds: Vec<Hold>,
    /// The store's token for detecting a concurrent write, if the revision does not serve as that.
    #[serde(skip)]
    pub version: Option<String>,
}

/// The room of one plan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub id: String,
    /// Who took it.
    pub owner: String,
    /// The user name of the hub that its owner and its organization belong to.
    pub peer: Option<String>,
    pub organization: Option<String>,
    /// The ID of the identity that it is for. A claim's identity may not exist yet.
    pub identity: Option<String>,
    pub claim: Option<ClaimName>,
    pub created: Timestamp,
    pub expires: Timestamp,
    pub parts: Vec<Part>,
}

/// What a hold keeps in one region.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    pub region: String,
    /// In a site's region, the ID of the site's own hold. That one keeps the room.
    pub at_site: Option<String>,
    pub flavor: String,
    pub flavor_name: String,
    pub zone: Option<String>,
    pub servers: u32,
    /// How many of them may not fit.
    pub uncertain: u32,
    /// The GPUs of all those servers.
    pub gpus: GpuCounts,
    /// Servers that were launched before this are not the ones that it waits for.
    pub since: Timestamp,
    /// The GPUs that its identity had in use then.
    pub gpus_before: GpuCounts,
    /// How many of its servers had been seen by each time. Oldest first.
    pub arrivals: Vec<(Timestamp, u32)>,
}

/// Servers that a count must leave room for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Held {
    pub flavor: String,
    pub zone: Option<String>,
    pub servers: u64,
}

/// Reads how long a hold should last.
pub fn parse_length(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_secs(1)..=LONGEST;
    parse_duration(text).ok().filter(|length| allowed.contains(length)).ok_or_else(|| {
        "hold must be a duration from 1s to 1h, such as 15m; for longer, take it again".to_owned()
    })
}

impl Book {
    pub fn live(&self, now: Timestamp) -> impl Iterator<Item = &Hold> {
        self.holds.iter().filter(move |hold| now < hold.expires)
    }

    pub fn of_identity(&self, identity: &str, now: Timestamp) -> Option<&Hold> {
        self.live(now).find(|hold| hold.identity.as_deref() == Some(identity))
    }

    /// What one of our organizations holds against its limit.
    pub fn allotments(&self, organization: &str, now: Timestamp) -> Vec<Allotment> {
        let is_own =
            |it: &&Hold| it.peer.is_none() && it.organization.as_deref() == Some(organization);
        let all = self.live(now).filter(is_own).map(Hold::allotment);
        all.filter(|it| !it.gpus_in_use.is_empty()).collect()
    }

    /// Adds a hold in place of any other for its identity, and returns that other.
    pub fn add(&mut self, hold: Hold, now: Timestamp) -> Result<Option<Hold>, String> {
        self.holds.retain(|it| now < it.expires);
        let is_replaced = |it: &Hold| hold.identity.is_some() && it.identity == hold.identity;
        let exceeds = |most: usize, counts: &dyn Fn(&Hold) -> bool| {
            let kept = self.holds.iter().filter(|it| !is_replaced(it) && counts(it));
            kept.chain([&hold]).map(|it| it.parts.len().max(1)).sum::<usize>() > most
        };
        let bound = if exceeds(MAX_PER_CALLER, &|it| it.owner == hold.owner && it.peer == hold.peer)
        {
            format!("each caller may have {MAX_PER_CALLER} holds")
        } else if hold.peer.is_some() && exceeds(MAX_PER_HUB, &|it| it.peer == hold.peer) {
            format!("each hub may have {MAX_PER_HUB} holds at a site")
        } else if exceeds(MAX_IN_ALL, &|_| true) {
            format!("regiond keeps {MAX_IN_ALL} holds in all")
        } else if self.holds.iter().any(|it| it.id == hold.id) {
            return Err("another hold has this ID; try again".to_owned());
        } else {
            let replaced = self.holds.iter().position(is_replaced).map(|it| self.holds.remove(it));
            self.holds.push(hold);
            return Ok(replaced);
        };
        Err(format!(
            "{bound}, counting one for each region; release one, or wait until one expires"
        ))
    }
}

/// What `holds` keep in one of our regions, beside a measurement that began at `measured`.
pub fn held_in<'a>(
    holds: impl Iterator<Item = &'a Hold>,
    region: &str,
    measured: Timestamp,
) -> Vec<Held> {
    let mut sums = BTreeMap::<_, u64>::new();
    let parts = holds.flat_map(|hold| &hold.parts);
    for part in parts.filter(|part| part.region == region && part.at_site.is_none()) {
        *sums.entry((&part.flavor, &part.zone)).or_default() +=
            u64::from(part.servers - part.arrived_by(measured));
    }
    let sums = sums.into_iter().filter(|(_, servers)| *servers > 0);
    sums.map(|((flavor, zone), servers)| Held {
        flavor: flavor.clone(),
        zone: zone.clone(),
        servers,
    })
    .collect()
}

impl Hold {
    /// As with an identity, an organization's hold has no other owner.
    pub fn is_managed_by(&self, caller: &Caller) -> bool {
        caller.manages_for(self.organization.as_deref(), &self.owner, self.peer.as_deref())
    }

    /// It counts as the GPUs that its identity will have in use once all its servers run. So a
    /// server that is both in use and still held is not counted twice.
    pub fn allotment(&self) -> Allotment {
        let open = self.parts.iter().filter(|part| part.remaining() > 0 && !part.gpus.is_empty());
        let mut gpus = GpuCounts::new();
        for (model, count) in open.flat_map(|part| part.gpus.iter().chain(&part.gpus_before)) {
            gpu_quota::add(&mut gpus, model, *count);
        }
        Allotment {
            id: self.identity.as_ref().unwrap_or(&self.id).clone(),
            name: format!("the hold {}", self.id),
            region: enumerate(&Vec::from_iter(self.parts.iter().map(|part| &part.region))),
            gpus_in_use: gpus,
            holder: Holder::Hold,
            ..Allotment::default()
        }
    }

    /// Without what it still waits for. A count may not have the other servers yet.
    pub fn only_appeared(mut self) -> Self {
        self.parts.iter_mut().for_each(|part| part.servers = part.appeared());
        self
    }

    /// The part whose servers are among the replicas of `request`, because it asks for them again.
    pub fn repeated_by(&self, request: &Request, region: &str) -> Option<&Part> {
        let is_repeated = |part: &&Part| {
            part.region == region && part.zone == request.needs.zone && request.runs_in(region) == 0
        };
        self.parts.iter().find(is_repeated)
    }
}

impl Part {
    /// How many of its servers have yet to be seen.
    pub fn remaining(&self) -> u32 {
        self.servers - self.appeared()
    }

    /// A server that was seen later may be missing from a measurement that began at `time`.
    pub fn arrived_by(&self, time: Timestamp) -> u32 {
        let seen = self.arrivals.iter().rfind(|(seen, _)| *seen <= time);
        seen.map_or(0, |(_, count)| self.servers.min(*count))
    }

    /// How many of its identity's servers are ones that it waits for.
    pub fn count_among(&self, servers: &[Sighting]) -> u32 {
        let is_awaited = |server: &&Sighting| {
            // Nova's database may keep only whole seconds.
            server.takes_room_as(&self.flavor_name) && server.launched >= whole_seconds(self.since)
        };
        servers.iter().filter(is_awaited).count().try_into().unwrap_or(u32::MAX)
    }

    /// It never grows again, since the room of a deleted server may have been promised since.
    pub fn note_arrivals(&mut self, count: u32, now: Timestamp) {
        if count.min(self.servers) > self.appeared() {
            self.arrivals.push((now, count));
            self.arrivals.drain(..self.arrivals.len().saturating_sub(ARRIVALS_KEPT));
        }
    }

    /// For a hold that is about to be replaced: only those of `servers` count as having appeared.
    pub fn recount(&mut self, servers: &[Sighting], now: Timestamp) {
        let there = self.count_among(servers);
        self.arrivals.iter_mut().for_each(|(_, count)| *count = there.min(*count));
        self.note_arrivals(there, now);
    }

    pub fn appeared(&self) -> u32 {
        self.arrived_by(Timestamp::MAX)
    }

    /// Goes on from the part that it replaces, so that its servers are not waited for twice.
    pub fn continuing(self, earlier: Option<&Self>) -> Self {
        match earlier.cloned() {
            Some(Self { since, gpus_before, arrivals, .. }) => {
                Self { since, gpus_before, arrivals, ..self }
            }
            None => self,
        }
    }
}

#[cfg(test)]
mod tests;
