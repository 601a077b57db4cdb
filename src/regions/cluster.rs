//! The manifests of a Cluster API cluster, in the best region that can have its claim.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Error, Regions};
use crate::catalog::Region;
use crate::domain::access::{Caller, Role};
use crate::domain::cluster::{Cloud, Design, Request, Team};
use crate::domain::hold::Held;
use crate::domain::identity::Identity;
use crate::domain::limits::{Allotment, Limits};
use crate::domain::placement::{Plan, Receipt};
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
        if request.hold.is_some() {
            actor.caller.require(Role::Provisioner)?;
        }
        let owner = Arc::new(self.owner(&actor.caller, &request).await?);
        let regions = self.candidates(&actor.caller, &request, &owner)?;
        let is_own = owner.organization.is_some() || actor.caller.holds(Role::Admin);
        let regions = self.less_other_holds(regions, is_own.then(|| request.identity_id())).await?;
        let design = {
            let (request, owner) = (request.clone(), owner.clone());
            Priority::Normal.compute(move || best_design(&request, &regions, &owner)).await?
        };
        let manifests = yaml::write_documents(&design.objects(&request));
        let manifests = manifests.map_err(|_| identity::Error::Crashed)?;
        let obstacle = self.obstacle_to_claim(&request, &owner, &design).await;
        let hold = match request.hold {
            Some(_) => Some(self.hold_workers(actor, &request, &owner, &design).await?),
            None => None,
        };
        Ok(ClusterManifests {
            manifests,
            workers: design.workers.allocation,
            control_plane: design.control_plane.allocation,
            quotas: design.quotas,
            notes: design.notes.into_iter().chain(obstacle).collect(),
            hold,
        })
    }

    /// Why the claim would not be bound if it were applied now. Each of these can pass.
    async fn obstacle_to_claim(
        &self,
        request: &Request,
        owner: &Owner,
        design: &Design,
    ) -> Option<String> {
        if !self.identities.takes_claims() {
            return Some("this regiond takes no claims, so apply these where one does".to_owned());
        }
        let Some(organization) = &owner.organization else {
            return Some(format!(
                "no organization of yours lists the namespace {}, and the claim works only in one \
                 that an Organization lists",
                request.namespace
            ));
        };
        let wanted = Allotment {
            id: request.identity_id(),
            region: design.region.clone(),
            gpus: design.quotas.gpus.clone(),
            ..Allotment::default()
        };
        let refusal =
            self.identities.check_limits(organization, &owner.limits, &wanted).await.err()?;
        Some(format!("the claim may have to wait: {refusal}"))
    }

    /// Holds the room for the workers that do not run yet.
    async fn hold_workers(
        self: &Arc<Self>,
        actor: Actor,
        request: &Request,
        owner: &Owner,
        design: &Design,
    ) -> Result<Receipt, Error> {
        let servers = match owner.identity.clone() {
            Some(identity) => self.identities.servers(identity, Timestamp::now()).await?,
            None => Vec::new(),
        };
        let Plan { hold, skipped, .. } = self.place(actor, design.hold(request, &servers)).await?;
        hold.ok_or_else(|| {
            let cause = skipped.into_iter().find(|it| it.region == design.region);
            Error::NoCluster(format!(
                "the room for the workers in {} could not be held: {}; try again, or ask for fewer",
                design.region,
                cause.map(|it| it.message).unwrap_or_default()
            ))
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
        let identity = self.identities.find(&request.identity_id()).await?;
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
fn best_design(
    request: &Request,
    regions: &[(Arc<Region>, Vec<Held>)],
    owner: &Owner,
) -> Result<Design, Error> {
    let (mut designs, mut refusals) = (Vec::new(), Vec::new());
    for (region, held) in regions {
        match design_in(region, held, request, owner) {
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

fn design_in(
    region: &Region,
    held: &[Held],
    request: &Request,
    owner: &Owner,
) -> Result<Design, String> {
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
        held,
        external_network: snapshot.networks.items().first(),
        services: snapshot.services,
        policy: &cloud.settings.identities,
        default_quotas: snapshot.default_quotas,
    };
    let identity = owner.identity.as_ref();
    let team = Team {
        limits: &owner.limits,
        tags: identity.map_or(&[], |it| &it.tags),
        external_network_id: identity.and_then(|it| it.external_network_id.as_deref()),
    };
    Design::new(request, &cloud, team)
}
