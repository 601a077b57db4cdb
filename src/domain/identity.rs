//! The record of an identity, which is also its stored form. It holds no secret.
//!
//! Released stores must stay readable: add fields with a default, and never rename one.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::deletion::{Consent, Item};
use super::gpu_quota::IdentityGpus;
use super::quota::{IdentityQuotas, QuotaChange, Quotas};
use super::suspension::{Requested, Revocation, Suspension};
use super::text::fingerprint;
use super::units::later;

/// How long an `Idempotency-Key` names the identity that it created.
pub const KEY_LIFETIME: Duration = Duration::from_hours(24);
/// How many credentials an identity can have at once.
pub const MAX_CREDENTIALS: usize = 20;
/// How long before an identity expires its owner is warned, longest first.
const EXPIRY_NOTICES: [Duration; 2] = [Duration::from_hours(24), Duration::from_hours(1)];
/// The cloud's name within every issued clouds.yaml.
pub const CLOUD_NAME: &str = "cloud";
/// Starts the ID of every claim's identity.
pub const CLAIM_PREFIX: &str = "claim-";

/// The ID of the identity that an IdentityClaim is bound to, or will be.
pub fn claim_id(namespace: &str, name: &str) -> String {
    format!("{CLAIM_PREFIX}{}", fingerprint([namespace, name]))
}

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
    /// Whose it is, in place of its owner. With `peer`, this is one of the hub's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub organization: Option<String>,
    /// When that was last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assigned: Option<Timestamp>,
    pub created: Timestamp,
    /// When it deletes itself.
    pub expires: Option<Timestamp>,
    /// When its `ttl` was last changed, and so began again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl_changed: Option<Timestamp>,
    /// Whether the cloud has yet to be told of that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ttl_unpublished: bool,
    /// Whether its expiry may destroy data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub purge_on_expiry: bool,
    pub tags: Vec<Tag>,
    pub quotas: Quotas,
    #[serde(default, skip_serializing_if = "IdentityGpus::is_empty")]
    pub gpus: IdentityGpus,
    /// Whether the cloud may have other quotas, from a change that did not finish.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pending_quotas: bool,
    pub idempotency: Option<Idempotency>,
    /// Whether a manifest asks for it, so that its creation is retried rather than rolled back.
    #[serde(default)]
    pub declared: bool,
    /// Whether someone else made its project.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
    /// Whether that project is still theirs, as the creation has not finished.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopting: bool,
    /// Whether only its record is left to remove. All that it has stays, its Secret included.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub released: bool,
    pub realm: Realm,
    pub phase: Phase,
    /// When a creation or rotation that has not finished was last tried.
    pub attempted: Option<Timestamp>,
    /// Whether its deletion was forced, which ends its access and may destroy servers.
    pub force: bool,
    /// Whether its deletion may destroy data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub purge: bool,
    /// The same, for as long as its manifest is being deleted and says so.
    #[serde(skip)]
    pub purge_declared: bool,
    /// What an admin has agreed that its deletion leaves behind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub abandoned: Vec<Item>,
    pub project_id: Option<String>,
    pub user_id: Option<String>,
    pub server_group_id: Option<String>,
    pub external_network_id: Option<String>,
    /// The names of the roles that its user was granted.
    pub roles: Vec<String>,
    /// Oldest first.
    pub credentials: Vec<Credential>,
    /// The name of a credential that may exist in the cloud without being recorded here.
    pub pending_credential: Option<String>,
    /// Set from its suspension until it is resumed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspension: Option<Suspension>,
    /// A revocation that has not finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revocation: Option<Revocation>,
    /// The manifest's `credentialGeneration` for which every credential was last revoked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credential_generation: Option<i64>,
    #[serde(skip)]
    pub requested: Requested,
    /// Why the last attempt to create it, delete it or change its access failed.
    pub failure: Option<String>,
    /// What was last found gone from the cloud.
    pub missing: Vec<Part>,
    /// What was last found disabled there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disabled: Vec<Part>,
    /// The quotas that the last drift check found changed there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_quotas: Vec<QuotaChange>,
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
    /// Since when its Secret has held another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced: Option<Timestamp>,
}

/// A part of an identity that Keystone holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[serde(rename_all = "lowercase")]
#[derive(PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Part {
    /// The project.
    Project,
    /// The user.
    User,
}

