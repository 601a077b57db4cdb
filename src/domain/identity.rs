//! The record of an identity, which is also its stored form. It holds no secret.
//!
//! Released stores must stay readable: add fields with a default, and never rename one.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::quota::Quotas;
use super::text::fingerprint;
use super::units::later;

/// How long an `Idempotency-Key` names the identity that it created.
pub const KEY_LIFETIME: Duration = Duration::from_hours(24);
/// How many credentials an identity can have at once.
pub const MAX_CREDENTIALS: usize = 20;
/// The cloud's name within every issued clouds.yaml.
pub const CLOUD_NAME: &str = "cloud";

/// An identity: what was asked for, and how far the work has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub id: String,
    pub region: String,
    pub name: String,
    pub owner: String,
    /// The user name of the hub that it was made through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer: Option<String>,
    pub created: Timestamp,
    /// When it deletes itself.
    pub expires: Option<Timestamp>,
    pub tags: Vec<Tag>,
    pub quotas: Quotas,
    pub idempotency: Option<Idempotency>,
    /// Whether a manifest asks for it, so that its creation is retried rather than rolled back.
    #[serde(default)]
    pub declared: bool,
    pub realm: Realm,
    pub phase: Phase,
    /// When a creation or rotation that has not finished was last tried.
    pub attempted: Option<Timestamp>,
    /// Whether its deletion may destroy servers.
    pub force: bool,
    pub project_id: Option<String>,
    pub user_id: Option<String>,
    pub server_group_id: Option<String>,
    pub external_network_id: Option<String>,
    /// The names of the roles that its user was granted.
    pub roles: Vec<String>,
    /// Oldest first.
    pub credentials: Vec<Credential>,
    /// The name of a credential that may exist in the cloud, and that nobody was given.
    pub pending_credential: Option<String>,
    /// Why the last attempt to create or delete it failed.
    pub failure: Option<String>,
    /// What the last audit found gone from the cloud.
    pub missing: Vec<Part>,
    /// The store's token for detecting a concurrent write.
    #[serde(skip)]
    pub version: String,
}

/// Where an identity was made. Anywhere else, finding nothing of it proves nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Realm {
    /// The Keystone domain.
    pub domain: String,
    /// The region in Keystone's catalog, whose services hold the project's contents.
    pub region: Option<String>,
}

impl std::fmt::Display for Realm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the domain {}", self.domain)?;
        self.region.iter().try_for_each(|region| write!(f, ", region {region}"))
    }
}

/// Where an identity is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// No credential has been handed out yet.
    #[default]
    Provisioning,
    /// It is in use.
    Provisioned,
    /// It is being deleted. There is no way back.
    Deprovisioning,
}

/// A caller's label, kept exactly as given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Tag {
    /// The label's name.
    pub name: String,
    /// The label's value.
    pub value: String,
}

/// Ties retries to the request that they repeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Idempotency {
    /// A hash of the caller and its key.
    pub key: String,
    /// A hash of the region and the request body.
    pub request: String,
}

/// An application credential, without its secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Credential {
    /// Its ID in Keystone.
    pub id: String,
    /// When it was issued.
    pub created: Timestamp,
    /// When it stops working.
    pub expires: Option<Timestamp>,
}

/// A part of an identity that Keystone holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[serde(rename_all = "lowercase")]
#[derive(strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Part {
    /// The project.
    Project,
    /// The user.
    User,
}

/// Work that falls due without anyone asking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Chore {
    /// Undo a creation that nobody retried.
    RollBack,
    /// Delete an identity whose time is up.
    Expire,
    /// Carry on with a deletion.
    FinishDeletion,
    /// Remove a credential that an interrupted rotation may have made.
    DropUndelivered,
}

impl Identity {
    /// Lists go from the oldest identity to the newest.
    pub fn order(&self) -> (Timestamp, &str) {
        (self.created, &self.id)
    }

