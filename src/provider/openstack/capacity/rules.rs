//! What a Region says of its cloud's hosts and scheduler, because no API shows it.

use std::collections::BTreeMap;

use crate::manifest::capacity::{NumaPolicy, Scheduler};

/// A Region's description of its hosts and its scheduler.
#[derive(Clone, Debug, Default)]
pub struct CapacityRules {
    pub pci_aliases: Vec<PciAlias>,
    pub hosts: Vec<HostShape>,
    pub scheduler: Option<Scheduler>,
}

/// What Nova's configuration says of a PCI alias.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PciAlias {
    pub name: String,
    pub resource_class: Option<String>,
    pub traits: Vec<String>,
    pub numa_policy: NumaPolicy,
}

/// The hardware of some hosts that are alike.
#[derive(Clone, Debug, Default)]
pub struct HostShape {
    /// One that ends in `*` stands for every name that starts so.
    pub names: Vec<String>,
    pub cells: Vec<Cell>,
}

/// A NUMA node.
#[derive(Clone, Debug, Default)]
pub struct Cell {
    /// With the huge pages.
    pub memory_mib: u64,
    pub shared_cpus: u64,
    pub dedicated_cpus: u64,
    /// The MiB in huge pages, by the size of a page in KiB.
    pub huge_pages: BTreeMap<u64, u64>,
    /// By PCI alias.
    pub devices: BTreeMap<String, u64>,
}

impl HostShape {
    pub(super) fn aliases(&self) -> impl Iterator<Item = &String> {
        self.cells.iter().flat_map(|cell| cell.devices.keys())
    }
}

pub(super) fn is_named(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}
