//! What a replica would be in one region, and how many more the region has capacity for.

use super::free::Free;
use super::wish::Wish;
use super::{Images, Newest, Obstacle, Reason, pods, servers};
use crate::domain::capacity::Capacity;
use crate::domain::flavor::Flavor;
use crate::domain::text::{enumerate, excerpt};

/// What a region has to offer.
#[derive(Clone, Copy)]
pub enum Supply<'a> {
    /// Servers. The flavors are in listing order.
    Cloud { flavors: &'a [Flavor], images: &'a Images, capacity: &'a Capacity },
    /// Pods.
    Cluster(&'a Capacity),
}

/// One way to run replicas in a region.
pub struct Choice<'a> {
    /// `None` for pods.
    pub server: Option<(&'a Flavor, &'a Newest)>,
    pub free: Free,
    /// Why the capacity is not exact.
    pub doubt: Option<&'a str>,
}

impl<'a> Supply<'a> {
    pub(super) fn has_holds(self) -> bool {
        matches!(self, Self::Cloud { capacity, .. } if capacity.flavors.iter().any(|it| it.held > 0))
    }

    /// At least one choice, from the smallest up. Each has more capacity than those before it.
    pub(super) fn choices(self, wish: &Wish) -> Result<Vec<Choice<'a>>, Obstacle> {
        let (Self::Cloud { capacity, .. } | Self::Cluster(capacity)) = self;
        if let Some((zone, zones)) = wish.needs.zone.as_ref().zip(capacity.zones.as_ref())
            && !zones.contains(zone)
        {
            let own = if zones.is_empty() { "none".to_owned() } else { enumerate(zones) };
            let message = format!("it has no zone {}; it has {}", excerpt(zone), excerpt(&own));
            return Err((Reason::NoZone, message));
        }
        match self {
            Self::Cloud { flavors, images, .. } => {
                servers::choices(flavors, images, capacity, wish)
            }
            Self::Cluster(_) => pods::choice(capacity, wish).map(|only| vec![only]),
        }
    }
}
