//! Stopping an identity's access, and what is still owed to that.
//!
//! Each change is recorded before Keystone hears of it. So one that is cut short is finished unasked,
//! and always towards less access.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::identity::{Identity, Part, Phase};
use super::units::later;

/// The identity's user is to stay disabled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Suspension {
    /// Whether only its manifest asked, so that the manifest can end it.
    pub by_manifest: bool,
    /// Whether someone had disabled the user in the cloud. Resuming does not overrule them.
    pub user_was_disabled: bool,
}

/// Which credentials are to go.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Selection {
    /// Every one that the cloud has, recorded or not.
    pub all: bool,
    pub ids: Vec<String>,
}

impl Selection {
    pub const ALL: Self = Self { all: true, ids: Vec::new() };

    pub fn of(ids: impl IntoIterator<Item = String>) -> Self {
        Self { all: false, ids: ids.into_iter().collect() }
    }

    pub fn has(&self, id: &str) -> bool {
        self.all || self.ids.iter().any(|selected| selected == id)
    }

    pub fn add(&mut self, other: Self) {
        self.all |= other.all;
        self.ids.retain(|id| !other.has(id));
        self.ids.extend(other.ids);
    }
}

/// A revocation for a disabled user, which has to be enabled for it while the project is not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Revocation {
    pub credentials: Selection,
    pub project_was_enabled: bool,
}

/// What an identity's manifest says of its access at this moment. It is not stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Requested {
    pub suspend: bool,
    pub credential_generation: Option<i64>,
    /// `None` where no manifest decides it.
    pub ttl: Option<Option<Duration>>,
    /// Whether a claim is bound to it.
    pub is_claimed: bool,
}

/// A changed `ttl`, as the cloud keeps it. A record from a backup may not know of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TtlChange {
    pub time: Timestamp,
    pub expires: Option<Timestamp>,
}

/// A change of access that falls due without a caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum AccessStep {
    Suspend,
    RevokeAll,
    #[strum(serialize = "revoke")]
    FinishRevocation,
    #[strum(serialize = "update")]
    SetTtl,
    /// Copy a changed `ttl` to the cloud.
    PublishTtl,
    Resume,
    /// Forget why a change failed that is no longer asked for.
    Settle,
}

impl Identity {
    /// What is due at `now`, if anything. Whatever takes access away comes first.
    pub fn access_step(&self, now: Timestamp) -> Option<AccessStep> {
        let is_manifests = self.suspension.is_some_and(|suspension| suspension.by_manifest);
        if self.phase == Phase::Provisioning {
            None
        } else if self.is_to_be_suspended() && !self.is_suspended() {
            Some(AccessStep::Suspend)
        } else if self.is_revocation_requested() {
            Some(AccessStep::RevokeAll)
        } else if self.revocation.is_some() {
            Some(AccessStep::FinishRevocation)
        } else if self.requested_ttl().is_some() {
            Some(AccessStep::SetTtl)
        } else if self.ttl_unpublished && !self.force {
            Some(AccessStep::PublishTtl)
        } else if is_manifests && !self.requested.suspend && !self.consent(now).force {
            Some(AccessStep::Resume)
        } else {
            (self.phase == Phase::Provisioned && self.failure.is_some())
                .then_some(AccessStep::Settle)
        }
    }

    /// Whether the manifest has a `credentialGeneration` that has not been acted on.
    pub fn is_revocation_requested(&self) -> bool {
        self.requested
            .credential_generation
            .is_some_and(|it| Some(it) != self.credential_generation)
    }

    /// Whether a suspension has been asked for, and has not been ended.
    pub fn is_to_be_suspended(&self) -> bool {
        self.suspension.is_some() || self.requested.suspend
    }

    /// Whether that has taken effect.
    pub fn is_suspended(&self) -> bool {
        let has_no_access = self.disabled.contains(&Part::User) || !self.missing.is_empty();
        self.suspension.is_some() && has_no_access
    }

    /// What is disabled in the cloud, other than by regiond.
    pub fn disabled_by_others(&self) -> Vec<Part> {
        let is_ours = |part: &Part| match part {
            Part::User => self.suspension.is_some_and(|it| !it.user_was_disabled),
            Part::Project => self.revocation.as_ref().is_some_and(|it| it.project_was_enabled),
        };
        let is_in_use = self.phase == Phase::Provisioned;
        self.disabled.iter().copied().filter(|part| is_in_use && !is_ours(part)).collect()
    }

    /// The manifest's `ttl`, if it has been edited in time and is not yet in force.
    pub fn requested_ttl(&self) -> Option<Option<Duration>> {
        let start = self.ttl_changed.unwrap_or(self.created);
        let is_new = |ttl: &Option<Duration>| ttl.map(|ttl| later(start, ttl)) != self.expires;
        self.requested.ttl.filter(is_new).filter(|_| !self.force)
    }

    /// A new `ttl` counts from `now`, so that no edit ends an identity on the spot.
    pub fn set_ttl(&mut self, ttl: Option<Duration>, now: Timestamp) {
        self.expires = ttl.map(|ttl| later(now, ttl));
        self.ttl_changed = Some(now);
        self.ttl_unpublished = true;
    }
}

#[cfg(test)]
mod tests {
    use super::AccessStep::*;
    use super::*;

    fn at(hours: u64) -> Timestamp {
        later(Timestamp::UNIX_EPOCH, Duration::from_hours(hours))
    }

    fn in_use() -> Identity {
        Identity { phase: Phase::Provisioned, ..Identity::default() }
    }

    fn suspended(by_manifest: bool) -> Identity {
        let suspension = Some(Suspension { by_manifest, user_was_disabled: false });
        Identity { suspension, disabled: vec![Part::User], ..in_use() }
    }

    #[test]
    fn a_manifest_ends_only_its_own_suspension_and_only_after_its_revocation() {
        let asks = |suspend, credential_generation| Requested {
            is_claimed: false,
            suspend,
            credential_generation,
            ttl: None,
        };
        for (record, requested, due) in [
            (in_use(), asks(true, Some(1)), Some(Suspend)),
            (suspended(true), asks(true, None), None),
            (suspended(true), asks(false, Some(1)), Some(RevokeAll)),
            (suspended(true), asks(false, None), Some(Resume)),
            (suspended(false), asks(false, None), None),
            (Identity { force: true, ..suspended(true) }, asks(false, None), None),
            (Identity { disabled: vec![], ..suspended(false) }, asks(false, None), Some(Suspend)),
        ] {
            let record = Identity { requested, ..record };
            assert_eq!(record.access_step(at(0)), due, "{record:?}");
        }
    }

    #[test]
    fn an_edited_ttl_holds_off_the_old_expiry_and_counts_from_the_edit() {
        let mut record = Identity { expires: Some(at(4)), ..in_use() };
        record.requested.ttl = Some(Some(Duration::from_hours(4)));
        assert_eq!((record.access_step(at(5)), record.has_expired(at(5))), (None, true));

        let shorter = Some(Duration::from_hours(1));
        record.requested.ttl = Some(shorter);
        assert_eq!((record.access_step(at(5)), record.has_expired(at(5))), (Some(SetTtl), false));
        record.set_ttl(shorter, at(5));
        assert_eq!((record.access_step(at(5)), record.expires), (Some(PublishTtl), Some(at(6))));
    }
}
