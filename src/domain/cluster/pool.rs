//! One set of like nodes: its flavor, its image and its zone.
//!
//! A cluster that runs has used up the room that it was planned in, so planning it again would
//! move it. Its claim therefore records each pool in tags, and a later design keeps to those.

use super::Cloud;
use crate::domain::flavor::Flavor;
use crate::domain::identity::Tag;
use crate::domain::placement::{self, Allocation, Needs, Plan, Supply};
use crate::domain::text::excerpt;

/// An image's own size leaves no room for containers.
const USUAL_ROOT_VOLUME_GIB: u64 = 50;

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Workers,
    ControlPlane,
}

/// Where a pool's nodes go.
#[derive(Debug)]
pub struct Pool {
    pub allocation: Allocation,
    pub flavor: Flavor,
    /// Of Kubernetes, in its image.
    pub version: String,
    /// The flavor that it is moving from, whose nodes go only one by one.
    pub(super) former: Option<Flavor>,
    /// How many of its nodes need room.
    pub(super) new_nodes: u32,
}

/// A pool, as it was when the cluster's claim was last applied.
#[derive(Clone)]
pub struct Earlier {
    flavor: String,
    zone: Option<String>,
    pub nodes: u32,
}

/// What a pool must be.
#[derive(Clone)]
pub struct Order {
    pub nodes: u32,
    pub needs: Needs,
    pub earlier: Option<Earlier>,
    /// The zone to try first.
    pub near: Option<String>,
    pub root_volume_gib: Option<u32>,
}

fn tag_name(role: Role, field: &str) -> String {
    format!("cluster.{role}.{field}")
}

impl Earlier {
    pub fn in_tags(role: Role, tags: &[Tag]) -> Option<Self> {
        let tag =
            |field| Some(tags.iter().find(|it| it.name == tag_name(role, field))?.value.clone());
        Some(Self { flavor: tag("flavor")?, zone: tag("zone"), nodes: tag("nodes")?.parse().ok()? })
    }
}

impl Pool {
    /// What [`Earlier::in_tags`] reads.
    pub(super) fn tags(&self, role: Role) -> impl Iterator<Item = Tag> {
        let fields = [
            ("flavor", Some(self.flavor.id.clone())),
            ("zone", self.allocation.zone.clone()),
            ("nodes", Some(self.allocation.replicas.to_string())),
        ];
        let tag = move |(field, value): (_, Option<_>)| {
            Some(Tag { name: tag_name(role, field), value: value? })
        };
        fields.into_iter().filter_map(tag)
    }

    /// Those that any of its nodes may have.
    pub(super) fn flavors(&self) -> impl Iterator<Item = &Flavor> {
        self.former.iter().chain([&self.flavor])
    }

    /// What pods ask for its GPUs by.
    pub(super) fn gpu_resource(&self) -> Option<&'static str> {
        match self.flavor.gpus.as_ref()?.hardware.maker()? {
            "nvidia" => Some("nvidia.com/gpu"),
            "amd" => Some("amd.com/gpu"),
            "intel" => Some("gpu.intel.com/i915"),
            _ => None,
        }
    }

    pub(super) fn lacks_gpu_resource(&self) -> bool {
        self.flavor.gpus.is_some() && self.gpu_resource().is_none()
    }

    pub(super) fn notes(&self, role: Role) -> impl Iterator<Item = String> {
        let doubt = self.allocation.message.as_ref().map(|message| format!("{role}: {message}"));
        let unpinned = self.allocation.zone.is_none().then(|| {
            format!("{role}: no one zone is known to hold them all, so Nova chooses the zones")
        });
        let moving = self.former.as_ref().map(|_| {
            format!("{role}: the quotas also hold the old flavor; run this again once its nodes are gone")
        });
        doubt.into_iter().chain(unpinned).chain(moving)
    }
}

