//! Whom a plan or a hold is for, and whether the caller may ask on their behalf.

use std::sync::Arc;

use crate::catalog::Region;
use crate::domain::access::{Caller, Role};
use crate::domain::gpu_quota::GpuCounts;
use crate::domain::identity::claim_id;
use crate::domain::placement::{ClaimName, IdentityName, Request};
use crate::domain::text::excerpt;
use crate::identity::{self, Actor};
use crate::regions::{Error, Regions};
use crate::wire::ProvisioningStatus;

/// An identity, a claim, or else just the caller.
#[derive(Clone, Default)]
pub struct Subject {
    pub organization: Option<String>,
    /// The user name of the hub that it belongs to.
    pub peer: Option<String>,
    pub identity: Option<String>,
    pub claim: Option<ClaimName>,
    /// Set if the identity exists.
    pub region: Option<String>,
    pub gpus_in_use: GpuCounts,
}

impl Subject {
    /// Why a claim could not be bound in a region.
    pub fn objection(&self, region: &Region) -> Option<&'static str> {
        let is_open = self.organization.as_ref().is_none_or(|it| region.meta.audience.includes(it));
        match self.claim {
            Some(_) if region.peer().is_some() => Some("a site's region takes no claims"),
            Some(_) if !is_open => Some("the namespace's organization may not use it"),
            _ => None,
        }
    }
}

impl Regions {
    pub(super) async fn subject(
        self: &Arc<Self>,
        actor: &Actor,
        request: &Request,
    ) -> Result<Subject, Error> {
        let (caller, asked) = (&actor.caller, request.organization.as_deref());
        caller.require(Role::Provisioner)?;
        let subject = match (&request.identity, &request.claim) {
            (Some(identity), _) => self.subject_of_identity(actor, identity).await?,
            (_, Some(claim)) => self.subject_of_claim(caller, claim).await?,
            (None, None) => {
                let organization = self.identities.directory().choose(caller, asked);
                let organization = organization.map_err(identity::Error::from)?;
                Subject {
                    organization,
                    peer: caller.hub().map(str::to_owned),
                    ..Subject::default()
                }
            }
        };
        if asked.is_some() && asked != subject.organization.as_deref() {
            let fix =
                "the identity or the claim is not that organization's; leave organization out";
            return Err(Error::InvalidRequest(fix.to_owned()));
        }
        Ok(subject)
    }

    async fn subject_of_identity(
        self: &Arc<Self>,
        actor: &Actor,
        IdentityName { region, id }: &IdentityName,
    ) -> Result<Subject, Error> {
        let identity = self.identities(actor.clone(), region).get(id).await?;
        if identity.metadata.provisioning_status == Some(ProvisioningStatus::Deprovisioning) {
            return Err(identity::Error::BeingDeleted.into());
        }
        Ok(Subject {
            organization: identity.spec.organization,
            peer: identity.spec.peer,
            identity: Some(id.clone()),
            claim: None,
            region: Some(region.clone()),
            gpus_in_use: identity.status.gpus.map(|gpus| gpus.in_use).unwrap_or_default(),
        })
    }

    /// Another organization's namespace is answered exactly like one that belongs to none.
    async fn subject_of_claim(&self, caller: &Caller, claim: &ClaimName) -> Result<Subject, Error> {
        let directory = self.identities.directory();
        let organization = directory.organization_of(&claim.namespace);
        let organization = organization.map_err(identity::Error::from)?;
        let is_member = organization.is_some_and(|name| caller.provisions_for.contains(name));
        if caller.via.is_some() || !(is_member || caller.holds(Role::Admin)) {
            return Err(Error::ForeignNamespace(excerpt(&claim.namespace)));
        }
        let id = claim_id(&claim.namespace, &claim.name);
        let record = self.identities.find(&id).await?;
        if record.as_ref().is_some_and(|it| it.organization.as_deref() != organization) {
            let fix =
                "the claim's name is taken by an identity of another organization; use another";
            return Err(Error::InvalidRequest(fix.to_owned()));
        }
        let (region, gpus_in_use) = record.map(|it| (it.region, it.gpus.in_use)).unzip();
        Ok(Subject {
            organization: organization.map(str::to_owned),
            peer: None,
            identity: Some(id),
            claim: Some(claim.clone()),
            region,
            gpus_in_use: gpus_in_use.unwrap_or_default(),
        })
    }
}
