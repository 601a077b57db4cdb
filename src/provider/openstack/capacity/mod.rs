//! How many more servers of each flavor a cloud's hosts have capacity for.
//!
//! A server must pass three tests on a host, and each has a module:
//!
//! 1. Placement has the resources that the flavor asks for ([`allocation`]).
//! 2. The scheduler's filters let the flavor onto the host ([`filters`]).
//! 3. The host's NUMA nodes and PCI devices can take it ([`topology`]).
//!
//! No API shows all that these depend on. So each test gives [`Bounds`]: the fewest and the most
//! servers that Nova could boot there, whatever the unseen facts are and whichever choices it makes.
//! A count is exact where the two meet. [`held`] then takes away the room of servers that are held.

mod allocation;
mod bounds;
mod demand;
pub mod describe;
mod filters;
mod held;
mod host;
pub mod hypervisors;
pub mod measurement;
mod numa;
pub mod placement;
mod rules;
mod topology;
mod usages;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use self::bounds::{Bounds, Doubt};
pub use self::demand::{Demand, Unusable};
use self::filters::Filters;
use self::held::Holds;
use self::host::Host;
pub use self::rules::{CapacityRules, Cell, HostShape, PciAlias};
use crate::domain::capacity::{Count, FlavorCapacity};
use crate::domain::flavor::{Flavor, RawFlavor};
use crate::domain::hold::Held;

/// Marks a provider whose resources serve other hosts, such as shared storage.
pub const SHARING_TRAIT: &str = "MISC_SHARES_VIA_AGGREGATE";

/// What a cloud says of its hosts.
#[derive(Clone, Debug, Default)]
pub struct Hosts {
    pub providers: Vec<ResourceProvider>,
    /// `None` if the account may not read them.
    pub hypervisors: Option<Vec<Hypervisor>>,
    /// `None` if the account may not read them.
    pub aggregates: Option<Vec<Aggregate>>,
}

/// A resource provider: a host, or a part of one such as a GPU.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceProvider {
    pub id: String,
    pub name: String,
    /// The ID of its host, which may be its own.
    pub root: String,
    pub traits: BTreeSet<String>,
    /// By resource class.
    pub inventories: BTreeMap<String, ClassInventory>,
    /// By resource class.
    pub usages: BTreeMap<String, u64>,
    /// For a sharing provider, the hosts that it serves.
    pub serves: BTreeSet<String>,
}

/// A provider's amount of one resource class, with Placement's names.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct ClassInventory {
    pub total: u64,
    pub reserved: u64,
    pub allocation_ratio: f64,
    pub min_unit: u64,
    pub max_unit: u64,
    pub step_size: u64,
}

/// A compute node.
#[derive(Clone, Debug)]
pub struct Hypervisor {
    /// The same as its root provider's.
    pub id: String,
    /// The host of its compute service, by which aggregates name it.
    pub host: String,
    /// Whether that service is up and enabled.
    pub is_open: bool,
}

/// A host aggregate.
#[derive(Clone, Debug, Deserialize)]
pub struct Aggregate {
    pub hosts: BTreeSet<String>,
    pub metadata: BTreeMap<String, String>,
}

impl Hosts {
    /// The capacity for each of `advertised`. `raw` has all the cloud's flavors, and `zones` its zones.
    pub fn count(
        &self,
        advertised: &[Flavor],
        raw: &[RawFlavor],
        zones: Option<&[String]>,
        rules: &CapacityRules,
        held: &[Held],
    ) -> Vec<FlavorCapacity> {
        let hosts = Host::all(self, zones, &rules.hosts);
        let counter = Counter {
            filters: Filters::new(rules.scheduler.as_ref(), self.aggregates.as_deref(), raw),
            aliases: &rules.pci_aliases,
            tracked: self.providers.iter().flat_map(|it| it.inventories.keys()).collect(),
            described: rules.hosts.iter().flat_map(HostShape::aliases).collect(),
            zones: hosts.iter().map(|host| host.zone).collect(),
            hosts,
        };
        let raw: BTreeMap<&str, &RawFlavor> = raw.iter().map(|it| (it.id.as_str(), it)).collect();
        let holds = (!held.is_empty()).then(|| Holds::new(&counter, &raw, held));
        let count = |raw: &&RawFlavor| counter.capacity_for(raw, holds.as_ref());
        let capacity = |flavor: &Flavor| FlavorCapacity {
            id: flavor.id.clone(),
            ..raw.get(flavor.id.as_str()).map(count).unwrap_or_default()
        };
        advertised.iter().map(capacity).collect()
    }

