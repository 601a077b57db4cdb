//! Which flavors are fit to use, and what they offer.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::card::WantedModel;
use super::exclusion::{Reason, Rejection};
use super::gpu::{self, Descriptor, GpuCount, Gpus};
use super::image::canonical_architecture;
use super::rule::{self, Rule, Ruling, membership};
use super::units::MIB;

/// The architecture of a flavor of which nothing else is known.
pub const USUAL_ARCHITECTURE: &str = "x86_64";

/// A flavor as the cloud lists it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RawFlavor {
    pub id: String,
    pub name: String,
    pub cpus: u32,
    pub memory_mib: u64,
    pub disk_gb: u64,
    pub ephemeral_gb: u64,
    pub swap_mib: u64,
    pub private: bool,
    pub disabled: bool,
    pub extra_specs: BTreeMap<String, String>,
}

impl RawFlavor {
    pub fn spec(&self, key: &str) -> Option<&str> {
        self.extra_specs.get(key).map(String::as_str)
    }

    /// The architecture of the hosts that its extra specs confine it to.
    fn architecture(&self) -> Option<String> {
        let by_trait = self.extra_specs.iter().filter(|(_, value)| *value == "required");
        let by_trait = by_trait.filter_map(|(key, _)| key.strip_prefix("trait:HW_ARCH_"));
        let by_capability = ["capabilities:cpu_arch", "capabilities:cpu_info:arch"].into_iter();
        let by_capability = by_capability.filter_map(|key| self.spec(key));
        let mut names = by_trait.chain(by_capability.map(|it| it.trim_start_matches("s==").trim()));
        names.find(|name| !name.contains(' ')).map(canonical_architecture)
    }
}

/// A flavor as it is advertised.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Flavor {
    pub id: String,
    pub name: String,
    pub cpus: u32,
    pub memory_mib: u64,
    /// Zero for a flavor whose disk takes the size of the image or volume.
    pub disk_gb: u64,
    /// Shared in a snapshot, whose flavors have few kinds between them.
    pub gpus: Option<Arc<Gpus>>,
    pub baremetal: bool,
    pub cpu_family: Option<String>,
    pub architecture: Option<String>,
}

/// What an operator states about one flavor, in place of what the cloud says.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub baremetal: bool,
    pub cpus: Option<u32>,
    pub cpu_family: Option<String>,
    pub architecture: Option<String>,
    /// In bytes.
    pub memory: Option<u64>,
    /// A count of zero says that there are none, whatever the descriptors find.
    pub gpus: Option<Gpus>,
}

/// A region's rules for flavors.
#[derive(Clone, Debug, Default)]
pub struct FlavorPolicy {
    /// Empty selects every flavor.
    pub selected_ids: Vec<String>,
    pub excluded_extra_specs: Vec<String>,
    pub min_cpus: u32,
    /// In bytes.
    pub min_memory: u64,
    pub exclude_swap: bool,
    pub include_private: bool,
    pub descriptors: Vec<Descriptor>,
    pub default_architecture: Option<String>,
    /// By flavor ID.
    pub overrides: BTreeMap<String, Overrides>,
}

const RULES: [Rule<FlavorPolicy, RawFlavor>; 7] = [
    Rule {
        name: "enabled",
        reason: Reason::Disabled,
        holds: |_, raw| !raw.disabled,
        facts: |_, raw| {
            format!("it is {} in Nova", if raw.disabled { "disabled" } else { "enabled" })
        },
    },
    Rule {
        name: "public",
        reason: Reason::Private,
        holds: |policy, raw| !raw.private || policy.include_private,
        facts: |policy, raw| match raw.private {
            true => {
                format!("it is private, and compute.includePrivate is {}", policy.include_private)
            }
            false => "it is public".to_owned(),
        },
    },
    Rule {
        name: "selector",
        reason: Reason::NotSelected,
        holds: |policy, raw| {
            policy.selected_ids.is_empty() || policy.selected_ids.contains(&raw.id)
        },
        facts: |policy, raw| {
            membership(&raw.id, &policy.selected_ids, "compute.flavors.selector.ids")
        },
    },
    Rule {
        name: "extra specs",
        reason: Reason::ExcludedExtraSpec,
        holds: |policy, raw| policy.excluded_spec(raw).is_none(),
        facts: |policy, raw| {
            let key = policy.excluded_spec(raw).unwrap_or("none");
            format!("of compute.flavorExtraSpecsExclude, it has {key}")
        },
    },
    Rule {
        name: "CPUs",
        reason: Reason::TooFewCpus,
        holds: |policy, raw| policy.cpus(raw) >= policy.min_cpus,
        facts: |policy, raw| {
            format!("it has {} CPUs, and compute.minCpus is {}", policy.cpus(raw), policy.min_cpus)
        },
    },
    Rule {
        name: "memory",
        reason: Reason::TooLittleMemory,
        holds: |policy, raw| policy.memory_mib(raw) >= policy.min_memory.div_ceil(MIB),
        facts: |policy, raw| {
            let (has, least) = (policy.memory_mib(raw), policy.min_memory.div_ceil(MIB));
            format!("it has {has} MiB, and compute.minMemory is {least} MiB")
        },
    },
    Rule {
        name: "swap",
        reason: Reason::HasSwap,
        holds: |policy, raw| !policy.exclude_swap || raw.swap_mib == 0,
        facts: |policy, raw| {
            format!(
                "it has {} MiB of swap, and compute.excludeSwap is {}",
                raw.swap_mib, policy.exclude_swap
            )
        },
    },
];

