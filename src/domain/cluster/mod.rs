//! Designing a Cluster API cluster: from what its nodes need to the objects that make it.
//!
//! ```text
//! Request ── pool ──▶ workers, control plane ── quotas ──▶ Design ── objects ──▶ manifests
//! ```
//!
//! The same request and the same listings always give the same objects.

mod objects;
mod pool;
mod quotas;
mod request;

use serde::{Deserialize, Serialize};

pub use self::pool::Pool;
use self::pool::{Earlier, Role};
pub use self::request::Request;
use super::capacity::Capacity;
use super::hold::Held;
use super::identity::Tag;
use super::limits::Limits;
use super::network::Network;
use super::placement::{self, Candidate, ClaimName, Needs, Supply};
use super::quota::{IdentityQuotas, NovaQuotas};
use super::region::IdentityPolicy;
use super::text::excerpt;
use super::usage::Sighting;
use super::version;

/// With a load balancer in front of them. Three survive the loss of one.
const USUAL_CONTROL_PLANE_NODES: u32 = 3;
/// kubeadm refuses fewer.
const CONTROL_PLANE_CPUS: f64 = 2.0;
const CONTROL_PLANE_GIB: f64 = 4.0;
/// What kubeadm takes, for a flavor that the user has named.
const LEAST_CONTROL_PLANE_GIB: f64 = 1.7;

/// The optional services that a cloud offers to workloads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Services {
    pub load_balancers: bool,
    pub volumes: bool,
}

/// A cloud of our own, as a design sees it.
pub struct Cloud<'a> {
    pub candidate: Candidate<'a>,
    /// What its counts already leave out.
    pub held: &'a [Held],
    /// The one that new identities get.
    pub external_network: Option<&'a Network>,
    pub services: Services,
    pub policy: &'a IdentityPolicy,
    /// What a project gets if regiond sets nothing, if that is known.
    pub default_quotas: Option<NovaQuotas>,
}

/// Who the cluster is for.
#[derive(Clone, Copy)]
pub struct Team<'a> {
    /// Those of its namespace's organization.
    pub limits: &'a Limits,
    /// Those of the cluster's identity, if its claim was applied before.
    pub tags: &'a [Tag],
    /// That identity's. The provider lets no cluster change it.
    pub external_network_id: Option<&'a str>,
}

/// All that was decided about a cluster.
#[derive(Debug)]
pub struct Design {
    pub region: String,
    pub workers: Pool,
    pub control_plane: Pool,
    pub quotas: IdentityQuotas,
    /// What its user should know before applying it.
    pub notes: Vec<String>,
    external_network_id: String,
    has_load_balancer: bool,
}

impl<'a> Cloud<'a> {
    /// The two pools may share hosts, so the second is counted in what the first leaves.
    fn capacity_beside(&self, pool: &Pool) -> Option<Capacity> {
        let Ok(Supply::Cloud { flavors, capacity, .. }) = self.candidate.supply else {
            return None;
        };
        let (flavor, zone) = (pool.flavor.id.clone(), pool.allocation.zone.clone());
        let new = Held { flavor, zone, servers: pool.new_nodes.into() };
        (new.servers > 0).then(|| capacity.beside(flavors, &[self.held, &[new]].concat()))
    }

    fn with(&self, other: Option<&'a Capacity>) -> Self {
        let supply = self.candidate.supply.clone().map(|supply| match (supply, other) {
            (Supply::Cloud { flavors, images, .. }, Some(capacity)) => {
                Supply::Cloud { flavors, images, capacity }
            }
            _ => supply,
        });
        Self { candidate: Candidate { supply, ..self.candidate }, ..*self }
    }
}

