//! How many servers a host's NUMA nodes, huge pages and PCI devices can take.
//!
//! Placement knows a host only as a whole, so this works from the Region's description. It also
//! tells how much the running servers use, but not where. The lower bound therefore puts that use
//! wherever it does the most harm.

use std::collections::BTreeSet;

use super::bounds::{Bounds, Doubt, saturating_sum};
use super::demand::{Demand, Devices};
use super::host::Host;
use super::numa::{NodeDemand, Numa, Pages};
use super::rules::Cell;
use crate::manifest::capacity::NumaPolicy;

const SMALL_PAGE_KIB: u64 = 4;

/// One resource that a server takes from each of its NUMA nodes.
struct Limit {
    /// For each node, the pools that it can come from. One server takes it from one pool.
    pools: Vec<Vec<u64>>,
    need: u64,
    /// How much of all the pools may be gone already.
    used: u64,
}

/// `described` has the PCI aliases that the description of some host lists.
pub fn count<'a>(demand: &'a Demand, host: &'a Host, described: &BTreeSet<&String>) -> Bounds<'a> {
    let devices = demand.devices.iter().filter(|devices| devices.class.is_none());
    let untracked = devices.map(|devices| match host.cells {
        Ok(cells) if described.contains(&devices.alias) => {
            let servers = on_host(devices, cells) / devices.count;
            let sure = if host.is_idle() { servers } else { 0 };
            Bounds::between(sure, servers, Doubt::Busy(host.name()))
        }
        Err(doubt @ Doubt::Misdescribed { .. }) => Bounds::unknown(doubt),
        _ => Bounds::unknown(Doubt::UnseenDevices(&devices.alias)),
    });
    let nodes = demand.numa.as_ref().map(|numa| match host.cells {
        Ok(cells) => on_nodes(numa, &demand.devices, host, cells, described),
        Err(doubt) => Bounds::unknown(doubt),
    });
    untracked.chain(nodes).fold(Bounds::UNLIMITED, Bounds::min)
}

/// The free capacity on a host that Placement refuses. That is none, unless the host has devices that it alone
/// does not report: the scheduler may not ask Placement for those.
pub fn unreported_devices<'a>(demand: &'a Demand, host: &'a Host) -> Bounds<'a> {
    let unreported =
        demand.devices.iter().filter(|it| it.class.is_some_and(|it| host.total(it) == 0));
    let capacity = |devices: &'a Devices| {
        let servers = on_host(devices, host.cells.unwrap_or_default()) / devices.count;
        Bounds::between(0, servers, Doubt::Unreported { host: host.name(), alias: &devices.alias })
    };
    unreported.map(capacity).reduce(Bounds::min).unwrap_or(Bounds::ZERO)
}

fn on_host(devices: &Devices, cells: &[Cell]) -> u64 {
    saturating_sum(cells.iter().filter_map(|cell| cell.devices.get(&devices.alias).copied()))
}

fn on_nodes<'a>(
    numa: &Numa,
    devices: &'a [Devices],
    host: &'a Host,
    cells: &[Cell],
    described: &BTreeSet<&String>,
) -> Bounds<'a> {
    // A server that spans every node can use any device of the host.
    let must_be_near =
        |it: &&Devices| it.policy != NumaPolicy::Preferred && numa.nodes < cells.len();
    let mut near = Vec::new();
    let mut doubt = numa.doubt.map(Doubt::ExtraSpec);
    for devices in devices.iter().filter(must_be_near) {
        let is_located = match devices.class {
            Some(class) => {
                devices.traits.is_empty() && on_host(devices, cells) == host.total(class)
            }
            None => described.contains(&devices.alias),
        };
        if !is_located {
            doubt = Some(Doubt::DevicesOnNodes { host: host.name(), alias: &devices.alias });
        } else if numa.nodes > 1 || devices.policy == NumaPolicy::Socket {
            doubt = Some(Doubt::NumaNodes(host.name()));
        } else {
            near.push(devices);
        }
    }

    // A description gives memory in round figures, and the difference may be on any node.
    let memory = saturating_sum(cells.iter().map(|cell| cell.memory_mib));
    let surplus = host.total("MEMORY_MB").checked_signed_diff(memory).unwrap_or(i64::MIN);
    let limits = |demand, adjustment| {
        let devices = near.iter().map(|devices| Limit::of_devices(devices, host, cells));
        let mut limits = Limit::of_server(numa, demand, host, cells, adjustment);
        limits.extend(devices);
        limits
    };
    let (best, worst) = (limits(numa.least, surplus.max(0)), limits(numa.most, surplus.min(0)));
    let spread = |limits: &[Limit], is_use_on_every_node: bool| {
        let on_node = |node| limits.iter().map(|it| it.slots(node, is_use_on_every_node)).min();
        let slots = (0..cells.len()).map(|node| on_node(node).unwrap_or(u64::MAX)).collect();
        Bounds::spread(slots, numa.nodes, Doubt::NumaNodes(host.name()))
    };
    let high = spread(&best, false).high();
    match doubt {
        Some(doubt) => Bounds::between(0, high, doubt),
        None if host.is_idle() => {
            Bounds::between(spread(&worst, false).low(), high, Doubt::NumaNodes(host.name()))
        }
        None => {
            let left = if numa.nodes == 1 { fewest_left(&worst, cells.len()) } else { 0 };
            Bounds::between(spread(&worst, true).low().max(left), high, Doubt::Busy(host.name()))
        }
    }
}