impl FlavorPolicy {
    /// Decides on one flavor. Doubts that do not hide it are added to `warnings`.
    pub fn judge(&self, raw: &RawFlavor, warnings: &mut Vec<String>) -> Result<Flavor, Rejection> {
        rule::enforce(&RULES, self, raw)?;
        let GpuCount { gpus, disagreement, .. } = self.count_gpus(raw)?;
        warnings.extend(
            disagreement.map(|why| format!("flavor {:?}: {why}; the first wins", raw.name)),
        );
        let overrides = self.overrides.get(&raw.id).cloned().unwrap_or_default();
        let architecture = overrides.architecture.or_else(|| raw.architecture());
        Ok(Flavor {
            id: raw.id.clone(),
            name: raw.name.clone(),
            cpus: self.cpus(raw),
            memory_mib: self.memory_mib(raw),
            disk_gb: raw.disk_gb,
            gpus: gpus.map(Arc::new),
            baremetal: overrides.baremetal,
            cpu_family: overrides.cpu_family,
            architecture: architecture.or_else(|| self.default_architecture.clone()),
        })
    }

    /// Every step of [`FlavorPolicy::judge`].
    pub fn explain(&self, raw: &RawFlavor) -> Vec<Ruling> {
        let specs: Vec<_> =
            raw.extra_specs.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let specs = if specs.is_empty() { "none".to_owned() } else { specs.join(" ") };
        let count = self.count_gpus(raw).map(|GpuCount { gpus, source, disagreement }| {
            let count = gpus.map_or(0, |gpus| gpus.count);
            let source =
                source.map_or("as no descriptor counts any".into(), |it| format!("from {it}"));
            let doubt = disagreement.map(|why| format!(" ({why})")).unwrap_or_default();
            format!("{count}, {source}{doubt}; its extra specs: {specs}")
        });
        [rule::explain(&RULES, self, raw), vec![Ruling::new("GPUs", count)]].concat()
    }

    pub fn count_gpus(&self, raw: &RawFlavor) -> Result<GpuCount, Rejection> {
        match self.overrides.get(&raw.id).and_then(|stated| stated.gpus.clone()) {
            Some(gpus) => Ok(GpuCount {
                gpus: Some(gpus).filter(|gpus| gpus.count > 0),
                source: Some("compute.flavors.metadata".to_owned()),
                disagreement: None,
            }),
            None => gpu::count(&self.descriptors, &raw.extra_specs)
                .map_err(|error| Reason::InvalidGpuCount.because(error.to_string())),
        }
    }

    fn cpus(&self, raw: &RawFlavor) -> u32 {
        self.overrides.get(&raw.id).and_then(|stated| stated.cpus).unwrap_or(raw.cpus)
    }

    fn memory_mib(&self, raw: &RawFlavor) -> u64 {
        let stated = self.overrides.get(&raw.id).and_then(|stated| stated.memory);
        stated.map_or(raw.memory_mib, |bytes| bytes / MIB)
    }

    fn excluded_spec(&self, raw: &RawFlavor) -> Option<&str> {
        self.excluded_extra_specs
            .iter()
            .map(String::as_str)
            .find(|key| raw.extra_specs.contains_key(*key))
    }
}

impl Flavor {
    /// Zero for a flavor without GPUs.
    pub fn gpu_count(&self) -> u32 {
        self.gpus.as_ref().map_or(0, |gpus| gpus.count)
    }

    pub fn architecture(&self) -> &str {
        self.architecture.as_deref().unwrap_or(USUAL_ARCHITECTURE)
    }

    /// Whole GiB, rounded down.
    pub fn memory_gib(&self) -> u64 {
        self.memory_mib / 1024
    }

    /// Listings go from the smallest flavor to the largest.
    pub fn order(&self) -> impl Ord + '_ {
        (self.gpu_count(), self.cpus, self.memory_mib, &self.name, &self.id)
    }
}

/// What a caller wants of a flavor.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FlavorFilter {
    pub min_gpus: Option<u32>,
    pub max_gpus: Option<u32>,
    pub gpu_vendor: Option<String>,
    pub gpu_model: Option<WantedModel>,
    pub min_cpus: Option<u32>,
    pub min_memory_gib: Option<u64>,
}

