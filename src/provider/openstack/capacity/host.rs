//! One compute host, as Placement, Nova and the Region together describe it.

use std::collections::{BTreeMap, BTreeSet};

use super::bounds::{Doubt, saturating_sum};
use super::rules::{Cell, HostShape, is_named};
use super::{Aggregate, ClassInventory, Hosts, Hypervisor, ResourceProvider, SHARING_TRAIT};

/// Nova sets it on the hosts that it must not schedule to.
const DISABLED_TRAIT: &str = "COMPUTE_STATUS_DISABLED";
const ZONE_KEY: &str = "availability_zone";

pub struct Host<'a> {
    pub root: &'a ResourceProvider,
    /// All that it can draw on: itself, its parts, and the sharing providers that serve it.
    pub providers: Vec<&'a ResourceProvider>,
    /// The metadata of its aggregates, with each list of values taken apart.
    pub metadata: BTreeMap<&'a str, BTreeSet<&'a str>>,
    pub zone: Option<&'a str>,
    pub cells: Result<&'a [Cell], Doubt<'a>>,
    /// Why it may take no server at all.
    pub doubt: Option<Doubt<'a>>,
}

impl<'a> Host<'a> {
    /// Those that may take servers.
    pub fn all(
        cloud: &'a Hosts,
        zones: Option<&'a [String]>,
        shapes: &'a [HostShape],
    ) -> Vec<Self> {
        let mut members: BTreeMap<&String, Vec<&ResourceProvider>> = BTreeMap::new();
        for provider in &cloud.providers {
            let others = provider.serves.iter().filter(|root| **root != provider.root);
            for root in others.chain([&provider.root]) {
                members.entry(root).or_default().push(provider);
            }
        }
        let hypervisors: Option<BTreeMap<&String, &Hypervisor>> =
            cloud.hypervisors.as_ref().map(|all| all.iter().map(|it| (&it.id, it)).collect());
        let default_zone = zones.zip(cloud.aggregates.as_deref()).and_then(default_zone);
        let only_zone = zones
            .filter(|all| all.len() == 1 && cloud.aggregates.is_none())
            .map(|all| all[0].as_str());
        let doubt = match (&cloud.hypervisors, &cloud.aggregates) {
            (None, _) => Some(Doubt::Hypervisors),
            (_, None) => Some(Doubt::Aggregates),
            _ => None,
        };

        let host = |root: &'a ResourceProvider| {
            let service = match &hypervisors {
                Some(all) => Some(&all.get(&root.id).filter(|it| it.is_open)?.host),
                None => None,
            };
            let metadata = metadata_of(service, cloud.aggregates.as_deref().unwrap_or_default());
            let own_zone = metadata.get(ZONE_KEY).and_then(|names| names.first().copied());
            let is_meant = |pattern: &String| {
                service.into_iter().chain([&root.name]).any(|name| is_named(pattern, name))
            };
            let shape = shapes.iter().find(|shape| shape.names.iter().any(is_meant));
            let shape = shape.ok_or(Doubt::Undescribed(&root.name));
            Some(Self {
                providers: members.remove(&root.id)?,
                zone: own_zone.or(default_zone).filter(|_| doubt.is_none()).or(only_zone),
                cells: shape.and_then(|shape| checked(&shape.cells, root)),
                root,
                metadata,
                doubt,
            })
        };
        let is_host = |it: &&ResourceProvider| {
            it.id == it.root && [DISABLED_TRAIT, SHARING_TRAIT].iter().all(|name| !it.has(name))
        };
        cloud.providers.iter().filter(is_host).filter_map(host).collect()
    }

    pub fn name(&self) -> &'a str {
        &self.root.name
    }

    /// Its own providers, without those that it shares with other hosts.
    fn parts(&self) -> impl Iterator<Item = &'a ResourceProvider> {
        self.providers.iter().copied().filter(|it| it.root == self.root.id)
    }

    pub fn total(&self, class: &str) -> u64 {
        saturating_sum(self.parts().filter_map(|it| Some(it.inventories.get(class)?.total)))
    }

    /// What servers hold of a class of PCI devices, and what is reserved, as a used device can be.
    pub fn taken(&self, class: &str) -> u64 {
        let reserved = self.parts().filter_map(|it| Some(it.inventories.get(class)?.reserved));
        saturating_sum(reserved.chain([self.used(class)]))
    }

    pub fn used(&self, class: &str) -> u64 {
        saturating_sum(self.parts().filter_map(|it| it.usages.get(class).copied()))
    }

    pub fn ratio(&self, class: &str) -> f64 {
        self.root.inventories.get(class).map_or(1.0, |inventory| inventory.allocation_ratio)
    }

    pub fn is_idle(&self) -> bool {
        self.parts().flat_map(|it| it.usages.values()).all(|used| *used == 0)
    }
}

