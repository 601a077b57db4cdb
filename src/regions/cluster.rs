//! The manifests of a Cluster API cluster, in the best region that can have its claim.

use std::sync::Arc;

use super::{Error, Regions};
use crate::catalog::Region;
use crate::domain::access::{Caller, Role};
use crate::domain::cluster::{Cloud, Design, Request, Team};
use crate::domain::identity::{Identity, claim_id};
use crate::domain::limits::Limits;
use crate::domain::text::excerpt_of;
use crate::identity::{self, Actor};
use crate::support::background::Priority;
use crate::support::yaml;
use crate::wire::cluster::ClusterManifests;

const LONGEST_REFUSAL: usize = 4000;

/// What a caller may know of the team that a cluster is for.
#[derive(Default)]
struct Owner {
    organization: Option<String>,
    limits: Limits,
    /// That of the cluster's claim, if this was applied before.
    identity: Option<Identity>,
}

impl Regions {
    pub async fn cluster_manifests(
        self: &Arc<Self>,
        actor: Actor,
        request: Request,
    ) -> Result<ClusterManifests, Error> {
        let _ticket = self.admit_read(&actor.caller, "")?;
        let request = Arc::new(request.checked().map_err(Error::InvalidRequest)?);
        let owner = Arc::new(self.owner(&actor.caller, &request).await?);
        let regions = self.candidates(&actor.caller, &request, &owner)?;
        let design = {
            let (request, owner, holds) = (request.clone(), owner.clone(), self.holds.clone());
            // The room of the claim's own hold is free for it, but a stranger must not learn of that.
            let is_own = owner.organization.is_some() || actor.caller.holds(Role::Admin);
            let own = is_own.then(|| claim_id(&request.namespace, &request.name));
            let design =
                move || best_design(&request, &holds.leave_out(regions, own.as_deref()), &owner);
            Priority::Normal.compute(design).await?
        };

        let manifests = yaml::write_documents(&design.objects(&request));
        let Design { workers, control_plane, quotas, mut notes, .. } = design;
        if !self.identities.takes_claims() {
            notes.push(
                "this regiond takes no claims, so apply these where one runs in Kubernetes".into(),
            );
        } else if owner.organization.is_none() {
            notes.push(format!(
                "no organization of yours lists the namespace {}, and the claim works only in one \
                 that an Organization lists",
                request.namespace
            ));
        }
        Ok(ClusterManifests {
            manifests: manifests.map_err(|_| identity::Error::Crashed)?,
            workers: workers.allocation,
            control_plane: control_plane.allocation,
            quotas,
            notes,
        })
    }

    /// Another organization's namespace is answered exactly like one that belongs to none.
    async fn owner(&self, caller: &Caller, request: &Request) -> Result<Owner, Error> {
        let directory = self.identities.directory();
        let organization = directory.organization_of(&request.namespace);
        let organization = organization.map_err(identity::Error::from)?;
        let Some(name) = organization.filter(|name| caller.is_member_of(name, None)) else {
            return Ok(Owner::default());
        };
        let identity = self.identities.find(&claim_id(&request.namespace, &request.name)).await?;
        Ok(Owner {
            organization: Some(name.to_owned()),
            limits: self.identities.limits_of(Some(name), None)?,
            identity: identity.filter(|it| it.organization.as_deref() == Some(name)),
        })
    }

    /// A claim cannot move, so one that exists decides the region.
    fn candidates(
        &self,
        caller: &Caller,
        request: &Request,
        owner: &Owner,
    ) -> Result<Vec<Arc<Region>>, Error> {
        match (owner.identity.as_ref().map(|it| &it.region), request.region.as_ref()) {
            (Some(own), Some(asked)) if own != asked => Err(Error::NoCluster(format!(
                "a cluster of this name has its identity in the region {own}; use that region, or \
                 another name"
            ))),
            (Some(id), _) | (None, Some(id)) => Ok(vec![self.get(caller, id)?]),
            (None, None) => Ok(self.all(caller)),
        }
    }
}

/// The first of those that are the most certain to fit.
fn best_design(request: &Request, regions: &[Arc<Region>], owner: &Owner) -> Result<Design, Error> {
    let (mut designs, mut refusals) = (Vec::new(), Vec::new());
    for region in regions {
        match design_in(region, request, owner) {
            Ok(design) if design.uncertain() == 0 => return Ok(design),
            Ok(design) => designs.push(design),
            Err(cause) => refusals.push(format!("In {}: {cause}.", region.meta.id)),
        }
    }
    designs.into_iter().min_by_key(Design::uncertain).ok_or_else(|| {
        let causes = if regions.is_empty() { "You see none.".into() } else { refusals.join(" ") };
        let message = format!("no region can have this cluster. {causes}");
        Error::NoCluster(excerpt_of(&message, LONGEST_REFUSAL))
    })
}

fn design_in(region: &Region, request: &Request, owner: &Owner) -> Result<Design, String> {
    if region.peer().is_some() {
        return Err("a site's region takes no claims, so ask the site's own regiond".to_owned());
    }
    if owner.organization.as_ref().is_some_and(|name| !region.meta.audience.includes(name)) {
        return Err("the namespace's organization may not use it".to_owned());
    }
    let usable = region.cloud().and_then(|cloud| Ok((cloud, region.snapshot()?)));
    let (cloud, snapshot) = usable.map_err(|cause| cause.to_string())?;
    let cloud = Cloud {
        candidate: region.candidate(),
        external_network: snapshot.networks.items().first(),
        services: snapshot.services,
        policy: &cloud.settings.identities,
        default_quotas: snapshot.default_quotas,
    };
    let tags = owner.identity.as_ref().map_or(&[][..], |it| &it.tags);
    Design::new(request, &cloud, Team { limits: &owner.limits, tags })
}
