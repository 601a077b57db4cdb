//! What a declared identity needs next, to keep one working credential in its Secret.

use std::time::Duration;

use jiff::Timestamp;

use super::identity::{Credential, Identity, Phase};
use super::units::later;

/// Each rotation ends the cluster's tokens.
pub const SHORTEST_INTERVAL: Duration = Duration::from_hours(1);

/// How often a credential is replaced, and for how long one that was replaced still works.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rotation {
    pub interval: Option<Duration>,
    pub grace: Duration,
}

/// The next step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Make the identity, or finish making it.
    Create,
    /// Issue and deliver a credential.
    Rotate,
    /// Start the grace period of every credential but this one, which the Secret holds.
    Retire(String),
    /// Revoke these credentials, whose grace period is over.
    Revoke(Vec<String>),
}

/// `delivered` is the ID of the credential that the Secret holds.
pub fn next(
    record: Option<&Identity>,
    delivered: Option<&str>,
    rotation: Rotation,
    now: Timestamp,
) -> Option<Step> {
    let record = match record {
        Some(record) if record.is_leaving(now) => return None,
        Some(record) if record.phase == Phase::Provisioned => record,
        _ => return Some(Step::Create),
    };
    let is_revoking = record.revocation.is_some() || record.is_revocation_requested();
    let rotate = (!record.is_to_be_suspended() && !is_revoking).then_some(Step::Rotate);
    let is_delivered = |credential: &&Credential| Some(credential.id.as_str()) == delivered;
    // Until the Secret has a successor, a copy of any earlier credential may be all that works.
    let Some(current) = record.credentials.iter().find(is_delivered) else { return rotate };
    if record.credentials.iter().any(|it| it.replaced.is_some() == is_delivered(&it)) {
        return Some(Step::Retire(current.id.clone()));
    }
    let spent = spent(record, rotation, now);
    if !spent.is_empty() {
        return Some(Step::Revoke(spent));
    }
    rotate.filter(|_| rotation.interval.is_some_and(|it| later(current.created, it) <= now))
}

/// Takes the place of [`Step::Retire`] while a cluster lacks `current`. Only the grace periods that
/// began earlier end, and no more credentials are issued on schedule.
pub fn while_undelivered(
    record: &Identity,
    current: &str,
    rotation: Rotation,
    now: Timestamp,
) -> Option<Step> {
    let mut spent = spent(record, rotation, now);
    spent.retain(|id| id != current);
    (!spent.is_empty()).then_some(Step::Revoke(spent))
}

/// Whether `current` is older than a grace period, so that its forerunner should be gone by now.
pub fn is_overdue(record: &Identity, current: &str, rotation: Rotation, now: Timestamp) -> bool {
    record.credentials.iter().any(|it| it.id == current && later(it.created, rotation.grace) <= now)
}

/// The next time after `now` at which the passing of time alone may make a step due.
pub fn next_deadline(record: &Identity, rotation: Rotation, now: Timestamp) -> Option<Timestamp> {
    let deadline = |credential: &Credential| match credential.replaced {
        Some(replaced) => Some(later(replaced, rotation.grace)),
        None => rotation.interval.map(|interval| later(credential.created, interval)),
    };
    record.credentials.iter().filter_map(deadline).filter(|deadline| now < *deadline).min()
}

/// The IDs of the credentials whose grace period is over.
pub fn spent(record: &Identity, rotation: Rotation, now: Timestamp) -> Vec<String> {
    let is_spent =
        |it: &&Credential| it.replaced.is_some_and(|it| later(it, rotation.grace) <= now);
    record.credentials.iter().filter(is_spent).map(|it| it.id.clone()).collect()
}

/// Carries out [`Step::Retire`]. A Secret that was restored makes its credential current again.
pub fn retire(record: &mut Identity, delivered: &str, now: Timestamp) {
    for credential in &mut record.credentials {
        credential.replaced =
            (credential.id != delivered).then(|| credential.replaced.unwrap_or(now));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GRACE: Duration = Duration::from_hours(2);
    const ON_DEMAND: Rotation = Rotation { interval: None, grace: GRACE };

    fn at(hour: u64) -> Timestamp {
        later(Timestamp::UNIX_EPOCH, Duration::from_hours(hour))
    }

    fn with(ids: &[&str]) -> Identity {
        let credential = |&id: &&str| Credential {
            id: id.into(),
            created: at(0),
            expires: None,
            replaced: None,
        };
        let credentials = ids.iter().map(credential).collect();
        Identity { phase: Phase::Provisioned, credentials, ..Identity::default() }
    }

    #[test]
    fn each_replaced_credential_goes_when_its_own_grace_period_ends() {
        let mut record = with(&["a", "b"]);
        let step = |record: &_, delivered, hour| next(Some(record), delivered, ON_DEMAND, at(hour));
        assert_eq!(step(&record, Some("b"), 100), Some(Step::Retire("b".into())));
        retire(&mut record, "b", at(100));
        record.credentials.extend(with(&["c"]).credentials);
        retire(&mut record, "c", at(101));
        assert_eq!(step(&record, Some("c"), 101), None);
        assert_eq!(step(&record, Some("c"), 102), Some(Step::Revoke(vec!["a".into()])));
        assert_eq!(step(&record, Some("a"), 102), Some(Step::Retire("a".into())));
        assert_eq!(step(&record, None, 999), Some(Step::Rotate));
    }

    #[test]
    fn while_a_cluster_lacks_the_new_credential_only_earlier_grace_periods_end() {
        let mut record = with(&["a", "b"]);
        retire(&mut record, "b", at(0));
        record.credentials.extend(with(&["c"]).credentials);
        let step = |current, hour| while_undelivered(&record, current, ON_DEMAND, at(hour));
        assert_eq!([step("c", 1), step("a", 999)], [None, None]);
        assert_eq!(step("c", 999), Some(Step::Revoke(vec!["a".into()])));
    }

    #[test]
    fn a_credential_is_issued_on_schedule_unless_the_identity_is_suspended_or_expired() {
        let daily = Rotation { interval: Some(Duration::from_hours(24)), grace: GRACE };
        let step = |record: &_, delivered, hour| next(Some(record), delivered, daily, at(hour));
        let mut record = with(&["a"]);
        assert_eq!(next(None, None, daily, at(0)), Some(Step::Create));
        assert_eq!(step(&record, Some("a"), 23), None);
        assert_eq!(step(&record, Some("a"), 24), Some(Step::Rotate));
        assert_eq!(step(&record, Some("revoked"), 1), Some(Step::Rotate));
        assert_eq!(step(&Identity { expires: Some(at(25)), ..record.clone() }, None, 25), None);
        record.requested.suspend = true;
        assert_eq!([step(&record, None, 1), step(&record, Some("a"), 24)], [None, None]);
    }
}
