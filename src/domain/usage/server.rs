//! One server's life, pieced together from what Nova says of it at each reading.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Span, overlap};

/// A server as Nova's usage records have it now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sighting {
    pub id: String,
    /// The region in Keystone's catalog, unless it is the Region's own.
    pub elsewhere: Option<String>,
    pub flavor: String,
    /// Each resize, rebuild and unshelving sets this again.
    pub launched: Timestamp,
    pub ended: Option<Timestamp>,
    /// Whether it is shelved, and has left its host.
    pub is_offloaded: bool,
}

impl Sighting {
    /// Whether it is on a host of the Region's own, with the flavor of this name.
    pub fn takes_room_as(&self, flavor: &str) -> bool {
        self.flavor == flavor
            && self.elsewhere.is_none()
            && self.ended.is_none()
            && !self.is_offloaded
    }
}

/// An entry in Nova's log of a server's actions, unless it failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Action {
    pub name: String,
    pub started: Timestamp,
    pub finished: Timestamp,
}

/// What that log tells, and the usage records do not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    first_launch: Option<Timestamp>,
    /// Oldest first. A resize that is reverted counts twice.
    resizes: Vec<Action>,
    shelvings: Vec<Shelving>,
}

/// A flavor's GPUs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FlavorGpus {
    pub count: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Server {
    pub id: String,
    /// As Nova last gave it. Another value shows that something has happened.
    launched: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
    /// Oldest first.
    sizes: Vec<Size>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    shelvings: Vec<Shelving>,
}

/// A server's flavor, from some time on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Size {
    since: Timestamp,
    flavor: String,
    /// `None` if Nova no longer says.
    gpus: Option<FlavorGpus>,
}

/// A time in which a server held no GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Shelving {
    start: Timestamp,
    end: Option<Timestamp>,
}

impl History {
    pub fn of(mut actions: Vec<Action>) -> Self {
        actions.sort_by_key(|action| action.started);
        let mut history = Self::default();
        for action @ &Action { started, finished, .. } in &actions {
            match (action.name.as_str(), history.shelvings.last_mut()) {
                ("create", _) => history.first_launch = Some(finished),
                ("resize" | "revertResize", _) => history.resizes.push(action.clone()),
                ("shelveOffload", Some(open @ Shelving { end: None, .. })) => open.start = finished,
                ("shelve", _) => history.shelvings.push(Shelving { start: finished, end: None }),
                // A second one means that the first found no host.
                ("unshelve", Some(last)) => last.end = Some(started),
                _ => {}
            }
        }
        history
    }
}

impl Server {
    /// A server of which nothing is known yet.
    pub fn new(seen: &Sighting) -> Self {
        Self {
            id: seen.id.clone(),
            launched: seen.launched,
            ended: None,
            sizes: Vec::new(),
            shelvings: Vec::new(),
        }
    }

    /// Whether [`Server::note`] needs the GPUs of the flavor that was seen.
    pub fn needs_gpus(&self, seen: &Sighting) -> bool {
        self.sizes.last().is_none_or(|size| size.flavor != seen.flavor)
    }

    /// Whether it needs a [`History`]. After a long gap, even a boot or a deletion may hide more.
    pub fn needs_history(&self, seen: &Sighting, after_gap: bool) -> bool {
        self.launched != seen.launched
            || seen.ended.is_none() && seen.is_offloaded != self.is_shelved()
            || after_gap && (self.sizes.is_empty() || self.ended != seen.ended)
    }

