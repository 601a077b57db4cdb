//! What Placement holds, and how many servers of each flavor that is room for.

mod demand;
mod fit;

use std::collections::{BTreeMap, BTreeSet};

pub use self::demand::{Demand, PciAlias};
use self::fit::Hosts;
use super::capacity::FlavorRoom;
use super::flavor::{Flavor, RawFlavor};

/// Marks a provider whose resources serve other hosts, such as shared storage.
pub const SHARING_TRAIT: &str = "MISC_SHARES_VIA_AGGREGATE";

/// A resource provider: a host, or a part of one such as a GPU.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceProvider {
    pub id: String,
    /// The ID of its host, which may be its own.
    pub root: String,
    pub traits: BTreeSet<String>,
    /// By resource class.
    pub inventories: BTreeMap<String, Stock>,
    /// By resource class.
    pub usages: BTreeMap<String, u64>,
    /// For a sharing provider, the hosts that it serves.
    pub serves: BTreeSet<String>,
}

/// A provider's amount of one resource class, with Placement's names.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
pub struct Stock {
    pub total: u64,
    pub reserved: u64,
    pub allocation_ratio: f64,
    pub min_unit: u64,
    pub max_unit: u64,
    pub step_size: u64,
}

/// The room for each of `advertised`, whose details are in `raw`.
pub fn count(
    providers: &[ResourceProvider],
    advertised: &[Flavor],
    raw: &[RawFlavor],
    aliases: &[PciAlias],
) -> Vec<FlavorRoom> {
    let hosts = Hosts::new(providers);
    let raw: BTreeMap<&str, &RawFlavor> = raw.iter().map(|it| (it.id.as_str(), it)).collect();
    let room = |flavor: &Flavor| {
        let demand = raw.get(flavor.id.as_str()).map(|raw| Demand::of(raw, aliases));
        let free = demand.map(|demand| demand.map(|demand| hosts.room_for(&demand))).transpose();
        let (free, message) = free.map_or_else(|why| (None, Some(why)), |free| (free, None));
        FlavorRoom { id: flavor.id.clone(), free, message, zones: None }
    };
    advertised.iter().map(room).collect()
}

#[cfg(test)]
mod tests;