/// For servers of one node: the capacity of the idle host, less the most that each limit's use can spoil.
fn fewest_left(limits: &[Limit], nodes: usize) -> u64 {
    let on_node = |node| limits.iter().map(|limit| limit.slots(node, false)).min().unwrap_or(0);
    let idle: Vec<u64> = (0..nodes).map(on_node).collect();
    let spoilt = saturating_sum(limits.iter().map(|limit| limit.most_spoilt(&idle)));
    saturating_sum(idle.into_iter()).saturating_sub(spoilt)
}

impl Limit {
    /// The limits on CPUs and memory, as in Nova's `_numa_fit_instance_cell`. Each node's ordinary
    /// memory is taken to differ from its description by `adjustment` MiB.
    fn of_server(
        numa: &Numa,
        demand: NodeDemand,
        host: &Host,
        cells: &[Cell],
        adjustment: i64,
    ) -> Vec<Self> {
        let limit = |need, used, pools: &dyn Fn(&Cell) -> Vec<u64>| Self {
            pools: cells.iter().map(pools).collect(),
            need,
            used,
        };
        let memory = |cell: &Cell| cell.memory_mib.saturating_add_signed(adjustment);
        let small = |cell: &Cell| {
            memory(cell).saturating_sub(saturating_sum(cell.huge_pages.values().copied()))
        };
        let pages = |cell: &Cell| {
            let all = cell.huge_pages.iter().map(|(kib, mib)| (*kib, *mib));
            let is_usable = |&(kib, _): &(u64, u64)| {
                let is_wanted = match numa.pages.unwrap_or(Pages::Small) {
                    Pages::Small => kib == SMALL_PAGE_KIB,
                    Pages::Large => kib != SMALL_PAGE_KIB,
                    Pages::Any => true,
                    Pages::Kib(wanted) => kib == wanted,
                };
                is_wanted && demand.memory_mib.saturating_mul(1024).is_multiple_of(kib)
            };
            all.chain([(SMALL_PAGE_KIB, small(cell))]).filter(is_usable).map(|it| it.1).collect()
        };
        let used_memory = host.used("MEMORY_MB");
        let mut limits = Vec::new();
        if numa.is_pinned || numa.pages.is_some() {
            limits.push(limit(demand.memory_mib, used_memory, &pages));
        }
        if numa.is_pinned {
            let class = if host.total("PCPU") == 0 { "VCPU" } else { "PCPU" };
            // On such a host, Placement does not count the CPUs of emulators and idle threads.
            let used = host.used(class).saturating_mul(if class == "VCPU" { 3 } else { 1 });
            limits.push(limit(demand.cpus, used, &|cell| vec![cell.dedicated_cpus]));
            return limits;
        }
        // Servers may overcommit a node together, but none may do so alone.
        let overcommitted = |class, amount: u64, fits_alone: bool| {
            Vec::from_iter(fits_alone.then_some((amount as f64 * host.ratio(class)) as u64))
        };
        limits.push(limit(demand.cpus, host.used("VCPU"), &|cell| {
            overcommitted("VCPU", cell.shared_cpus, demand.cpus <= cell.shared_cpus)
        }));
        limits.push(limit(demand.memory_mib, used_memory, &|cell| {
            let fits_alone = numa.pages.is_some() || demand.memory_mib <= small(cell);
            overcommitted("MEMORY_MB", memory(cell), fits_alone)
        }));
        limits
    }

    fn of_devices(devices: &Devices, host: &Host, cells: &[Cell]) -> Self {
        let pools = |cell: &Cell| Vec::from_iter(cell.devices.get(&devices.alias).copied());
        let used = devices.class.map_or(u64::MAX, |class| host.taken(class));
        Self { pools: cells.iter().map(pools).collect(), need: devices.count, used }
    }

    /// How many servers one node has enough for, with none or all of the use on it.
    fn slots(&self, node: usize, bears_all_use: bool) -> u64 {
        let used = if bears_all_use { self.used } else { 0 };
        let slots = |pool: &u64| pool.saturating_sub(used).checked_div(self.need);
        saturating_sum(self.pools[node].iter().map(|pool| slots(pool).unwrap_or(u64::MAX)))
    }

    /// The most of the `idle` nodes' slots that its use can take away, wherever it lies.
    fn most_spoilt(&self, idle: &[u64]) -> u64 {
        // A node's first slot goes with one unit more than it has to spare, and each other with `need`.
        let first = |(pools, &slots): (&Vec<u64>, &u64)| match pools.as_slice() {
            [only] => vec![only.saturating_sub(slots.saturating_mul(self.need)).saturating_add(1)],
            several => vec![1; several.len()],
        };
        let with_capacity = self.pools.iter().zip(idle).filter(|(_, slots)| **slots > 0);
        let mut costs: Vec<u64> = with_capacity.flat_map(first).collect();
        costs.sort_unstable();
        let (mut left, mut most) = (self.used, 0);
        for (nodes, cost) in (1..).zip(costs) {
            let Some(rest) = left.checked_sub(cost) else { break };
            left = rest;
            most = most.max(left.checked_div(self.need).unwrap_or(0).saturating_add(nodes));
        }
        most
    }
}
