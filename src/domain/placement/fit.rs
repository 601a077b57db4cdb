//! What a replica would be in one region, and how many more the region has room for.

use std::sync::Arc;

use super::{Needs, Obstacle, Reason};
use crate::domain::capacity::{Capacity, NodeRoom, Pool};
use crate::domain::flavor::{Flavor, FlavorFilter, is_wanted};
use crate::domain::image::{ImageFilter, Profile, has_version};
use crate::domain::taint::{Toleration, untolerated};
use crate::domain::units::{GIB, round_up};

/// The newest image of one profile.
#[derive(Debug, Default)]
pub struct Newest {
    pub id: String,
    pub profile: Arc<Profile>,
}

/// What a region has to offer.
pub enum Supply<'a> {
    /// Servers. Both lists are in listing order.
    Cloud { flavors: &'a [Flavor], images: &'a [Newest], capacity: &'a Capacity },
    /// Pods.
    Cluster(&'a Capacity),
}

pub struct Fit<'a> {
    pub server: Option<(&'a Flavor, &'a Newest)>,
    pub free: Option<u64>,
}

impl Supply<'_> {
    pub(super) fn fit(
        &self,
        needs: &Needs,
        tolerations: &[Toleration],
    ) -> Result<Fit<'_>, Obstacle> {
        match self {
            Self::Cloud { flavors, images, capacity } => {
                let (place, image) = smallest_server(flavors, images, needs)?;
                let room = capacity.flavors.get(place).filter(|it| it.id == flavors[place].id);
                Ok(Fit {
                    server: Some((&flavors[place], image)),
                    free: room.and_then(|it| it.free),
                })
            }
            Self::Cluster(capacity) => {
                let version = capacity.cluster.as_ref().map_or("", |facts| &facts.version);
                if needs.kubernetes.as_ref().is_some_and(|wanted| !has_version(version, wanted)) {
                    return Err((Reason::WrongVersion, format!("it runs Kubernetes {version}")));
                }
                Ok(Fit {
                    server: None,
                    free: Some(room_for_pods(&capacity.pools, needs, tolerations)?),
                })
            }
        }
    }
}

/// The place of the first flavor that meets the needs and has an image, and that image.
fn smallest_server<'a>(
    flavors: &[Flavor],
    images: &'a [Newest],
    needs: &Needs,
) -> Result<(usize, &'a Newest), Obstacle> {
    let wanted = FlavorFilter {
        gpu_vendor: needs.gpu_vendor.clone(),
        gpu_model: needs.gpu_model.clone(),
        ..FlavorFilter::default()
    };
    let (cpus, memory_mib) = (scaled(needs.cpus, 1), scaled(needs.memory, 1024));
    let meets = |flavor: &Flavor| {
        u64::from(flavor.cpus) >= cpus && flavor.memory_mib >= memory_mib && wanted.matches(flavor)
    };
    let first = flavors.partition_point(|flavor| flavor.gpu_count() < needs.gpus.unwrap_or(0));
    let mut meeting = (first..flavors.len()).filter(|&place| meets(&flavors[place])).peekable();
    meeting.peek().ok_or_else(|| (Reason::NoFlavor, "no flavor meets the needs".to_owned()))?;

    let wanted = ImageFilter {
        kubernetes: needs.kubernetes.clone(),
        architecture: needs.architecture.clone(),
        ..ImageFilter::default()
    };
    let images: Vec<&Newest> =
        images.iter().filter(|image| wanted.matches(&image.profile)).collect();
    let with_image =
        |place| Some((place, *images.iter().find(|it| it.profile.suits(&flavors[place]))?));
    meeting.find_map(with_image).ok_or_else(|| {
        (Reason::NoImage, "no trusted image suits the needs and a flavor that meets them".into())
    })
}

/// Node by node, since a pod cannot span two.
fn room_for_pods(
    pools: &[Pool],
    needs: &Needs,
    tolerations: &[Toleration],
) -> Result<u64, Obstacle> {
    let has_hardware = |pool: &&Pool| {
        let has_model = || pool.gpu_models.iter().any(|it| is_wanted(&needs.gpu_model, Some(it)));
        (needs.gpu_model.is_none() || has_model())
            && is_wanted(&needs.gpu_vendor, pool.gpu_vendor.as_deref())
            && is_wanted(&needs.architecture, pool.architecture.as_deref())
    };
    let (milli_cpus, memory) = (scaled(needs.cpus, 1000), scaled(needs.memory, GIB));
    let pods = |room: &NodeRoom| {
        let gpus = room.gpus.checked_div(needs.gpus.unwrap_or(0).into());
        let limits = [
            room.milli_cpus.checked_div(milli_cpus),
            room.memory.checked_div(memory),
            gpus,
            room.pods,
        ];
        limits.into_iter().flatten().min().unwrap_or(u64::MAX)
    };
    if !pools.is_empty() && !pools.iter().any(|pool| has_hardware(&pool)) {
        return Err((Reason::NoFlavor, "no ready node has the GPUs or architecture needed".into()));
    }
    let (mut free, mut in_the_way) = (0u64, None);
    for pool in pools.iter().filter(has_hardware) {
        let room = pool.nodes.iter().map(pods).fold(0, u64::saturating_add);
        match untolerated(&pool.taints, tolerations) {
            None => free = free.saturating_add(room),
            taint => in_the_way = in_the_way.or(taint.filter(|_| room > 0)),
        }
    }
    match in_the_way.filter(|_| free == 0) {
        Some(taint) => {
            Err((Reason::Tainted, format!("its only room is on nodes with the taint {taint}")))
        }
        None => Ok(free),
    }
}

fn scaled(amount: Option<f64>, scale: u64) -> u64 {
    round_up(amount.unwrap_or(0.0) * scale as f64)
}