    /// Its owner's name, at the hub if it came through one.
    pub fn owner_name(&self) -> &str {
        let at_hub = |hub| self.owner.strip_prefix("peer:")?.strip_prefix(hub)?.strip_prefix(':');
        self.peer.as_deref().and_then(at_hub).unwrap_or(&self.owner)
    }

    /// What is due at `now`, if anything.
    pub fn chore(&self, now: Timestamp, abandon_after: Duration) -> Option<Chore> {
        let abandoned = self.attempted.is_some_and(|since| later(since, abandon_after) <= now);
        match self.phase {
            Phase::Deprovisioning => Some(Chore::FinishDeletion),
            _ if self.expires.is_some_and(|expires| expires <= now) => Some(Chore::Expire),
            Phase::Provisioning if abandoned && !self.declared => Some(Chore::RollBack),
            Phase::Provisioned if abandoned => Some(Chore::DropUndelivered),
            _ => None,
        }
    }

    /// Whether anything can be inside its project. Roles are recorded before anyone logs in.
    pub fn may_have_contents(&self) -> bool {
        !self.roles.is_empty()
    }

    /// Whether its `Idempotency-Key` still names it at `now`.
    pub fn holds_key_at(&self, now: Timestamp) -> bool {
        self.idempotency.is_some() && now < later(self.created, KEY_LIFETIME)
    }

    /// The credentials that still work at `now`.
    pub fn live_credentials(&self, now: Timestamp) -> impl Iterator<Item = &Credential> {
        self.credentials.iter().filter(move |it| it.expires.is_none_or(|expires| now < expires))
    }
}

/// What marks a project or a user in the cloud as one identity's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    pub installation: String,
    pub region: String,
    pub identity: String,
}

impl Mark {
    /// The name of the project, the user and the server group, within Keystone's 64 characters.
    pub fn name(&self) -> String {
        let installation = &fingerprint([&self.installation])[..8];
        match self.identity.len() {
            ..=47 => format!("regiond-{installation}-{}", self.identity),
            _ => format!("regiond-{installation}-{}", fingerprint([&self.identity])),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(minutes: u64) -> Timestamp {
        later(Timestamp::UNIX_EPOCH, Duration::from_mins(minutes))
    }

    #[test]
    fn chores_fall_due_by_phase_and_time() {
        use Phase::*;
        for (phase, attempted, expires, due) in [
            (Provisioning, Some(51), None, None),
            (Provisioning, Some(50), None, Some(Chore::RollBack)),
            (Provisioned, None, Some(61), None),
            (Provisioned, None, Some(60), Some(Chore::Expire)),
            (Provisioned, Some(50), None, Some(Chore::DropUndelivered)),
            (Deprovisioning, None, Some(0), Some(Chore::FinishDeletion)),
        ] {
            let (attempted, expires) = (attempted.map(at), expires.map(at));
            let identity = Identity { phase, attempted, expires, ..Identity::default() };
            assert_eq!(identity.chore(at(60), Duration::from_mins(10)), due, "{identity:?}");
        }
    }

    #[test]
    fn a_key_lasts_a_day() {
        let idempotency = Some(Idempotency { key: "k".into(), request: "r".into() });
        let identity = Identity { idempotency, created: at(0), ..Identity::default() };
        assert!(identity.holds_key_at(at(24 * 60 - 1)));
        assert!(!identity.holds_key_at(at(24 * 60)));
    }

    /// Stored identities are found again by this name, so it can never change.
    #[test]
    fn cloud_names_are_stable_and_fit_keystone() {
        let name = |identity: &str| {
            Mark { installation: "i".into(), region: "r".into(), identity: identity.into() }.name()
        };
        assert_eq!(name("prod"), "regiond-7a7b1cad-prod");
        assert_eq!(name(&"a".repeat(47)).len(), 64);
        assert_eq!(name(&"a".repeat(63)).len(), 49);
    }
}
