//! What a declared identity needs next, to keep a working credential in its Secret.

use std::time::Duration;

use jiff::Timestamp;

use super::identity::{Identity, Phase};
use super::units::later;

/// How often a credential is replaced, and for how long the old one then still works.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rotation {
    pub interval: Duration,
    pub grace: Duration,
}

/// The next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Upkeep {
    /// Make the identity, or finish making it.
    Create,
    /// Issue and deliver a credential.
    Rotate,
    /// Revoke the credentials before this place in the record.
    Revoke(usize),
}

/// `delivered` is the ID of the credential that the Secret holds.
pub fn next(
    record: Option<&Identity>,
    delivered: Option<&str>,
    rotation: Option<Rotation>,
    now: Timestamp,
) -> Option<Upkeep> {
    let credentials = match record {
        Some(record) if record.is_leaving(now) => return None,
        Some(Identity { phase: Phase::Provisioned, credentials, .. }) => credentials,
        _ => return Some(Upkeep::Create),
    };
    let Some(current) = credentials.iter().position(|it| Some(it.id.as_str()) == delivered) else {
        return Some(Upkeep::Rotate);
    };
    // Without a schedule nothing is revoked: a copy of an old credential may still be in use.
    let Rotation { interval, grace } = rotation?;
    let has_passed = |duration| later(credentials[current].created, duration) <= now;
    if current > 0 && has_passed(grace) {
        return Some(Upkeep::Revoke(current));
    }
    has_passed(interval).then_some(Upkeep::Rotate)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::identity::Credential;

    #[test]
    fn the_old_credential_goes_only_after_the_new_one_has_been_delivered_for_the_grace_period() {
        let at = |hour| later(Timestamp::UNIX_EPOCH, Duration::from_hours(hour));
        let credential =
            |id: &str, hour| Credential { id: id.into(), created: at(hour), expires: None };
        let credentials = vec![credential("old", 0), credential("new", 24)];
        let record = Identity { phase: Phase::Provisioned, credentials, ..Identity::default() };
        let daily =
            Some(Rotation { interval: Duration::from_hours(24), grace: Duration::from_hours(2) });
        for (delivered, rotation, hour, expected) in [
            (Some("old"), daily, 23, None),
            (Some("old"), daily, 30, Some(Upkeep::Rotate)),
            (Some("new"), daily, 25, None),
            (Some("new"), daily, 26, Some(Upkeep::Revoke(1))),
            (Some("new"), None, 999, None),
            (Some("revoked"), None, 25, Some(Upkeep::Rotate)),
            (None, None, 25, Some(Upkeep::Rotate)),
        ] {
            assert_eq!(
                next(Some(&record), delivered, rotation, at(hour)),
                expected,
                "{delivered:?} {hour}"
            );
        }
        assert_eq!(next(None, None, daily, at(0)), Some(Upkeep::Create));
        let expired = Identity { expires: Some(at(25)), ..record };
        assert_eq!(next(Some(&expired), None, daily, at(25)), None);
    }
}
