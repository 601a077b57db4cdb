//! What Nova asks of a host for one server of a flavor.

use std::collections::{BTreeMap, BTreeSet};

use super::numa::Numa;
use super::rules::PciAlias;
use crate::domain::flavor::RawFlavor;
use crate::domain::gpu::{PCI_ALIAS, alias_items};
use crate::domain::text::excerpt;
use crate::manifest::capacity::NumaPolicy;

/// More than any server has, so that a wrong count cannot make the work endless.
const MAX_GROUPS: u64 = 128;
const HYPERTHREADING: &str = "HW_CPU_HYPERTHREADING";

/// Extra specs that Nova turns into a required trait: the key, the value and the trait.
const IMPLIED_TRAITS: [(&str, &str, &str); 3] = [
    ("hw:pci_numa_affinity_policy", "socket", "COMPUTE_SOCKET_PCI_NUMA_AFFINITY"),
    ("hw:sound_model", "virtio", "COMPUTE_SOUND_MODEL_VIRTIO"),
    ("os:secure_boot", "required", "COMPUTE_SECURITY_UEFI_SECURE_BOOT"),
];
/// The starts of the extra specs that rule out hosts in ways that we do not follow.
const UNFOLLOWED: [&str; 10] = [
    "accel:",
    "hw:cpu_dedicated_mask",
    "hw:cpu_realtime",
    "hw:ephemeral_encryption",
    "hw:locked_memory",
    "hw:maxphysaddr_",
    "hw:mem_encryption",
    "hw:pmem",
    "hw:tpm_",
    "hw:virtio_packed_ring",
];

/// The starts of those that Nova's default filter on capabilities compares with a host's own facts.
const HOST_FACTS: [&str; 8] =
    ["capabilities:", "cpu_arch", "cpu_info", "free_", "host", "hypervisor_", "num_", "vcpus_"];

/// Why a flavor has no demand to count.
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("Nova refuses it, because {0}")]
    Refused(&'static str),
    #[error("its extra spec {} has a value that is not valid; correct it", excerpt(.0))]
    Invalid(String),
    #[error("regiond counts flavors that ask Placement for 1 to {MAX_GROUPS} groups of resources")]
    Groups,
}

/// All that one server needs.
#[derive(Debug)]
pub struct Demand<'a> {
    /// Its resources may each come from any provider of the host.
    pub(super) loose: Group,
    /// What takes the place of `loose` on a host that has no `PCPU`.
    pub(super) fallback: Option<Group>,
    /// The resources of each come from one provider.
    pub(super) granular: Vec<Group>,
    /// Whether no two of those may share a provider.
    pub(super) isolate: bool,
    pub(super) devices: Vec<Devices<'a>>,
    pub(super) numa: Option<Numa>,
    /// An extra spec that may rule out any host.
    pub(super) doubt: Option<&'a str>,
}

/// A request group.
#[derive(Clone, Debug, Default)]
pub struct Group {
    pub resources: BTreeMap<String, u64>,
    pub required: BTreeSet<String>,
    pub forbidden: BTreeSet<String>,
}

/// The PCI devices of one alias.
#[derive(Debug)]
pub struct Devices<'a> {
    pub alias: String,
    pub count: u64,
    /// `None` if Placement does not track them, or the Region does not name their class.
    pub class: Option<&'a String>,
    pub traits: &'a [String],
    pub policy: NumaPolicy,
}

