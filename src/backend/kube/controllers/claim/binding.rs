//! What a claim needs next.
//!
//! A team writes its claim's spec, status, finalizers and all else. So nothing there picks the
//! Identity or the organization. Both follow from the claim's namespace and name alone.

use kube::ResourceExt;
use serde_json::json;

use crate::backend::kube::object::{Manifest, Object};
use crate::backend::kube::objects;
use crate::domain::region::{Feature, Meta};
use crate::domain::text::{excerpt, fingerprint, is_plain_name};
use crate::manifest::claim::{IdentityClaim, IdentityClaimSpec, ReclaimPolicy};
use crate::manifest::identity::{ClaimRef, Identity, IdentitySpec};
use crate::manifest::{NAME_LABEL, parse};
use crate::wire::identity::describe;

pub const PREFIX: &str = "claim-";
pub const NO_ORGANIZATION: &str = "NoOrganization";

pub type Claim = Object<Manifest<IdentityClaim>>;

/// What is known apart from the claim.
pub struct Facts<'a> {
    /// That of its namespace, or why this cannot be told.
    pub organization: Result<Option<&'a str>, String>,
    /// The one with the claim's [`identity_name`].
    pub identity: Option<&'a Identity>,
    /// The one that it names, and whether that comes from a peer.
    pub region: Option<(&'a Meta, bool)>,
    /// Whether it has our finalizer.
    pub is_held: bool,
}

/// Each step changes something, and so brings on the next.
#[derive(Debug)]
pub enum Step<'a> {
    Nothing,
    /// Add the finalizer, or remove it.
    Hold(bool),
    Create(Box<Identity>),
    Edit(Box<IdentitySpec>),
    Delete(&'a Identity),
    Report(Report),
}

/// The claim's condition.
#[derive(Debug)]
pub struct Report {
    pub reason: String,
    pub message: String,
    pub is_bound: bool,
}

/// It has no UID in it, so a claim that is restored from a backup finds its identity again.
pub fn identity_name(claim: &Claim) -> String {
    name_for(&claim.namespace().unwrap_or_default(), &claim.name_any())
}

pub fn name_for(namespace: &str, name: &str) -> String {
    format!("{PREFIX}{}", fingerprint([namespace, name]))
}

pub fn next<'a>(claim: &Claim, facts: &Facts<'a>) -> Step<'a> {
    let own = ClaimRef {
        namespace: claim.namespace().unwrap_or_default(),
        name: claim.name_any(),
        uid: claim.uid(),
    };
    if claim.metadata.deletion_timestamp.is_some() {
        return unbind(claim, &own, facts);
    }
    match &facts.organization {
        Ok(Some(organization)) => {
            bind(claim, own, organization, facts).unwrap_or_else(|cause| unbound("Errored", cause))
        }
        Ok(None) => unbound(
            NO_ORGANIZATION,
            format!(
                "the namespace {} belongs to no organization; ask an operator to list it in an Organization's spec.namespaces",
                own.namespace
            ),
        ),
        Err(cause) => unbound("Errored", cause.clone()),
    }
}

fn bind<'a>(
    claim: &Claim,
    own: ClaimRef,
    organization: &str,
    facts: &Facts<'a>,
) -> Result<Step<'a>, String> {
    let asked: IdentityClaimSpec = parse(&claim.content.json["spec"])?;
    if !is_plain_name(&asked.secret_name) {
        return Err("spec.secretName must be up to 63 lower-case letters, digits, dashes and dots"
            .to_owned());
    }
    let before = match facts.identity {
        Some(identity) => check_is_ours(&identity.spec, &own, organization, &asked.region)
            .map(|()| identity.spec.clone())?,
        None => {
            check_region(&asked.region, organization, facts.region)?;
            IdentitySpec {
                region: asked.region,
                organization: Some(organization.to_owned()),
                ..IdentitySpec::default()
            }
        }
    };
    // What only an operator can set, such as `suspend`, stays.
    let spec = IdentitySpec {
        secret_name: Some(asked.secret_name),
        tags: asked.tags,
        quotas: asked.quotas,
        rotation: asked.rotation,
        cluster_resource_set: asked.cluster_resource_set,
        claim_ref: Some(own),
        ..before.clone()
    };
    Ok(match facts.identity {
        _ if !facts.is_held => Step::Hold(true),
        None => {
            let mut identity = Identity::new(&identity_name(claim), spec);
            identity.labels_mut().insert(NAME_LABEL.to_owned(), claim.name_any());
            Step::Create(Box::new(identity))
        }
        Some(identity) if identity.metadata.deletion_timestamp.is_some() => leaving(identity),
        Some(_) if json!(spec) != json!(before) => Step::Edit(Box::new(spec)),
        Some(identity) => match identity.status.iter().flat_map(|it| &it.conditions).next() {
            Some(condition) => bound(&condition.reason, condition.message.clone()),
            None => bound("Provisioning", String::new()),
        },
    })
}

/// A namespace can pass to another organization, and a retained identity must not pass with it.
fn check_is_ours(
    spec: &IdentitySpec,
    own: &ClaimRef,
    organization: &str,
    region: &str,
) -> Result<(), String> {
    let is_for_it = spec
        .claim_ref
        .as_ref()
        .is_some_and(|it| (&it.namespace, &it.name) == (&own.namespace, &own.name));
    if !is_for_it || spec.organization.as_deref() != Some(organization) {
        return Err("this name is taken by an identity of another organization; give the claim another name".to_owned());
    }
    match spec.region == region {
        true => Ok(()),
        false => Err(format!(
            "an earlier claim of this name left an identity in the region {}; claim that region, or use another name",
            spec.region
        )),
    }
}

