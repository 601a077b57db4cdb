//! A hub's own limits, on the identities that it has made at a site.
//!
//! The site keeps the records, and knows nothing of the limits. So the hub settles each request
//! first, and keeps the organization's turn until the site has answered.

use reqwest::Method;

use super::Relay;
use crate::domain::gpu_quota::GpuQuota;
use crate::domain::limits::{Allotment, Limits};
use crate::identity::{self, Lane, hash_key, stated_gpus};
use crate::regions::{Error, site_call};
use crate::wire::identity::{Identity, IdentityPatch, IdentityRequest, QuotaRequest};

/// What a call would add to an organization.
#[derive(Default)]
pub struct Addition {
    pub organization: Option<String>,
    pub limits: Limits,
    pub wanted: Allotment,
}

impl Relay {
    /// Fills in the request's organization and its GPU quota.
    pub(super) fn settle_creation(
        &self,
        request: &mut IdentityRequest,
        key: Option<&str>,
    ) -> Result<Addition, identity::Error> {
        let (identities, caller) = (&self.regions.identities, &self.actor.caller);
        if request.adopt.is_some() {
            return Err(identity::Error::ADOPTION_FORBIDDEN);
        }
        let organization =
            identities.directory().choose(caller, request.organization.as_deref())?;
        let limits = identities.limits_of(organization.as_deref(), None)?;
        // The site comes to the same choice by itself. One that could not would refuse the field.
        if limits != Limits::default() {
            request.organization.clone_from(&organization);
        }
        let hub = self.peer.pinning.site.as_ref().map(|site| site.user.as_str());
        let wanted = Allotment {
            region: self.hub_id(),
            gpus: settle(&limits, &mut request.quotas)?,
            key: key.map(|key| hash_key(&caller.name, key, hub)),
            ..Allotment::default()
        };
        Ok(Addition { organization, limits, wanted })
    }

    /// The same for a change. It asks the site what the identity has now.
    pub(super) async fn settle_change(
        &self,
        id: &str,
        patch: &mut IdentityPatch,
    ) -> Result<Addition, Error> {
        let asks_for_gpus = patch.quotas.as_ref().is_some_and(|it| it.gpus.is_some());
        if !asks_for_gpus && patch.organization.is_none() {
            return Ok(Addition::default());
        }
        let identities = &self.regions.identities;
        let _ticket = identities
            .admission
            .enter(Lane::Change, &self.actor.caller, &self.hub_id())
            .map_err(identity::Error::from)?;
        let reply = site_call::send(&self.peer, self.call(Method::GET, &[id])?).await?;
        let Identity { metadata, spec, status } = self.adopt(reply.parse()?)?;
        let organization = patch.organization.clone().unwrap_or(spec.organization.clone());
        if organization != spec.organization {
            identities.check_assignment(&self.actor.caller, organization.as_deref())?;
        }
        let limits = identities.limits_of(organization.as_deref(), None)?;
        let gpus = match asks_for_gpus {
            true => settle(&limits, &mut patch.quotas),
            false => stated_gpus(&limits, spec.quotas.gpus),
        };
        let wanted = Allotment {
            id: metadata.id,
            name: metadata.name,
            region: self.hub_id(),
            gpus: gpus?,
            gpus_in_use: status.gpus.map(|it| it.in_use).unwrap_or_default(),
            ..Allotment::default()
        };
        Ok(Addition { organization, limits, wanted })
    }
}

fn settle(
    limits: &Limits,
    quotas: &mut Option<QuotaRequest>,
) -> Result<Option<GpuQuota>, identity::Error> {
    let asked = quotas.as_ref().and_then(|it| it.gpus.clone()).map(GpuQuota::normalized);
    let settled = limits.settle(asked).map_err(identity::Error::InvalidRequest)?;
    if settled.is_some() {
        quotas.get_or_insert_default().gpus.clone_from(&settled);
    }
    Ok(settled)
}
