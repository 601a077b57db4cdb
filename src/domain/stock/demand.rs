//! What Nova asks of Placement for one server of a flavor.

use std::collections::{BTreeMap, BTreeSet};

use crate::domain::flavor::RawFlavor;
use crate::domain::gpu::{PCI_ALIAS, alias_items};
use crate::domain::text::excerpt;

/// More than any server has, so that a wrong count cannot make the work endless.
const MAX_GROUPS: usize = 128;

/// Extra specs that Nova turns into a trait: the key, the value, and the trait, with `!` if forbidden.
const IMPLIED_TRAITS: [(&str, &str, &str); 4] = [
    ("hw:cpu_thread_policy", "isolate", "!HW_CPU_HYPERTHREADING"),
    ("hw:cpu_thread_policy", "require", "HW_CPU_HYPERTHREADING"),
    ("hw:pci_numa_affinity_policy", "socket", "COMPUTE_SOCKET_PCI_NUMA_AFFINITY"),
    ("os:secure_boot", "required", "COMPUTE_SECURITY_UEFI_SECURE_BOOT"),
];
/// The starts of the extra specs that rule out hosts in ways that we do not follow.
const UNCOUNTED: [&str; 7] = [
    "accel:",
    "aggregate_instance_extra_specs:",
    "capabilities:",
    "hw:maxphysaddr_mode",
    "hw:mem_encryption",
    "hw:pmem",
    "hw:tpm_version",
];

/// What Nova's configuration says of a PCI alias. No API tells.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PciAlias {
    pub name: String,
    pub resource_class: String,
    pub traits: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Demand {
    /// Its resources may each come from any provider of the host.
    pub loose: Group,
    /// The resources of each come from one provider.
    pub granular: Vec<Group>,
    /// Whether no two of those may share a provider.
    pub isolate: bool,
}

/// A request group.
#[derive(Clone, Debug, Default)]
pub struct Group {
    pub resources: BTreeMap<String, u64>,
    pub required: BTreeSet<String>,
    pub forbidden: BTreeSet<String>,
}

impl Group {
    /// With `!` in front, it is forbidden.
    fn add_trait(&mut self, name: &str) {
        match name.strip_prefix('!') {
            Some(name) => self.forbidden.insert(name.to_owned()),
            None => self.required.insert(name.to_owned()),
        };
    }
}

impl Demand {
    /// How much of a resource class it takes in all.
    pub fn total(&self, class: &str) -> u64 {
        let amounts =
            self.granular.iter().chain([&self.loose]).filter_map(|it| it.resources.get(class));
        amounts.copied().fold(0, u64::saturating_add)
    }

    /// Fails, with the reason, where Placement alone cannot tell what fits.
    pub fn of(flavor: &RawFlavor, aliases: &[PciAlias]) -> Result<Self, String> {
        let mut groups = stated_groups(flavor)?;
        let mut loose = groups.remove("").unwrap_or_default();
        let is_stated = |class: &str| {
            groups.values().chain([&loose]).any(|group| group.resources.contains_key(class))
        };
        let mut implied = cpus(flavor)?;
        implied.retain(|_| !is_stated("VCPU") && !is_stated("PCPU"));
        let disks = [flavor.disk_gb, flavor.ephemeral_gb, flavor.swap_mib.div_ceil(1024)];
        let others = [
            ("MEMORY_MB", flavor.memory_mib),
            ("DISK_GB", disks.into_iter().fold(0, u64::saturating_add)),
        ];
        implied.extend(others.into_iter().filter(|(class, _)| !is_stated(class)));
        loose
            .resources
            .extend(implied.into_iter().map(|(class, amount)| (class.to_owned(), amount)));

        let mut granular: Vec<Group> =
            groups.into_values().chain(devices(flavor, aliases)?).collect();
        for group in granular.iter_mut().chain([&mut loose]) {
            group.resources.retain(|_, amount| *amount > 0);
        }
        granular.retain(|group| !group.resources.is_empty());
        if granular.len() > MAX_GROUPS || granular.is_empty() && loose.resources.is_empty() {
            return Err(format!("it must ask Placement for 1 to {MAX_GROUPS} groups of resources"));
        }
        let isolate = flavor.extra_specs.get("group_policy").is_some_and(|it| it == "isolate");
        Ok(Self { loose, granular, isolate })
    }
}

/// The groups of `resources:`, `resources1:`, `trait_a:` and their like, by suffix.
fn stated_groups(flavor: &RawFlavor) -> Result<BTreeMap<&str, Group>, String> {
    let mut groups: BTreeMap<&str, Group> = BTreeMap::new();
    for (key, value) in &flavor.extra_specs {
        let Some((prefix, name)) = key.split_once(':') else { continue };
        let unusable = || format!("its extra spec {} has a value that Nova refuses", excerpt(key));
        if let Some(suffix) = prefix.strip_prefix("resources") {
            let amount = value.trim().parse().map_err(|_| unusable())?;
            groups.entry(suffix).or_default().resources.insert(name.to_owned(), amount);
        } else if let Some(suffix) = prefix.strip_prefix("trait") {
            let group = groups.entry(suffix).or_default();
            match value.as_str() {
                "required" => group.required.insert(name.to_owned()),
                "forbidden" => group.forbidden.insert(name.to_owned()),
                _ => return Err(unusable()),
            };
        } else if let Some((.., name)) =
            IMPLIED_TRAITS.iter().find(|it| it.0 == key && it.1 == value)
        {
            groups.entry("").or_default().add_trait(name);
        } else if UNCOUNTED.iter().any(|start| key.starts_with(start)) {
            return Err(format!("regiond cannot tell which hosts meet its {}", excerpt(key)));
        }
    }
    Ok(groups)
}

fn cpus(flavor: &RawFlavor) -> Result<Vec<(&'static str, u64)>, String> {
    let spec = |key| flavor.extra_specs.get(key).map(String::as_str);
    let emulator = u64::from(spec("hw:emulator_threads_policy") == Some("isolate"));
    match spec("hw:cpu_policy") {
        Some("dedicated") => Ok(vec![("PCPU", u64::from(flavor.cpus) + emulator)]),
        Some("mixed") => Err("its mix of shared and dedicated CPUs is not counted".to_owned()),
        _ => Ok(vec![("VCPU", flavor.cpus.into())]),
    }
}

/// Each device is a group of its own.
fn devices(flavor: &RawFlavor, aliases: &[PciAlias]) -> Result<Vec<Group>, String> {
    let mut groups = Vec::new();
    for item in flavor.extra_specs.get(PCI_ALIAS).into_iter().flat_map(|it| alias_items(it)) {
        let (name, count) = item.rsplit_once(':').unwrap_or((&item, ""));
        let unusable = || format!("its extra spec {PCI_ALIAS} has a value that Nova refuses");
        let count: usize = count.parse().map_err(|_| unusable())?;
        let alias = aliases.iter().find(|alias| alias.name == name).ok_or_else(|| {
            format!(
                "its PCI alias {:?} has no resource class; add it to compute.pciAliases",
                excerpt(name)
            )
        })?;
        let mut group =
            Group { resources: [(alias.resource_class.clone(), 1)].into(), ..Group::default() };
        alias.traits.iter().for_each(|name| group.add_trait(name));
        let room = (MAX_GROUPS + 1).saturating_sub(groups.len());
        groups.extend(std::iter::repeat_n(group, count.min(room)));
    }
    Ok(groups)
}