/// Work that falls due without anyone asking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Cleanup {
    /// Undo a creation that nobody retried.
    RollBack,
    /// Delete an identity whose time is up.
    Expire,
    /// Carry on with a deletion.
    FinishDeletion,
    /// Record a credential that an interrupted rotation may have made.
    Recover,
    /// Undo a change of quotas that did not finish.
    RestoreQuotas,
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
    pub fn cleanup(&self, now: Timestamp, abandon_after: Duration) -> Option<Cleanup> {
        let abandoned = self.attempted.is_some_and(|since| later(since, abandon_after) <= now);
        match self.phase {
            _ if self.has_expired(now) && !self.force => Some(Cleanup::Expire),
            Phase::Deprovisioning => Some(Cleanup::FinishDeletion),
            Phase::Provisioning if abandoned && !self.declared => Some(Cleanup::RollBack),
            Phase::Provisioned if abandoned => Some(Cleanup::Recover),
            Phase::Provisioned if self.pending_quotas => Some(Cleanup::RestoreQuotas),
            _ => None,
        }
    }

    /// Whether its `ttl` has passed at `now`.
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|expires| expires <= now) && self.requested_ttl().is_none()
    }

    /// Whether it is being deleted at `now`, or is about to be.
    pub fn is_leaving(&self, now: Timestamp) -> bool {
        self.phase == Phase::Deprovisioning || self.has_expired(now)
    }

    /// When it expires, unless its access has already ended.
    pub fn coming_expiry(&self, now: Timestamp) -> Option<Timestamp> {
        self.expires.filter(|_| !self.consent(now).force)
    }

    /// The shortest period of notice that has begun at `now`.
    pub fn expiry_notice(&self, now: Timestamp) -> Option<Duration> {
        let expires = self.coming_expiry(now)?;
        EXPIRY_NOTICES.into_iter().rfind(|notice| expires <= later(now, *notice))
    }

    /// When the next period of notice begins, after `now`.
    pub fn next_expiry_notice(&self, now: Timestamp) -> Option<Timestamp> {
        let expires = self.coming_expiry(now)?;
        let starts =
            EXPIRY_NOTICES.into_iter().filter_map(|notice| expires.checked_sub(notice).ok());
        starts.filter(|start| now < *start).min()
    }

    /// What its deletion is already allowed to do at `now`.
    pub fn consent(&self, now: Timestamp) -> Consent {
        let has_expired = self.has_expired(now);
        Consent {
            force: self.force || has_expired,
            purge: self.purge || self.purge_declared || (has_expired && self.purge_on_expiry),
            abandon: false,
        }
    }

    /// Its quotas, once they have been read back. The server group is made only after that.
    pub fn confirmed_quotas(&self) -> IdentityQuotas {
        let set = self
            .server_group_id
            .as_ref()
            .map(|_| IdentityQuotas::new(self.quotas, self.gpus.quota.clone()));
        set.unwrap_or_default()
    }

    /// Whether its `Idempotency-Key` still names it at `now`.
    pub fn holds_key_at(&self, now: Timestamp) -> bool {
        self.idempotency.is_some() && now < later(self.created, KEY_LIFETIME)
    }

    /// When the last of its credentials stops working, if they all do.
    pub fn last_credential_expiry(&self) -> Option<Timestamp> {
        let all: Option<Vec<_>> =
            self.credentials.iter().map(|credential| credential.expires).collect();
        all?.into_iter().max()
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
    pub fn is_of_the_same_region(&self, other: &Self) -> bool {
        (&self.installation, &self.region) == (&other.installation, &other.region)
    }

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
    fn cleanups_fall_due_by_phase_and_time() {
        use Phase::*;
        for (phase, attempted, expires, due) in [
            (Provisioning, Some(51), None, None),
            (Provisioning, Some(50), None, Some(Cleanup::RollBack)),
            (Provisioned, None, Some(61), None),
            (Provisioned, None, Some(60), Some(Cleanup::Expire)),
            (Provisioned, Some(50), None, Some(Cleanup::Recover)),
            (Deprovisioning, None, Some(61), Some(Cleanup::FinishDeletion)),
            (Deprovisioning, None, Some(0), Some(Cleanup::Expire)),
        ] {
            let (attempted, expires) = (attempted.map(at), expires.map(at));
            let identity = Identity { phase, attempted, expires, ..Identity::default() };
            assert_eq!(identity.cleanup(at(60), Duration::from_mins(10)), due, "{identity:?}");
        }
    }

    #[test]
    fn expiry_forces_and_purges_only_if_that_was_asked_for() {
        for purge_on_expiry in [false, true] {
            let identity =
                Identity { expires: Some(at(60)), purge_on_expiry, ..Identity::default() };
            assert_eq!(identity.consent(at(59)), Consent::default());
            let expected = Consent { force: true, purge: purge_on_expiry, abandon: false };
            assert_eq!(identity.consent(at(60)), expected);
        }
    }

    #[test]
    fn notice_is_given_a_day_and_an_hour_before_expiry() {
        let identity = Identity { expires: Some(at(3000)), ..Identity::default() };
        let hours =
            |left: u64| identity.expiry_notice(at(3000 - left)).map(|it| it.as_secs() / 3600);
        assert_eq!([1441, 1440, 61, 60, 0].map(hours), [None, Some(24), Some(24), Some(1), None]);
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
