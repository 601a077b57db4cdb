//! Whether an Identity may need a step, going by the reflectors alone.

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::spec;
use crate::backend::kube::objects;
use crate::backend::kube::secret::{SecretView, address_version};
use crate::catalog::Region;
use crate::domain::rotation;
use crate::manifest::NAME_LABEL;
use crate::manifest::identity::{Identity, IdentitySpec};
use crate::wire::ProvisioningStatus;

#[derive(Debug, PartialEq)]
pub enum Need {
    Step(Circumstances),
    /// Nothing until this time, or until something changes.
    Wait(Option<Timestamp>),
}

/// What a step depends on. When any of it changes, a step that failed is tried again at once.
#[derive(Debug, PartialEq)]
pub struct Circumstances {
    asked: Value,
    region: Option<RegionState>,
    has_secret: bool,
}

/// All of a region that matters to its identities.
#[derive(Debug, PartialEq)]
pub struct RegionState {
    generation: Option<i64>,
    status: ProvisioningStatus,
    address: Option<String>,
}

impl RegionState {
    pub fn of(region: &Region) -> Self {
        Self {
            generation: region.generation(),
            status: region.status().0,
            address: address_version(Some(region)),
        }
    }
}

/// `secret` is the one that the Identity names, whoever owns it.
pub fn of(
    object: &Identity,
    secret: Option<&SecretView>,
    region: Option<RegionState>,
    now: Timestamp,
) -> Need {
    let has_problem = objects::problem(object).is_some();
    if object.metadata.deletion_timestamp.is_some() || (!has_problem && is_from_the_api(object)) {
        return Need::Wait(None);
    }
    let record = objects::record(object);
    let address = region.as_ref().and_then(|region| region.address.clone());
    let own_secret = secret.filter(|secret| secret.controller == objects::secret_owner(object));
    let delivered = own_secret.and_then(|secret| secret.credential(&address));
    if let (Some(record), Ok(rotation), Ok(request)) =
        (&record, spec::rotation(&object.spec.rotation), spec::request(object))
        && !has_problem
        && objects::is_delivered(object)
        && rotation::next(Some(record), delivered, rotation, now).is_none()
        && request.amendment(record).is_none()
    {
        return Need::Wait(rotation::next_deadline(record, rotation, now));
    }
    // regiond itself writes `spec.openstack`.
    let spec = IdentitySpec { openstack: None, ..object.spec.clone() };
    let asked = json!([object.uid(), spec, object.labels().get(NAME_LABEL)]);
    Need::Step(Circumstances { asked, region, has_secret: secret.is_some() })
}

/// Whether the API made it, and nobody has asked for more.
pub fn is_from_the_api(object: &Identity) -> bool {
    object.spec.secret_name.is_none()
        && objects::record(object).is_some_and(|record| !record.declared)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::backend::kube::object::Content;
    use crate::domain::identity::{Credential, Identity as Record, Phase};
    use crate::domain::units::later;

    fn day(number: u64) -> Timestamp {
        later(Timestamp::UNIX_EPOCH, Duration::from_hours(24 * number))
    }

    fn manifest() -> Identity {
        let spec = json!({"region": "r", "secretName": "s", "rotation": {"interval": "30d"}});
        objects::parse(&json!({"metadata": {"name": "a", "uid": "1"}, "spec": spec})).ok().unwrap()
    }

    fn delivered() -> Identity {
        let credential =
            Credential { id: "c".into(), created: day(0), expires: None, replaced: None };
        let record = Record {
            id: "a".into(),
            name: "a".into(),
            declared: true,
            phase: Phase::Provisioned,
            credentials: vec![credential],
            ..Record::default()
        };
        let mut object = manifest();
        objects::set_record(&mut object, Some(&record));
        objects::set_outcome(&mut object, None);
        object
    }

    fn secret(owner: &str) -> SecretView {
        SecretView::read(json!({
            "metadata": {
                "annotations": {"region.unikorn-cloud.org/credential-id": "c"},
                "ownerReferences": [{"controller": true, "uid": owner}],
            },
            "data": {"clouds.yaml": "", "cloud.conf": ""},
        }))
    }

    #[test]
    fn a_delivered_identity_waits_for_its_rotation() {
        let need = |now| of(&delivered(), Some(&secret("1")), None, now);
        assert_eq!(need(day(1)), Need::Wait(Some(day(30))));
        assert!(matches!(need(day(30)), Need::Step(_)));
    }

    #[test]
    fn a_step_is_due_when_the_secret_or_the_manifest_is_not_as_recorded() {
        let moved = RegionState {
            generation: None,
            status: ProvisioningStatus::Provisioned,
            address: Some("new".into()),
        };
        let mut renamed = delivered();
        renamed.labels_mut().insert(NAME_LABEL.to_owned(), "b".to_owned());
        for (case, object, secret, region) in [
            ("new", manifest(), None, None),
            ("Secret deleted", delivered(), None, None),
            ("another's Secret", delivered(), Some(secret("2")), None),
            ("cloud moved", delivered(), Some(secret("1")), Some(moved)),
            ("renamed", renamed, Some(secret("1")), None),
        ] {
            assert!(
                matches!(of(&object, secret.as_ref(), region, day(1)), Need::Step(_)),
                "{case}"
            );
        }
    }

    #[test]
    fn only_an_edit_changes_the_circumstances_and_not_our_own_report() {
        let need = |object: &Identity| of(object, None, None, day(1));
        let mut object = manifest();
        objects::set_outcome(&mut object, Some("the cloud is down".to_owned()));
        assert_eq!(need(&object), need(&manifest()));
        object.spec.ttl = Some("1d".to_owned());
        assert_ne!(need(&object), need(&manifest()));
    }

    #[test]
    fn an_identity_from_the_api_needs_nothing() {
        let object = objects::new(&Record { id: "a".into(), ..Record::default() });
        assert_eq!(of(&object, None, None, day(1)), Need::Wait(None));
    }
}