impl<'a> Demand<'a> {
    /// `is_tracked` says whether Placement has any of a resource class.
    pub fn of(
        flavor: &'a RawFlavor,
        aliases: &'a [PciAlias],
        is_tracked: impl Fn(&String) -> bool,
    ) -> Result<Self, Unusable> {
        let mut groups = stated_groups(flavor)?;
        let mut loose = groups.remove("").unwrap_or_default();
        let mut granular: Vec<Group> = groups.into_values().collect();
        let is_stated = |class: &str| {
            granular.iter().chain([&loose]).any(|group| group.resources.contains_key(class))
        };
        let has_stated_cpus = is_stated("VCPU") || is_stated("PCPU");
        let disks = [flavor.disk_gb, flavor.ephemeral_gb, flavor.swap_mib.div_ceil(1024)];
        let disk = disks.into_iter().fold(0, u64::saturating_add);
        let implied = [("MEMORY_MB", flavor.memory_mib), ("DISK_GB", disk)].into_iter();
        let implied: Vec<_> = implied.filter(|(class, _)| !is_stated(class)).collect();
        loose.resources.extend(implied.into_iter().map(|(class, n)| (class.to_owned(), n)));

        for group in granular.iter_mut().chain([&mut loose]) {
            group.resources.retain(|_, amount| *amount > 0);
        }
        let has_traits = |group: &Group| !group.required.is_empty() || !group.forbidden.is_empty();
        if granular.iter().any(|group| group.resources.is_empty() && has_traits(group)) {
            return Err(Unusable::Refused("one of its request groups has traits and no resources"));
        }
        granular.retain(|group| !group.resources.is_empty());
        if granular.len() > 1 && flavor.spec("group_policy").is_none() {
            return Err(Unusable::Refused("it has several request groups and no group_policy"));
        }
        let stated = |class| total(granular.iter().chain([&loose]), class);
        check_cpu_specs(flavor, stated("VCPU"), stated("PCPU"))?;
        let numa = Numa::of(flavor, stated("PCPU") > 0)?;
        let fallback = match has_stated_cpus {
            true => None,
            false => add_cpus(&mut loose, flavor),
        };

        let devices = devices(flavor, aliases, is_tracked)?;
        granular.extend(devices.iter().flat_map(Devices::groups));
        let is_empty = granular.is_empty() && loose.resources.is_empty();
        if is_empty || granular.len() as u64 > MAX_GROUPS {
            return Err(Unusable::Groups);
        }
        let isolate = flavor.spec("group_policy") == Some("isolate");
        Ok(Self { loose, fallback, granular, isolate, devices, numa, doubt: unfollowed(flavor) })
    }

    /// How much of a resource class it takes in all.
    pub fn total(&self, class: &str) -> u64 {
        total(self.granular.iter().chain([&self.loose]), class)
    }

    /// The resource classes that it takes any of. Some may come twice.
    pub(super) fn classes(&self) -> impl Iterator<Item = &String> {
        self.granular.iter().chain([&self.loose]).flat_map(|group| group.resources.keys())
    }

    pub(super) fn requires(&self, name: &str) -> bool {
        self.granular.iter().chain([&self.loose]).any(|group| group.required.contains(name))
    }
}

impl Devices<'_> {
    /// Each device that Placement tracks is a group of its own.
    fn groups(&self) -> impl Iterator<Item = Group> {
        let group = |class: &String| {
            let (forbidden, required): (Vec<_>, Vec<_>) =
                self.traits.iter().partition(|name| name.starts_with('!'));
            Group {
                resources: [(class.clone(), 1)].into(),
                required: required.into_iter().cloned().collect(),
                forbidden: forbidden.into_iter().map(|name| name.replacen('!', "", 1)).collect(),
            }
        };
        let count = self.count.min(MAX_GROUPS + 1) as usize;
        self.class.map(group).into_iter().flat_map(move |group| std::iter::repeat_n(group, count))
    }
}

fn total<'a>(groups: impl Iterator<Item = &'a Group>, class: &str) -> u64 {
    groups.filter_map(|group| group.resources.get(class)).copied().fold(0, u64::saturating_add)
}

/// The combinations that Nova's API refuses. `shared` and `dedicated` are those in `resources:`.
fn check_cpu_specs(flavor: &RawFlavor, shared: u64, dedicated: u64) -> Result<(), Unusable> {
    let policy = flavor.spec("hw:cpu_policy");
    let is_pinned = dedicated > 0 || matches!(policy, Some("dedicated" | "mixed"));
    let thread_specs = ["hw:cpu_thread_policy", "trait:HW_CPU_HYPERTHREADING"];
    let thread_specs = thread_specs.iter().filter(|key| flavor.spec(key).is_some()).count();
    let isolates_emulator = flavor.spec("hw:emulator_threads_policy") == Some("isolate");
    let faults = [
        (
            policy.is_some() && (shared > 0 || dedicated > 0),
            "it has both hw:cpu_policy and CPUs in resources:",
        ),
        (
            dedicated > 0 && shared.saturating_add(dedicated) != u64::from(flavor.cpus),
            "its CPUs in resources: do not add up to its own",
        ),
        (thread_specs > 1, "it has both a thread policy and the trait for hyperthreading"),
        (
            !is_pinned && (thread_specs > 0 || isolates_emulator),
            "its rules for threads need dedicated CPUs",
        ),
    ];
    faults.into_iter().find(|fault| fault.0).map_or(Ok(()), |(_, why)| Err(Unusable::Refused(why)))
}

