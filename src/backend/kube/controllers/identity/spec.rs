//! Checks what an Identity's manifest asks for.

use std::time::Duration;

use kube::ResourceExt;

use crate::domain::rotation::{Rotation, SHORTEST_INTERVAL};
use crate::identity::{CreateRequest, Error, parse_ttl};
use crate::manifest::NAME_LABEL;
use crate::manifest::identity::{Identity, RotationSpec};
use crate::wire::identity::IdentityRequest;

/// Time for a person to copy a new `cloud.conf` into its cluster.
const USUAL_GRACE: Duration = Duration::from_hours(24);

pub fn request(object: &Identity) -> Result<CreateRequest, Error> {
    let spec = object.spec.clone();
    let request = IdentityRequest {
        name: Some(object.labels().get(NAME_LABEL).cloned().unwrap_or_else(|| object.name_any())),
        organization: spec.organization,
        adopt: None,
        tags: spec.tags.map(|tags| tags.into_iter().map(Into::into).collect()),
        ttl: spec.ttl,
        purge: spec.purge,
        credential_ttl: None,
        quotas: spec.quotas.map(Into::into),
        tolerations: spec.tolerations,
    };
    CreateRequest::new(request, None)
}

pub fn rotation(spec: &Option<RotationSpec>) -> Result<Rotation, Error> {
    let interval = spec.as_ref().and_then(|spec| spec.interval.as_deref());
    let interval = parse_ttl("spec.rotation.interval", interval)?;
    let grace = spec.as_ref().and_then(|spec| spec.grace_period.as_deref());
    match (interval, parse_ttl("spec.rotation.gracePeriod", grace)?) {
        (Some(interval), _) if interval < SHORTEST_INTERVAL => Err(Error::InvalidRequest(
            "spec.rotation.interval is under an hour; write a month as 30d".to_owned(),
        )),
        (Some(interval), Some(grace)) if grace > interval => Err(Error::InvalidRequest(
            "spec.rotation.gracePeriod is longer than the interval; shorten it".to_owned(),
        )),
        (interval, grace) => {
            let usual = interval.map_or(USUAL_GRACE, |interval| interval / 2);
            Ok(Rotation { interval, grace: grace.unwrap_or(usual) })
        }
    }
}
