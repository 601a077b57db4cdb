//! Deciding what a deletion removes, from a survey of what the project holds.
//!
//! The decision is all or nothing. If one thing blocks, nothing is removed, because things depend
//! on each other in ways that no API shows: deleting a server can delete the volume under it.

use std::collections::{BTreeMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::text::{enumerate, excerpt_of};

/// Room for a refusal that names twenty things of several sorts.
pub const LONGEST_REFUSAL: usize = 8000;

/// How far a deletion may go. By default it removes only plumbing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Consent {
    /// Ends the identity's access whatever the survey finds, and removes workloads.
    pub force: bool,
    /// Removes workloads and data.
    pub purge: bool,
    /// Leaves behind what would block.
    pub abandon: bool,
}

impl Consent {
    /// What either of the two allows.
    pub fn or(self, other: Self) -> Self {
        Self {
            force: self.force || other.force,
            purge: self.purge || other.purge,
            abandon: self.abandon || other.abandon,
        }
    }

    /// The action in the audit log.
    pub fn action(self) -> &'static str {
        match self {
            Self { purge: true, .. } => "purge",
            Self { force: true, .. } => "force_delete",
            _ => "delete",
        }
    }
}

/// One thing in a cloud.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[schema(as = CloudResource)]
pub struct Item {
    /// Such as `server`, `volume` or `floating_ip`. Later releases may add kinds.
    pub kind: String,
    /// Its ID in the cloud.
    pub id: String,
    /// Empty if it has none.
    pub name: String,
    /// The region in Keystone's catalog. Empty if the catalog names none.
    pub region: String,
}

/// Something that stops a deletion.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Blocker {
    /// What it is.
    #[serde(flatten)]
    pub item: Item,
    /// Why it blocks, and who must do what.
    pub reason: String,
}

/// What a deletion removed, or would remove.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[schema(as = Deletion)]
pub struct Report {
    /// What stops the deletion. Only a dry run has any.
    pub blockers: Vec<Blocker>,
    /// What was removed. In a dry run, what would be once nothing blocks, apart from key pairs.
    pub removes: Vec<Item>,
    /// What `abandon` leaves in the cloud: the blockers, and all that they depend on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub abandons: Vec<Item>,
}

/// What the loss of a resource would cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// It can be made again, like a network.
    Plumbing,
    /// It serves someone, like a server.
    Workload,
    /// It cannot be made again, like a volume.
    Data,
    /// We never remove it. Unless it has an obstacle, it goes with something that we do remove.
    Untouchable,
    /// It stands for a service that would not list what it holds.
    Unlisted,
}

/// What a survey found of one thing.
#[derive(Clone, Debug)]
pub struct Resource {
    pub item: Item,
    pub class: Class,
    pub obstacle: Option<Obstacle>,
    /// The IDs of what must stay if this is abandoned.
    pub needs: Vec<String>,
    /// This must stay if something with one of these IDs does.
    pub serves: Vec<String>,
}

/// Why a resource blocks every deletion, whatever its class.
#[derive(Clone, Debug)]
pub struct Obstacle {
    pub reason: String,
    /// It is no obstacle if the project holds this, whose removal clears it.
    pub cleared_by: Option<Holder>,
}