impl Design {
    /// An error says why the cloud cannot have the cluster.
    pub fn new(request: &Request, cloud: &Cloud, team: Team) -> Result<Self, String> {
        let earlier = |role| Earlier::in_tags(role, team.tags);
        let workers = pool::Order {
            nodes: request.nodes,
            needs: request.needs.clone(),
            earlier: earlier(Role::Workers),
            near: None,
            root_volume_gib: request.root_volume_gib,
        };
        let workers = workers.fill(cloud).map_err(|cause| format!("for the workers, {cause}"))?;
        let left = cloud.capacity_beside(&workers);
        let cloud = &cloud.with(left.as_ref());
        let control_plane = control_plane(request, cloud, &workers, earlier(Role::ControlPlane))
            .map_err(|cause| format!("for the control plane, {cause}"))?;
        if request.min_nodes == Some(0) && workers.lacks_gpu_resource() {
            return Err(format!(
                "the maker of the GPUs of {} is not known, so the autoscaler could not start the \
                 first node; an operator can set vendor in the Region",
                excerpt(&workers.flavor.name)
            ));
        }
        let network = team.external_network_id.or(cloud.external_network.map(|it| it.id.as_str()));
        let network = network.ok_or("it has no external network")?;

        let mut notes = Vec::new();
        let quotas = quotas::fitting(cloud, team.limits, [&workers, &control_plane], &mut notes)?;
        notes.extend(workers.notes(Role::Workers));
        notes.extend(control_plane.notes(Role::ControlPlane));
        if control_plane.allocation.replicas == 1 && request.control_plane_nodes.is_none() {
            let lack = if cloud.services.load_balancers {
                "had no room for three"
            } else {
                "has no Octavia"
            };
            notes.push(format!("the control plane is a single node, because the cloud {lack}"));
        }
        Ok(Self {
            region: cloud.candidate.id.to_owned(),
            external_network_id: network.to_owned(),
            has_load_balancer: cloud.services.load_balancers,
            workers,
            control_plane,
            quotas,
            notes,
        })
    }

    /// The request for a hold on just these workers, beside the `servers` that the cluster has.
    pub fn hold(&self, request: &Request, servers: &[Sighting]) -> placement::Request {
        let Pool { allocation, flavor, .. } = &self.workers;
        let running = servers.iter().filter(|server| server.takes_room_as(&flavor.name)).count();
        let running = u32::try_from(running).unwrap_or(u32::MAX);
        let is_shared = self.control_plane.flavor.id == flavor.id;
        let others = if is_shared { self.control_plane.allocation.replicas } else { 0 };
        let whole = placement::Request {
            needs: Needs { zone: allocation.zone.clone(), ..request.needs.clone() },
            current: [(self.region.clone(), running)].into(),
            hold: request.hold.clone(),
            claim: Some(ClaimName {
                namespace: request.namespace.clone(),
                name: request.name.clone(),
            }),
            ..Default::default()
        };
        // Any server of the flavor shrinks the hold, so one of the control plane must be held too.
        placement::Request { replicas: allocation.replicas + others, ..whole.repeating(allocation) }
    }

    /// How many of its servers may not fit.
    pub fn uncertain(&self) -> u32 {
        self.workers.allocation.uncertain.saturating_add(self.control_plane.allocation.uncertain)
    }
}

fn control_plane(
    request: &Request,
    cloud: &Cloud,
    workers: &Pool,
    earlier: Option<Earlier>,
) -> Result<Pool, String> {
    let (nodes, fewer) = match (request.control_plane_nodes, cloud.services.load_balancers) {
        (None | Some(1), false) => (1, None),
        (Some(_), false) => return Err("several nodes need Octavia, which it lacks".to_owned()),
        (Some(asked), true) => (asked, None),
        (None, true) => {
            earlier.as_ref().map_or((USUAL_CONTROL_PLANE_NODES, Some(1)), |it| (it.nodes, None))
        }
    };
    let flavor = request.control_plane_flavor.clone();
    let needs = Needs {
        cpus: Some(CONTROL_PLANE_CPUS),
        memory: Some(if flavor.is_some() { LEAST_CONTROL_PLANE_GIB } else { CONTROL_PLANE_GIB }),
        kubernetes: Some(version::bare(&workers.version).to_owned()),
        flavor,
        ..Needs::default()
    };
    let (near, root_volume_gib) = (workers.allocation.zone.clone(), request.root_volume_gib);
    let order = pool::Order { nodes, needs, earlier, near, root_volume_gib };
    let fill = |nodes| {
        let pool = pool::Order { nodes, ..order.clone() }.fill(cloud)?;
        match pool.flavor.gpus.is_some() && request.control_plane_flavor.is_none() {
            true => Err("only a flavor with GPUs fits and has room; name it to use it".to_owned()),
            false => Ok(pool),
        }
    };
    fill(nodes).or_else(|cause| fewer.map_or(Err(cause), fill))
}

#[cfg(test)]
mod tests;