    /// Merges in a reading that was made at `now`.
    pub fn note(
        &mut self,
        seen: &Sighting,
        gpus: Option<FlavorGpus>,
        history: Option<History>,
        now: Timestamp,
    ) {
        self.note_sizes(seen, gpus, history.as_ref().unwrap_or(&History::default()), now);
        if let Some(history) = history {
            self.shelvings = history.shelvings;
        }
        // The log has what was asked for, and the state has what came of it.
        match (seen.ended, seen.is_offloaded, self.shelvings.last_mut()) {
            (None, true, Some(last)) => last.end = None,
            (None, true, None) => self.shelvings.push(Shelving { start: now, end: None }),
            (None, false, _) => self.shelvings.retain(|shelving| shelving.end.is_some()),
            (Some(_), ..) => {}
        }
        (self.launched, self.ended) = (seen.launched, seen.ended);
    }

    /// Each resize but the last led to a flavor that nobody saw.
    fn note_sizes(
        &mut self,
        seen: &Sighting,
        gpus: Option<FlavorGpus>,
        history: &History,
        now: Timestamp,
    ) {
        // An action ends a moment after the launch that it causes.
        let dated =
            |end: Option<Timestamp>| end.map_or(seen.launched, |end| end.min(seen.launched));
        let is_new = |resize: &&Action| self.sizes.is_empty() || resize.started > self.launched;
        let resizes = Vec::from_iter(history.resizes.iter().filter(is_new).map(|it| it.finished));
        let (unseen, since) = match (self.sizes.last(), &resizes[..]) {
            (None, []) => (None, dated(history.first_launch)),
            (None, [.., last]) => (Some(dated(history.first_launch)), dated(Some(*last))),
            (Some(_), [first, .., last]) => (Some(dated(Some(*first))), dated(Some(*last))),
            (Some(_), _) if !self.needs_gpus(seen) => return,
            (Some(last), _) => (
                None,
                Some(dated(resizes.first().copied())).filter(|it| *it > last.since).unwrap_or(now),
            ),
        };
        let gpus = if self.needs_gpus(seen) {
            gpus
        } else {
            self.sizes.last().and_then(|it| it.gpus.clone())
        };
        self.sizes.extend(unseen.map(|since| Size { since, flavor: String::new(), gpus: None }));
        self.sizes.push(Size { since, flavor: seen.flavor.clone(), gpus });
    }

    fn is_shelved(&self) -> bool {
        self.shelvings.last().is_some_and(|last| last.end.is_none())
    }

    /// The model and the number of the GPUs that it holds now.
    pub(super) fn gpus_held(&self) -> Option<(&str, u32)> {
        let gpus = self
            .sizes
            .last()?
            .gpus
            .as_ref()
            .filter(|_| self.ended.is_none() && !self.is_shelved())?;
        Some((gpus.model.as_deref()?, gpus.count))
    }

    /// A shelved server is still a server, as it is in Nova's own sums, but it has no GPUs.
    pub(super) fn each_span<'a>(&'a self, until: Timestamp, take: &mut impl FnMut(Span<'a>)) {
        let life = (i64::MIN, self.ended.unwrap_or(until).as_millisecond());
        let ends =
            self.sizes.iter().skip(1).map(|next| next.since.as_millisecond()).chain([i64::MAX]);
        for (size, end) in self.sizes.iter().zip(ends) {
            let Some(period) = overlap((size.since.as_millisecond(), end), life) else { continue };
            let model = size.gpus.as_ref().and_then(|gpus| gpus.model.as_deref());
            let gpus = size.gpus.as_ref().map_or(0.0, |gpus| gpus.count.into());
            let uncounted = size.gpus.is_none().into();
            let mut start = period.0;
            for Shelving { start: from, end: to } in &self.shelvings {
                let shelved =
                    (from.as_millisecond(), to.map_or(i64::MAX, Timestamp::as_millisecond));
                if let Some(shelved) = overlap(shelved, (start, period.1)) {
                    take(Span { period: (start, shelved.0), model, servers: 1.0, gpus, uncounted });
                    take(Span { period: shelved, model, servers: 1.0, gpus: 0.0, uncounted: 0.0 });
                    start = shelved.1;
                }
            }
            take(Span { period: (start, period.1), model, servers: 1.0, gpus, uncounted });
        }
    }
}