/// What holds on to a resource.
#[derive(Clone, Debug)]
pub enum Holder {
    /// The project must hold every one of them.
    Ids(Vec<String>),
    AnyOfKind(&'static str),
}

/// A survey, sorted. Each list keeps the survey's order. `abandoned` is what an admin has already
/// agreed to leave behind.
pub fn decide(survey: &[Resource], consent: Consent, abandoned: &[Item]) -> Report {
    let ids: HashSet<&str> = survey.iter().map(|it| it.item.id.as_str()).collect();
    let kinds: HashSet<&str> = survey.iter().map(|it| it.item.kind.as_str()).collect();
    let stands = |obstacle: &&Obstacle| match &obstacle.cleared_by {
        None => true,
        Some(Holder::Ids(holders)) => holders.iter().any(|id| !ids.contains(id.as_str())),
        Some(Holder::AnyOfKind(kind)) => !kinds.contains(kind),
    };
    let reasons: Vec<Option<&str>> = survey
        .iter()
        .map(|resource| match resource.obstacle.as_ref().filter(stands) {
            Some(obstacle) => Some(obstacle.reason.as_str()),
            None => resource.class.lacks(consent),
        })
        .collect();
    let blocking = survey.iter().zip(&reasons).filter_map(|(it, reason)| reason.and(Some(it)));
    let may_stay = |it: &&Resource| consent.abandon || abandoned.contains(&it.item);
    let kept = with_dependencies(survey, blocking.filter(may_stay));

    let mut report = Report::default();
    for (resource, reason) in survey.iter().zip(reasons) {
        let item = resource.item.clone();
        match reason {
            _ if kept.contains(item.id.as_str()) => report.abandons.push(item),
            Some(reason) => report.blockers.push(Blocker { item, reason: reason.to_owned() }),
            None if resource.class == Class::Untouchable => {}
            None => report.removes.push(item),
        }
    }
    report
}

impl Class {
    /// What to do about a resource of this class, if `consent` does not cover it.
    fn lacks(self, consent: Consent) -> Option<&'static str> {
        match self {
            Self::Workload if !consent.force && !consent.purge => {
                Some("delete these first, or pass ?force=true")
            }
            Self::Data if !consent.purge => {
                Some("these hold data, so delete them first, or pass ?purge=true")
            }
            _ => None,
        }
    }
}

/// What blocks a deletion because it logs in with the identity's credential.
pub fn dependent(item: Item) -> Blocker {
    let reason = "Cluster API needs the identity's credential to remove these, so delete their \
        Cluster first, or pass ?force=true";
    Blocker { item, reason: reason.to_owned() }
}

/// The IDs of `roots`, and of all that has to stay with them.
fn with_dependencies<'a>(
    survey: &'a [Resource],
    roots: impl Iterator<Item = &'a Resource>,
) -> HashSet<&'a str> {
    let mut keeps: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for Resource { item, needs, serves, obstacle, .. } in survey {
        keeps.entry(&item.id).or_default().extend(needs.iter().map(String::as_str));
        // What would have gone with its holder stays with it.
        let holders: Vec<&String> = match obstacle.as_ref().and_then(|it| it.cleared_by.as_ref()) {
            None => Vec::new(),
            Some(Holder::Ids(ids)) => ids.iter().collect(),
            Some(Holder::AnyOfKind(kind)) => {
                survey.iter().filter(|it| it.item.kind == *kind).map(|it| &it.item.id).collect()
            }
        };
        for served in serves.iter().chain(holders) {
            keeps.entry(served).or_default().push(&item.id);
        }
    }
    let mut pending: Vec<&str> = roots.map(|root| root.item.id.as_str()).collect();
    let mut kept = HashSet::new();
    while let Some(id) = pending.pop() {
        if kept.insert(id) {
            pending.extend(keeps.get(id).into_iter().flatten());
        }
    }
    kept
}

/// Names the blockers, with each reason given once.
pub fn explain(blockers: &[Blocker]) -> String {
    let mut groups: Vec<(&str, Vec<&Item>)> = Vec::new();
    for Blocker { item, reason } in blockers {
        match groups.iter_mut().find(|(known, _)| known == reason) {
            Some((_, items)) => items.push(item),
            None => groups.push((reason, vec![item])),
        }
    }
    let sentences: Vec<String> =
        groups.iter().map(|(reason, items)| format!("{}: {reason}", enumerate(items))).collect();
    excerpt_of(
        &format!("the deletion is blocked by {}", sentences.join("; and by ")),
        LONGEST_REFUSAL,
    )
}

impl std::fmt::Display for Item {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [name, id] = [&self.name, &self.id].map(|text| excerpt_of(text, 64));
        write!(f, "{} {name:?} ({id})", self.kind.replace('_', " "))?;
        if self.region.is_empty() { Ok(()) } else { write!(f, " in {}", self.region) }
    }
}

#[cfg(test)]
mod tests;