impl FlavorFilter {
    /// Whether `flavor` meets every condition. Names match in any letter case.
    pub fn matches(&self, flavor: &Flavor) -> bool {
        let hardware = flavor.gpus.as_ref().map(|gpus| &gpus.hardware);
        self.min_gpus.is_none_or(|least| flavor.gpu_count() >= least)
            && self.max_gpus.is_none_or(|most| flavor.gpu_count() <= most)
            && self.min_cpus.is_none_or(|least| flavor.cpus >= least)
            && self.min_memory_gib.is_none_or(|least| flavor.memory_gib() >= least)
            && is_wanted(&self.gpu_vendor, hardware.and_then(|gpu| gpu.maker()))
            && self.gpu_model.as_ref().is_none_or(|it| hardware.is_some_and(|gpu| gpu.is_model(it)))
    }
}

/// An unknown value never satisfies a wish.
pub(super) fn is_wanted(wish: &Option<String>, actual: Option<&str>) -> bool {
    wish.as_ref().is_none_or(|wish| actual.is_some_and(|actual| actual.eq_ignore_ascii_case(wish)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::expression::Expression;
    use crate::domain::gpu::Hardware;
    use crate::domain::units::GIB;

    fn tiny() -> RawFlavor {
        let extra_specs = [("gpus".to_owned(), "many".to_owned())].into();
        let (id, name) = ("1".into(), "tiny".into());
        RawFlavor { id, name, cpus: 1, memory_mib: 512, swap_mib: 64, extra_specs, ..default() }
    }

    fn default<T: Default>() -> T {
        T::default()
    }

    fn counting_anything() -> FlavorPolicy {
        let expression = Expression::parse("(.*)").unwrap();
        let descriptor = Descriptor {
            property: "gpus".into(),
            expression,
            hardware: default(),
            states_share: false,
        };
        FlavorPolicy { descriptors: vec![descriptor], ..default() }
    }

    fn reason(policy: &FlavorPolicy, raw: &RawFlavor) -> Option<Reason> {
        policy.judge(raw, &mut Vec::new()).err().map(|rejection| rejection.reason)
    }

    #[test]
    fn by_default_only_private_and_disabled_flavors_are_hidden() {
        let private = RawFlavor { private: true, ..tiny() };
        let disabled = RawFlavor { disabled: true, ..tiny() };
        assert_eq!(reason(&default(), &tiny()), None);
        assert_eq!(reason(&default(), &private), Some(Reason::Private));
        assert_eq!(reason(&default(), &disabled), Some(Reason::Disabled));
        assert_eq!(reason(&FlavorPolicy { include_private: true, ..default() }, &private), None);
    }

    #[test]
    fn each_rule_hides_with_its_own_reason() {
        for (policy, expected) in [
            (FlavorPolicy { selected_ids: vec!["2".into()], ..default() }, Reason::NotSelected),
            (
                FlavorPolicy { excluded_extra_specs: vec!["gpus".into()], ..default() },
                Reason::ExcludedExtraSpec,
            ),
            (FlavorPolicy { min_cpus: 2, ..default() }, Reason::TooFewCpus),
            (FlavorPolicy { min_memory: GIB, ..default() }, Reason::TooLittleMemory),
            (FlavorPolicy { exclude_swap: true, ..default() }, Reason::HasSwap),
            (counting_anything(), Reason::InvalidGpuCount),
        ] {
            assert_eq!(reason(&policy, &tiny()), Some(expected));
        }
    }

    #[test]
    fn an_architecture_comes_from_the_extra_specs_or_else_the_region() {
        let policy = FlavorPolicy { default_architecture: Some("ppc64le".into()), ..default() };
        for (key, value, expected) in [
            ("trait:HW_ARCH_AARCH64", "required", "aarch64"),
            ("trait:HW_ARCH_AARCH64", "forbidden", "ppc64le"),
            ("capabilities:cpu_arch", "s== x86_64", "x86_64"),
            ("capabilities:cpu_arch", "<or> x86_64 <or> aarch64", "ppc64le"),
        ] {
            let raw = RawFlavor { extra_specs: [(key.into(), value.into())].into(), ..tiny() };
            assert_eq!(policy.judge(&raw, &mut Vec::new()).unwrap().architecture(), expected);
        }
    }

    #[test]
    fn overrides_replace_what_the_cloud_and_the_descriptors_say() {
        let gpus = Gpus { count: 8, physical_count: Some(4), hardware: Hardware::default() };
        let stated = Overrides { cpus: Some(96), memory: Some(GIB), gpus: Some(gpus), ..default() };
        let overrides = [("1".to_owned(), stated)].into();
        let policy = FlavorPolicy { min_cpus: 2, overrides, ..counting_anything() };
        let flavor = policy.judge(&tiny(), &mut Vec::new()).unwrap();
        assert_eq!((flavor.cpus, flavor.memory_mib, flavor.gpu_count()), (96, 1024, 8));
    }
}