fn metadata_of<'a>(
    service: Option<&String>,
    aggregates: &'a [Aggregate],
) -> BTreeMap<&'a str, BTreeSet<&'a str>> {
    let own = aggregates.iter().filter(|it| service.is_some_and(|name| it.hosts.contains(name)));
    let mut metadata: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (key, values) in own.flat_map(|aggregate| &aggregate.metadata) {
        metadata.entry(key).or_default().extend(values.split(',').map(str::trim));
    }
    metadata
}

/// The zone of the hosts that no aggregate gives one. Nova does not say which it is, so it is taken
/// to be the only one that no aggregate names.
fn default_zone<'a>((zones, aggregates): (&'a [String], &[Aggregate])) -> Option<&'a str> {
    let is_named =
        |zone: &&String| aggregates.iter().any(|it| it.metadata.get(ZONE_KEY) == Some(zone));
    match Vec::from_iter(zones.iter().filter(|zone| !is_named(zone))).as_slice() {
        [only] => Some(only),
        _ => None,
    }
}

/// A description whose CPUs are not the host's is of another host, or out of date.
fn checked<'a>(cells: &'a [Cell], root: &'a ResourceProvider) -> Result<&'a [Cell], Doubt<'a>> {
    let total = |class| root.inventories.get(class).map_or(0, |inventory| inventory.total);
    // A host with neither cpu_shared_set nor cpu_dedicated_set pins servers to its shared CPUs.
    let pins_shared_cpus = cells.iter().all(|cell| cell.shared_cpus == cell.dedicated_cpus);
    let shared = saturating_sum(cells.iter().map(|cell| cell.shared_cpus));
    let dedicated = saturating_sum(cells.iter().map(|cell| cell.dedicated_cpus));
    let mismatch = |what, described, actual| {
        Err(Doubt::Misdescribed { host: &root.name, what, described, actual })
    };
    match (total("VCPU"), total("PCPU")) {
        (actual, _) if actual != shared => mismatch("shared CPUs", shared, actual),
        (_, 0) if pins_shared_cpus => Ok(cells),
        (_, actual) if actual != dedicated => mismatch("dedicated CPUs", dedicated, actual),
        _ => Ok(cells),
    }
}

impl ResourceProvider {
    pub(super) fn has(&self, name: &str) -> bool {
        self.traits.contains(name)
    }

    /// How much more of a class can be allocated.
    pub(super) fn free(&self, class: &str) -> u64 {
        let size = self.inventories.get(class).map_or(0, ClassInventory::size);
        size.saturating_sub(self.usages.get(class).copied().unwrap_or(0))
    }
}

impl ClassInventory {
    /// How much can be allocated in all.
    fn size(&self) -> u64 {
        (self.total.saturating_sub(self.reserved) as f64 * self.allocation_ratio) as u64
    }

    pub(super) fn allows(&self, amount: u64) -> bool {
        (self.min_unit..=self.max_unit).contains(&amount) && amount.is_multiple_of(self.step_size)
    }
}
