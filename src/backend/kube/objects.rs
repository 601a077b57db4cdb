//! Between an Identity resource and the record in it.

use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::Value;

use super::object::Content;
use crate::domain::identity::{Identity as Record, Phase};
use crate::domain::text::{excerpt, fingerprint};
use crate::domain::units::parse_duration;
use crate::manifest::identity::{Identity, IdentitySpec, OpenStackParts};
use crate::manifest::{available, unavailable};
use crate::ports::{StoreError, Unreadable};
use crate::wire::ProvisioningStatus;
use crate::wire::identity::describe;

/// Holds an Identity until the cloud is clean.
pub const FINALIZER: &str = "region.unikorn-cloud.org/cloud";
pub const REGION_LABEL: &str = "region.unikorn-cloud.org/region";
/// Holds a hash, since an organization's name can be any text.
pub const ORGANIZATION_LABEL: &str = "region.unikorn-cloud.org/organization-hash";

/// What the reflector keeps of an Identity.
pub struct IdentityView {
    pub object: Result<Identity, Malformed>,
    pub record: Option<Arc<Record>>,
}

impl Content for IdentityView {
    type Kind = Identity;

    fn read(object: Value) -> Self {
        let report = |malformed: &Malformed| {
            tracing::warn!(error = malformed.cause, "object cannot be read")
        };
        let object = parse(&object).inspect_err(report);
        Self { record: object.as_ref().ok().and_then(record).map(Arc::new), object }
    }
}

/// An object that does not fit the type.
pub struct Malformed {
    pub cause: String,
    /// Set if it has a record, and so may have a project.
    pub record: Option<Unreadable>,
}

impl From<Malformed> for StoreError {
    fn from(malformed: Malformed) -> Self {
        Self::Unavailable(malformed.cause)
    }
}

pub fn parse(object: &Value) -> Result<Identity, Malformed> {
    serde_path_to_error::deserialize(object).map_err(|error| {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (name, record) = (text(&object["metadata"]["name"]), &object["status"]["record"]);
        let cause = format!(
            "the Identity {name} cannot be read ({}); correct or restore it",
            excerpt(&error.to_string())
        );
        let record = (!record.is_null()).then(|| Unreadable {
            region: text(&object["spec"]["region"]),
            may_be_a_hubs: !record.is_object() || !record["peer"].is_null(),
            cause: cause.clone(),
        });
        Malformed { cause, record }
    })
}

/// A resource for a record that the API made.
pub fn new(record: &Record) -> Identity {
    let spec = IdentitySpec { region: record.region.clone(), ..IdentitySpec::default() };
    let mut object = Identity::new(&record.id, spec);
    set_record(&mut object, Some(record));
    object
}

/// The record, with what the resource's own deletion implies.
pub fn record(object: &Identity) -> Option<Record> {
    let status = object.status.as_ref()?;
    // A manifest copied under a new name carries the record of the original.
    let mut record = status.record.clone().filter(|record| record.id == object.name_any())?;
    record.version = format!("{}/{}", object.uid().unwrap_or_default(), status.revision);
    // `spec.purge` counts as it stands now, so it can be taken back until the data has gone.
    if record.declared {
        record.purge_on_expiry = object.spec.purge;
        record.requested.ttl = object.spec.ttl.as_deref().map(parse_duration).transpose().ok();
    }
    record.requested.is_claimed = object.spec.claim_ref.as_ref().is_some_and(|it| it.uid.is_some());
    record.requested.suspend = object.spec.suspend;
    record.requested.credential_generation = object.spec.credential_generation;
    if object.metadata.deletion_timestamp.is_some() {
        record.purge_declared = object.spec.purge;
        record.phase = Phase::Deprovisioning;
        record.force |= object.spec.force_deletion;
    }
    Some(record)
}

/// A resource has the finalizer exactly while it has a record.
pub fn set_record(object: &mut Identity, record: Option<&Record>) {
    let status = object.status.get_or_insert_default();
    status.record = record.cloned();
    status.revision = status.revision.wrapping_add(1);
    let is_held = object.finalizers().iter().any(|name| name == FINALIZER);
    match record {
        None => {
            object.finalizers_mut().retain(|name| name != FINALIZER);
            object.spec.openstack = None;
        }
        Some(record) => {
            if !is_held && object.metadata.deletion_timestamp.is_none() {
                object.finalizers_mut().push(FINALIZER.to_owned());
            }
            object.labels_mut().insert(REGION_LABEL.to_owned(), record.region.clone());
            match &record.organization {
                Some(name) => {
                    object.labels_mut().insert(ORGANIZATION_LABEL.to_owned(), fingerprint([name]))
                }
                None => object.labels_mut().remove(ORGANIZATION_LABEL),
            };
            if !record.declared {
                object.spec.tags = Some(record.tags.clone()).filter(|tags| !tags.is_empty());
            }
            let (user_id, project_id) = (record.user_id.clone(), record.project_id.clone());
            object.spec.openstack =
                project_id.is_some().then_some(OpenStackParts { user_id, project_id });
        }
    }
    set_condition(object);
}

/// Takes a claim's new spec. A Secret for another claim, or of another name, is yet to be written.
pub fn respecify(object: &mut Identity, spec: IdentitySpec) {
    let is_elsewhere =
        (&spec.claim_ref, &spec.secret_name) != (&object.spec.claim_ref, &object.spec.secret_name);
    object.spec = spec;
    if let (Some(status), true) = (&mut object.status, is_elsewhere) {
        (status.delivered, status.problem) = (false, None);
    }
    set_condition(object);
}

/// The UID of the object that owns its Secret.
pub fn secret_owner(object: &Identity) -> Option<String> {
    object.spec.claim_ref.as_ref().map_or(object.uid(), |claim| claim.uid.clone())
}

pub fn problem(object: &Identity) -> Option<&String> {
    object.status.as_ref()?.problem.as_ref()
}

pub fn is_delivered(object: &Identity) -> bool {
    object.status.as_ref().is_some_and(|status| status.delivered)
}

/// Records how the last step for a declared identity went.
pub fn set_outcome(object: &mut Identity, problem: Option<String>) {
    let status = object.status.get_or_insert_default();
    status.delivered |= problem.is_none();
    status.problem = problem;
    set_condition(object);
}

fn set_condition(object: &mut Identity) {
    let (state, message) = match (record(object), problem(object)) {
        (Some(record), _) if record.is_leaving(Timestamp::now()) => describe(&record, true),
        (_, Some(problem)) => (ProvisioningStatus::Error, Some(problem.clone())),
        (Some(record), None) if !record.declared || is_delivered(object) => describe(&record, true),
        (_, None) => (ProvisioningStatus::Provisioning, None),
    };
    let in_spec = |text: String| {
        text.replace("pass ?force=true", "set spec.forceDeletion")
            .replace("pass ?purge=true", "set spec.purge")
    };
    let is_suspended = record(object).is_some_and(|record| record.is_suspended());
    let is_released = object.spec.claim_ref.as_ref().is_some_and(|claim| claim.uid.is_none());
    let status = object.status.get_or_insert_default();
    status.conditions = vec![match state {
        ProvisioningStatus::Provisioned if is_suspended => {
            unavailable("Suspended", message, &status.conditions)
        }
        ProvisioningStatus::Error | ProvisioningStatus::Provisioning if is_released => {
            unavailable("Released", message, &status.conditions)
        }
        _ => available((state, message.map(in_spec)), None, &status.conditions),
    }];
}