/// The groups of `resources:`, `resources1:`, `trait_a:` and their like, by suffix.
fn stated_groups(flavor: &RawFlavor) -> Result<BTreeMap<&str, Group>, Unusable> {
    let mut groups: BTreeMap<&str, Group> = BTreeMap::new();
    for (key, value) in &flavor.extra_specs {
        let Some((prefix, name)) = key.split_once(':') else { continue };
        let invalid = || Unusable::Invalid(key.clone());
        if let Some(suffix) = prefix.strip_prefix("resources") {
            let amount = value.trim().parse().map_err(|_| invalid())?;
            groups.entry(suffix).or_default().resources.insert(name.to_owned(), amount);
        } else if let Some(suffix) = prefix.strip_prefix("trait") {
            let group = groups.entry(suffix).or_default();
            match value.as_str() {
                "required" => group.required.insert(name.to_owned()),
                "forbidden" => group.forbidden.insert(name.to_owned()),
                _ => return Err(invalid()),
            };
        } else if let Some((.., name)) =
            IMPLIED_TRAITS.iter().find(|it| it.0 == key && it.1 == value)
        {
            groups.entry("").or_default().required.insert((*name).to_owned());
        }
    }
    Ok(groups)
}

/// Adds the CPUs that the flavor implies, and returns the group to fall back on if they are pinned.
fn add_cpus(loose: &mut Group, flavor: &RawFlavor) -> Option<Group> {
    let cpus = u64::from(flavor.cpus);
    let mut shared = loose.clone();
    shared.resources.extend((cpus > 0).then(|| ("VCPU".to_owned(), cpus)));
    match flavor.spec("hw:cpu_policy") {
        Some("dedicated") => {}
        // Its mask splits the CPUs. That is a doubt already, and leaving them out keeps the bound.
        Some("mixed") => return None,
        _ => {
            *loose = shared;
            return None;
        }
    }
    let emulator = u64::from(flavor.spec("hw:emulator_threads_policy") == Some("isolate"));
    loose.resources.extend((cpus > 0).then(|| ("PCPU".to_owned(), cpus + emulator)));
    match flavor.spec("hw:cpu_thread_policy") {
        Some("isolate") => loose.forbidden.insert(HYPERTHREADING.to_owned()),
        Some("require") => loose.required.insert(HYPERTHREADING.to_owned()),
        _ => false,
    };
    Some(shared)
}

fn devices<'a>(
    flavor: &RawFlavor,
    aliases: &'a [PciAlias],
    is_tracked: impl Fn(&String) -> bool,
) -> Result<Vec<Devices<'a>>, Unusable> {
    let mut counts: BTreeMap<String, u64> = BTreeMap::new();
    for item in flavor.spec(PCI_ALIAS).into_iter().flat_map(alias_items) {
        let parsed = item.rsplit_once(':').and_then(|(name, n)| Some((name, n.parse().ok()?)));
        let (name, count) = parsed.ok_or_else(|| Unusable::Invalid(PCI_ALIAS.to_owned()))?;
        let total = counts.entry(name.to_owned()).or_default();
        *total = total.saturating_add(count);
    }
    let own_policy = flavor.spec("hw:pci_numa_affinity_policy").and_then(|it| it.parse().ok());
    let devices = |(alias, count): (String, u64)| {
        let rule = aliases.iter().find(|rule| rule.name == alias);
        Devices {
            class: rule.and_then(|rule| rule.resource_class.as_ref()).filter(|it| is_tracked(it)),
            traits: rule.map(|rule| rule.traits.as_slice()).unwrap_or_default(),
            policy: own_policy.or(rule.map(|rule| rule.numa_policy)).unwrap_or_default(),
            alias,
            count,
        }
    };
    Ok(counts.into_iter().filter(|(_, count)| *count > 0).map(devices).collect())
}

fn unfollowed(flavor: &RawFlavor) -> Option<&str> {
    let is_unfollowed = |(key, value): &(&String, &String)| {
        let is_off = ["false", "no", "0"].iter().any(|off| value.eq_ignore_ascii_case(off));
        let is_about_hosts = HOST_FACTS.iter().any(|start| key.starts_with(start));
        is_about_hosts || (!is_off && UNFOLLOWED.iter().any(|start| key.starts_with(start)))
    };
    flavor.extra_specs.iter().find(is_unfollowed).map(|(key, _)| key.as_str())
}