/// A region that is hidden from the organization is answered exactly like one that does not exist.
fn check_region(id: &str, organization: &str, region: Option<(&Meta, bool)>) -> Result<(), String> {
    match region.filter(|(meta, _)| meta.audience.includes(organization)) {
        None => Err(format!(
            "the organization {organization} has no region {:?}; correct spec.region",
            excerpt(id)
        )),
        Some((_, true)) => {
            Err(format!("the region {id} comes from a peer, so it takes no claims; use the API"))
        }
        Some((meta, _)) if !meta.capabilities.has(Feature::Identities) => {
            Err(format!("the region {id} is {}, which has no identities", meta.capabilities.noun))
        }
        Some(_) => Ok(()),
    }
}

/// This needs neither the Secret nor any right in the claim's namespace, which may be going too.
fn unbind<'a>(claim: &Claim, own: &ClaimRef, facts: &Facts<'a>) -> Step<'a> {
    let Some(identity) = facts.identity.filter(|it| it.spec.claim_ref.as_ref() == Some(own)) else {
        return if facts.is_held { Step::Hold(false) } else { Step::Nothing };
    };
    let is_anothers = match &facts.organization {
        Ok(now) => now.is_some_and(|now| Some(now) != identity.spec.organization.as_deref()),
        Err(cause) => return unbound("Deprovisioning", cause.clone()),
    };
    let is_retained =
        is_anothers || claim.content.json["spec"]["reclaimPolicy"] == json!(ReclaimPolicy::Retain);
    if is_retained && objects::record(identity).is_some() {
        let claim_ref = Some(ClaimRef { uid: None, ..own.clone() });
        Step::Edit(Box::new(IdentitySpec { claim_ref, ..identity.spec.clone() }))
    } else if identity.metadata.deletion_timestamp.is_none() {
        Step::Delete(identity)
    } else {
        leaving(identity)
    }
}

fn leaving<'a>(identity: &Identity) -> Step<'a> {
    let obstacle = objects::record(identity).and_then(|record| describe(&record, true).1);
    let message = obstacle.map(|cause| {
        format!("regiond's API says of the identity {}: {cause}", identity.name_any())
    });
    bound("Deprovisioning", message.unwrap_or_default())
}

fn bound<'a>(reason: &str, message: String) -> Step<'a> {
    Step::Report(Report { reason: reason.to_owned(), message, is_bound: true })
}

fn unbound<'a>(reason: &str, message: String) -> Step<'a> {
    Step::Report(Report { reason: reason.to_owned(), message, is_bound: false })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::identity::Identity as Record;

    fn claim(uid: &str, policy: &str, is_deleted: bool) -> Claim {
        let deleted = is_deleted.then_some("2027-01-01T00:00:00Z");
        let metadata =
            json!({"namespace": "team", "name": "a", "uid": uid, "deletionTimestamp": deleted});
        let spec = json!({"region": "r", "secretName": "s", "reclaimPolicy": policy});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
    }

    /// Acme's, bound to the claim with the UID 1.
    fn identity() -> Identity {
        let id = name_for("team", "a");
        let claim_ref = json!({"namespace": "team", "name": "a", "uid": "1"});
        let spec = json!({"region": "r", "secretName": "s", "organization": "acme", "claimRef": claim_ref, "suspend": true});
        let mut object = Identity::new(&id, serde_json::from_value(spec).unwrap());
        objects::set_record(&mut object, Some(&Record { id, declared: true, ..Record::default() }));
        object
    }

    fn step(claim: &Claim, organization: Result<Option<&str>, String>) -> String {
        let identity = identity();
        match next(
            claim,
            &Facts { organization, identity: Some(&identity), region: None, is_held: true },
        ) {
            Step::Edit(spec) => {
                format!("bind to {:?}, suspend {}", spec.claim_ref.unwrap().uid, spec.suspend)
            }
            Step::Delete(_) => "delete".to_owned(),
            Step::Report(Report { reason, is_bound, .. }) => format!("{reason} {is_bound}"),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn a_new_claim_of_the_name_gets_the_identity_only_within_its_organization() {
        let again = claim("2", "Delete", false);
        assert_eq!(step(&again, Ok(Some("acme"))), r#"bind to Some("2"), suspend true"#);
        assert_eq!(step(&again, Ok(Some("other"))), "Errored false");
        assert_eq!(step(&again, Ok(None)), "NoOrganization false");
    }

    #[test]
    fn only_the_bound_claim_of_its_own_organization_deletes_an_identity() {
        let retained = "bind to None, suspend true";
        for (uid, policy, organization, expected) in [
            ("1", "Delete", Ok(Some("acme")), "delete"),
            ("1", "Delete", Ok(None), "delete"),
            ("1", "Retain", Ok(Some("acme")), retained),
            ("1", "Delete", Ok(Some("other")), retained),
            ("1", "Delete", Err("unknown".to_owned()), "Deprovisioning false"),
            ("2", "Delete", Ok(Some("acme")), "Hold(false)"),
        ] {
            assert_eq!(step(&claim(uid, policy, true), organization), expected);
        }
    }

    #[test]
    fn names_that_run_together_stay_apart() {
        assert_ne!(name_for("a-b", "c"), name_for("a", "b-c"));
        assert_ne!(name_for("ab", "c"), name_for("a", "bc"));
    }
}