    /// The parts of a Region's description of its hosts that cannot be used, and why.
    pub fn review(&self, rules: &CapacityRules) -> Vec<String> {
        let hosts = Host::all(self, None, &rules.hosts);
        let mismatches = hosts.iter().filter_map(|host| host.cells.err());
        let mismatches = mismatches.filter(|doubt| matches!(doubt, Doubt::Misdescribed { .. }));
        let names = rules.hosts.iter().flat_map(|shape| &shape.names);
        let is_used = |pattern: &&String| {
            let services = self.hypervisors.iter().flatten().map(|it| &it.host);
            let mut all = self.providers.iter().map(|it| &it.name).chain(services);
            all.any(|name| rules::is_named(pattern, name))
        };
        let unused = names.filter(|pattern| !is_used(pattern));
        let unused = unused.map(|name| format!("compute.hosts names {name:?}, which is no host"));
        mismatches.map(|doubt| doubt.to_string()).chain(unused).collect()
    }
}

/// What all the flavors' counts have in common.
struct Counter<'a> {
    hosts: Vec<Host<'a>>,
    filters: Filters<'a>,
    aliases: &'a [PciAlias],
    /// The resource classes that some provider has.
    tracked: BTreeSet<&'a String>,
    /// The PCI aliases that the description of some host lists.
    described: BTreeSet<&'a String>,
    /// `None` if the zone of some host is unknown.
    zones: Option<BTreeSet<&'a str>>,
}

/// The free capacity on one host.
#[derive(Clone, Copy)]
struct HostCapacity<'a> {
    zone: Option<&'a str>,
    servers: Bounds<'a>,
    /// The sharing provider that it depends on, and how many servers that has capacity for in all.
    shared: Option<(&'a str, u64)>,
}

impl Counter<'_> {
    fn demand_of<'d>(&'d self, flavor: &'d RawFlavor) -> Result<Demand<'d>, Unusable> {
        Demand::of(flavor, self.aliases, |class| self.tracked.contains(class))
    }

    fn capacity_for(&self, flavor: &RawFlavor, holds: Option<&Holds>) -> FlavorCapacity {
        let demand = match self.demand_of(flavor) {
            Ok(demand) => demand,
            Err(cause) => {
                let free = matches!(cause, Unusable::Refused(_)).then_some(0);
                let (count, message) = (Count { free, ..Count::default() }, cause.to_string());
                return FlavorCapacity {
                    count,
                    message: Some(message),
                    ..FlavorCapacity::default()
                };
            }
        };
        let capacities: Vec<HostCapacity> =
            self.hosts.iter().map(|host| self.capacity_on(host, flavor, &demand)).collect();
        let count = |zone: Option<&str>| {
            let all = capacities.iter().copied().enumerate();
            let here = all.filter(|(_, capacity)| zone.is_none() || capacity.zone == zone);
            match holds {
                Some(holds) => holds.leave((flavor, &demand), &self.hosts, here),
                None => total(here.map(|(_, capacity)| capacity)),
            }
        };
        let whole = count(None);
        // Holds that name no zone may each fit elsewhere, though not all of them together.
        let most = Bounds::exactly(whole.high());
        let in_zone = |zone: &&str| (zone.to_string(), count(Some(zone)).min(most).into());
        let by_zone: BTreeMap<String, Count> = self.zones.iter().flatten().map(in_zone).collect();
        let with_capacity = by_zone.iter().filter(|(_, count)| count.at_least() > 0);
        FlavorCapacity {
            count: whole.into(),
            zones: Some(Vec::from_iter(with_capacity.map(|it| it.0.clone())))
                .filter(|it| !it.is_empty()),
            message: whole.doubt().map(|doubt| doubt.to_string()),
            by_zone,
            ..FlavorCapacity::default()
        }
    }

    fn capacity_on<'d>(
        &'d self,
        host: &'d Host,
        flavor: &'d RawFlavor,
        demand: &'d Demand,
    ) -> HostCapacity<'d> {
        let allocated = allocation::count(demand, host);
        let servers = match allocated.servers.is_zero() {
            true => topology::unreported_devices(demand, host),
            false => host
                .doubt
                .or(demand.doubt.map(Doubt::ExtraSpec))
                .map_or(Bounds::UNLIMITED, Bounds::unknown)
                .min(self.filters.admit(flavor, demand, host))
                .min(topology::count(demand, host, &self.described))
                .min(allocated.servers),
        };
        HostCapacity { zone: host.zone, servers, shared: allocated.shared }
    }
}

/// The hosts that depend on one sharing provider have no more capacity together than it has.
fn total<'a>(capacities: impl Iterator<Item = HostCapacity<'a>>) -> Bounds<'a> {
    let mut groups: BTreeMap<Option<(&str, u64)>, Bounds> = BTreeMap::new();
    for capacity in capacities {
        let sum = groups.entry(capacity.shared).or_default();
        *sum = *sum + capacity.servers;
    }
    let capped = groups.into_iter().map(|(shared, sum)| {
        sum.min(shared.map_or(Bounds::UNLIMITED, |(_, servers)| Bounds::exactly(servers)))
    });
    capped.sum()
}

#[cfg(test)]
mod tests;
