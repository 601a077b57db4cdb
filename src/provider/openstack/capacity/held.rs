//! Counts that leave room for held servers.
//!
//! This turns hosts and flavors into plain amounts of resources, for [`Room`] to work on.

use std::collections::{BTreeMap, BTreeSet};

use super::bounds::{Bounds, Doubt, saturating_sum};
use super::demand::{Demand, Unusable};
use super::host::Host;
use super::{Counter, HostCapacity, SHARING_TRAIT, total};
use crate::domain::flavor::RawFlavor;
use crate::domain::hold::Held;
use crate::domain::hold::room::{Rival, Room, Slot};

/// Something that held servers take.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Resource {
    Class(String),
    /// Shared and dedicated together, since a host with no `PCPU` gives both from its `VCPU`.
    Cpus,
    /// The PCI devices of an alias that Placement does not track.
    Devices(String),
}

/// All that is held in one cloud.
pub struct Holds<'a> {
    resources: Vec<Resource>,
    /// For each host, what is free of each of those.
    free: Vec<Vec<u64>>,
    /// The places of those that a sharing provider has.
    shared: Vec<usize>,
    /// With the ID of each one's flavor.
    rivals: Vec<(&'a str, Rival)>,
    /// Whether some flavor is held whose demand is not known.
    has_unknown: bool,
}

impl<'a> Holds<'a> {
    /// No server can be booted of a flavor that is gone or that Nova refuses, so those take nothing.
    pub fn new(counter: &Counter, raw: &BTreeMap<&str, &RawFlavor>, held: &'a [Held]) -> Self {
        let (mut known, mut has_unknown) = (Vec::new(), false);
        for (held, flavor) in held.iter().filter_map(|it| Some((it, *raw.get(&*it.flavor)?))) {
            match counter.demand_of(flavor) {
                Ok(demand) => known.push((held, flavor, demand)),
                Err(cause) => has_unknown |= !matches!(cause, Unusable::Refused(_)),
            }
        }
        let resources: BTreeSet<_> = known.iter().flat_map(|it| Resource::all_in(&it.2)).collect();
        let resources = Vec::from_iter(resources);

        let rival = |(held, flavor, demand): &(&'a Held, &RawFlavor, Demand)| {
            let fits = |host: &Host| match (held.zone.as_deref(), host.zone) {
                (Some(wanted), Some(zone)) if wanted != zone => 0,
                _ => counter.capacity_on(host, flavor, demand).servers.high(),
            };
            let takes = resources.iter().map(|it| it.taken_by(demand)).collect();
            let fits = counter.hosts.iter().map(fits).collect();
            (held.flavor.as_str(), Rival::new(held.servers, takes, fits))
        };
        let free_on = |host| resources.iter().map(|it| it.free_on(host, counter)).collect();
        let providers = counter.hosts.iter().flat_map(|host| &host.providers);
        let sharing = providers.filter(|provider| provider.has(SHARING_TRAIT));
        let sharing: BTreeSet<_> = sharing.flat_map(|it| it.inventories.keys()).collect();
        let is_shared =
            |it: &usize| matches!(&resources[*it], Resource::Class(it) if sharing.contains(it));
        Self {
            free: counter.hosts.iter().map(free_on).collect(),
            shared: (0..resources.len()).filter(is_shared).collect(),
            rivals: known.iter().map(rival).collect(),
            has_unknown,
            resources,
        }
    }

    /// What is left for a flavor of `capacities`, each of which comes with its host's place.
    pub fn leave<'d>(
        &self,
        (flavor, demand): (&RawFlavor, &Demand),
        hosts: &[Host],
        capacities: impl Iterator<Item = (usize, HostCapacity<'d>)>,
    ) -> Bounds<'d> {
        let open = Vec::from_iter(capacities.filter(|(_, it)| !it.servers.is_zero()));
        let slots = Vec::from_iter(open.iter().map(|(host, capacity)| Slot {
            host: *host,
            free: &self.free[*host],
            low: capacity.servers.low(),
            high: capacity.servers.high(),
            is_pooled: is_pooled(demand, &hosts[*host]),
        }));
        let needs = Vec::from_iter(self.resources.iter().map(|it| it.taken_by(demand)));
        let room = Room { needs: &needs, slots: &slots };
        let (own, others): (Vec<_>, Vec<_>) = self.rivals.iter().partition(|it| it.0 == flavor.id);
        let others = Vec::from_iter(others.into_iter().map(|(_, rival)| rival));

        // A sharing provider also serves the held servers that land on other hosts.
        let from_shared =
            saturating_sum(self.shared.iter().filter(|it| needs[**it] > 0).map(|&it| {
                let taken =
                    others.iter().map(|rival| rival.takes[it].saturating_mul(rival.servers));
                saturating_sum(taken).div_ceil(needs[it])
            }));
        let drained = open.iter().map(|(_, capacity)| HostCapacity {
            shared: capacity.shared.map(|(id, servers)| (id, servers.saturating_sub(from_shared))),
            ..*capacity
        });
        let before = total(open.iter().map(|(_, capacity)| *capacity));
        let mut low = total(drained).low().saturating_sub(room.most_lost(&others));
        let mut high = before.high().min(room.most_left(&others));
        // One of its own flavor takes exactly one place, wherever it lands.
        for (fewest, most) in own.into_iter().map(|(_, rival)| rival.among(&slots)) {
            (low, high) = (low.saturating_sub(most), high.saturating_sub(fewest));
        }
        let low = if self.has_unknown { 0 } else { low };
        Bounds::between(low, high, before.doubt().unwrap_or(Doubt::Held))
    }
}

/// Whether the host's totals alone say how many fit.
fn is_pooled(demand: &Demand, host: &Host) -> bool {
    let has_one_source = |class: &String| {
        host.providers.iter().filter(|it| it.inventories.contains_key(class)).count() == 1
    };
    demand.numa.is_none()
        && demand.devices.iter().all(|devices| devices.class.is_some())
        && demand.classes().all(has_one_source)
}

impl Resource {
    fn all_in(demand: &Demand) -> impl Iterator<Item = Self> {
        let untracked = demand.devices.iter().filter(|devices| devices.class.is_none());
        let devices = untracked.map(|devices| Self::Devices(devices.alias.clone()));
        demand.classes().cloned().map(Self::Class).chain(devices).chain([Self::Cpus])
    }

    fn taken_by(&self, demand: &Demand) -> u64 {
        match self {
            Self::Class(class) => demand.total(class),
            Self::Cpus => demand.total("VCPU").saturating_add(demand.total("PCPU")),
            Self::Devices(alias) => {
                demand.devices.iter().find(|it| it.alias == *alias).map_or(0, |it| it.count)
            }
        }
    }

    /// The most that may be free.
    fn free_on(&self, host: &Host, counter: &Counter) -> u64 {
        let free = |class| saturating_sum(host.providers.iter().map(|it| it.free(class)));
        match (self, host.cells) {
            (Self::Class(class), _) if class == "PCPU" && host.total(class) == 0 => free("VCPU"),
            (Self::Class(class), _) => free(class),
            (Self::Cpus, _) => free("VCPU").saturating_add(free("PCPU")),
            (Self::Devices(alias), Ok(cells)) if counter.described.contains(alias) => {
                saturating_sum(cells.iter().filter_map(|cell| cell.devices.get(alias).copied()))
            }
            (Self::Devices(_), _) => u64::MAX,
        }
    }
}
