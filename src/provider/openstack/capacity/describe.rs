//! Checks what a Region says of its hosts and PCI aliases.

use std::collections::BTreeMap;

use super::{CapacityRules, Cell, HostShape, PciAlias};
use crate::domain::text::excerpt;
use crate::domain::units::{MIB, parse_bytes};
use crate::manifest::capacity::{HostGroup, NumaNode, PciAliasRule};
use crate::manifest::fields::memory;
use crate::manifest::region::Compute;

const MAX_NUMA_NODES: usize = 64;

/// Errors name the field by its path below `compute`.
pub fn check(compute: &Compute) -> Result<CapacityRules, String> {
    let hosts = compute.hosts.iter().enumerate();
    let hosts =
        hosts.map(|(index, it)| shape(it).map_err(|error| format!("hosts[{index}].{error}")));
    Ok(CapacityRules {
        pci_aliases: pci_aliases(&compute.pci_aliases)?,
        hosts: hosts.collect::<Result<_, _>>()?,
        scheduler: compute.scheduler.clone(),
    })
}

fn pci_aliases(rules: &[PciAliasRule]) -> Result<Vec<PciAlias>, String> {
    let is_class = |name: &String| {
        let is_allowed = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
        !name.is_empty() && name.chars().all(is_allowed)
    };
    let mut aliases: Vec<PciAlias> = Vec::new();
    for (index, rule) in rules.iter().cloned().enumerate() {
        let PciAliasRule { name, resource_class, traits, numa_policy } = rule;
        let at = format!("pciAliases[{index}]");
        if !resource_class.iter().all(is_class) {
            return Err(format!(
                "{at}.resourceClass must be as Placement has it, like CUSTOM_H100"
            ));
        }
        if aliases.iter().any(|earlier| earlier.name == name) {
            return Err(format!("{at}.name {name:?} is listed twice; remove one"));
        }
        aliases.push(PciAlias { name, resource_class, traits, numa_policy });
    }
    Ok(aliases)
}

fn shape(group: &HostGroup) -> Result<HostShape, String> {
    let is_pattern = |name: &String| !name.is_empty() && !name.trim_end_matches('*').contains('*');
    if group.names.is_empty() || !group.names.iter().all(is_pattern) {
        return Err("names must list hosts, such as gpu-01 or gpu-*, with * only at the end".into());
    }
    if !(1..=MAX_NUMA_NODES).contains(&group.numa_nodes.len()) {
        return Err(format!("numaNodes must have 1 to {MAX_NUMA_NODES} entries"));
    }
    let cells = group.numa_nodes.iter().enumerate();
    let cells =
        cells.map(|(index, it)| cell(it).map_err(|error| format!("numaNodes[{index}].{error}")));
    Ok(HostShape { names: group.names.clone(), cells: cells.collect::<Result<_, _>>()? })
}

fn cell(node: &NumaNode) -> Result<Cell, String> {
    let memory_mib = memory("memory", Some(&node.memory))?.unwrap_or(0) / MIB;
    let mut huge_pages = BTreeMap::new();
    for (size, count) in &node.huge_pages {
        let bytes = parse_bytes(size).ok().filter(|it| it.is_power_of_two() && *it >= MIB);
        let bytes = bytes.ok_or_else(|| {
            format!("hugePages has the size {:?}; write one like 2Mi or 1Gi", excerpt(size))
        })?;
        huge_pages.insert(bytes / 1024, (bytes / MIB).saturating_mul((*count).into()));
    }
    if huge_pages.values().copied().fold(0, u64::saturating_add) > memory_mib {
        return Err("hugePages come to more than its memory; give the number of pages".into());
    }
    Ok(Cell {
        memory_mib,
        shared_cpus: node.shared_cpus.into(),
        dedicated_cpus: node.dedicated_cpus.into(),
        huge_pages,
        devices: node.pci_devices.iter().map(|(alias, n)| (alias.clone(), (*n).into())).collect(),
    })
}