impl Order {
    pub fn fill(self, cloud: &Cloud) -> Result<Pool, String> {
        let Ok(Supply::Cloud { flavors, images, capacity }) = cloud.candidate.supply else {
            return Err(cloud.candidate.supply.clone().err().unwrap_or_default());
        };
        let (mut allocation, placed) =
            match self.as_before(cloud, flavors).zip(self.earlier.as_ref()) {
                Some((kept, earlier)) => (kept?, earlier.nodes),
                None => (self.afresh(cloud, capacity.zones.as_deref().unwrap_or_default())?, 0),
            };
        let flavor = flavors.iter().find(|it| Some(&it.id) == allocation.flavor.as_ref());
        let image = allocation.image.as_deref().and_then(|id| images.get(id));
        let Some((flavor, image)) = flavor.zip(image) else {
            return Err(allocation.message.unwrap_or_default());
        };
        let version = image.profile.kubernetes().filter(|it| has_three_numbers(it)).ok_or_else(|| {
            format!(
                "the image {} does not state a Kubernetes version such as 1.32.2; ask for a version",
                excerpt(&image.name)
            )
        })?;
        if let Some(least) = allocation.root_volume_gib {
            allocation.root_volume_gib = Some(self.root_volume(cloud, flavor, least)?);
        }
        // The plan's other remarks are about what the manifests now take care of.
        let cause = capacity.flavors.iter().find(|it| it.id == flavor.id);
        let cause = cause.and_then(|it| it.message.as_deref()).or(capacity.message.as_deref());
        allocation.message = (allocation.uncertain > 0).then(|| {
            format!(
                "{} may not fit: {}",
                allocation.uncertain,
                cause.unwrap_or("the room is not known")
            )
        });
        let new_nodes = self.nodes.saturating_sub(placed);
        let former = self.earlier.filter(|earlier| earlier.flavor != flavor.id);
        let former = former.and_then(|earlier| flavors.iter().find(|it| it.id == earlier.flavor));
        let (flavor, former, version) = (flavor.clone(), former.cloned(), version.to_owned());
        Ok(Pool { allocation, flavor, version, former, new_nodes })
    }

    /// `None` if there is no earlier pool, or it is not what is needed now.
    fn as_before(&self, cloud: &Cloud, flavors: &[Flavor]) -> Option<Result<Allocation, String>> {
        let Earlier { flavor, zone, nodes } = self.earlier.as_ref()?;
        let is_elsewhere = self.needs.zone.is_some() && self.needs.zone != *zone;
        let known = flavors.iter().find(|it| it.id == *flavor).filter(|_| !is_elsewhere)?;
        let needs =
            Needs { flavor: Some(flavor.clone()), zone: zone.clone(), ..self.needs.clone() };
        let hint = |cause| format!("{cause}, with the flavor and the zone that it already has");
        placement::meets(known, &self.needs).then(|| self.plan(cloud, needs, *nodes).map_err(hint))
    }

    /// It pins a zone only where that costs no certainty, and is no guess.
    fn afresh(&self, cloud: &Cloud, zones: &[String]) -> Result<Allocation, String> {
        let anywhere = self.plan(cloud, self.needs.clone(), 0)?;
        match zones {
            _ if anywhere.zone.is_some() => return Ok(anywhere),
            [only] => return Ok(Allocation { zone: Some(only.clone()), ..anywhere }),
            _ => {}
        }
        let in_zone = |zone: &String| {
            let (flavor, zone) = (anywhere.flavor.clone(), Some(zone.clone()));
            self.plan(cloud, Needs { flavor, zone, ..self.needs.clone() }, 0).ok()
        };
        let mut able: Vec<_> = zones.iter().filter_map(in_zone).collect();
        able.sort_by_key(|it| it.zone != self.near);
        let tolerated = if able.len() == 1 { anywhere.uncertain } else { 0 };
        Ok(able.into_iter().find(|it| it.uncertain <= tolerated).unwrap_or(anywhere))
    }

    fn plan(&self, cloud: &Cloud, needs: Needs, current: u32) -> Result<Allocation, String> {
        let request = placement::Request {
            replicas: self.nodes,
            needs,
            current: [(cloud.candidate.id.to_owned(), current)].into(),
            single_region: true,
            ..Default::default()
        };
        let Plan { mut allocations, skipped, .. } =
            placement::plan(&request, std::slice::from_ref(&cloud.candidate));
        allocations.pop().ok_or_else(|| skipped.into_iter().map(|it| it.message).collect())
    }

    fn root_volume(&self, cloud: &Cloud, flavor: &Flavor, least: u64) -> Result<u64, String> {
        match self.root_volume_gib.map(u64::from) {
            _ if !cloud.services.volumes => Err(format!(
                "the flavor {} has no disk, and the cloud has no volumes; name another",
                excerpt(&flavor.name)
            )),
            Some(asked) if asked < least => {
                Err(format!("the image needs a root volume of {least} GiB or more"))
            }
            asked => Ok(asked.unwrap_or(least.max(USUAL_ROOT_VOLUME_GIB))),
        }
    }
}

/// Cluster API takes no other.
fn has_three_numbers(version: &str) -> bool {
    let release = version.strip_prefix('v').and_then(|it| it.split(['-', '+']).next());
    let numbers = release.unwrap_or_default().split('.').map(|part| part.parse::<u32>().is_ok());
    numbers.eq([true; 3])
}
