//! Which hosts the filters of Nova's scheduler let a flavor onto.
//!
//! No API shows which filters are enabled. Unless the Region says, an aggregate's key that a filter
//! would read leaves a doubt. The one exception is the filter on extra specs, which must be enabled
//! in a cloud whose flavors are written for it.

use std::collections::BTreeSet;

use super::Aggregate;
use super::bounds::{Bounds, Doubt};
use super::demand::Demand;
use super::host::Host;
use crate::domain::flavor::RawFlavor;
use crate::manifest::capacity::Scheduler;

const EXTRA_SPECS: &str = "AggregateInstanceExtraSpecsFilter";
const TENANTS: &str = "AggregateMultiTenancyIsolation";
const FLAVOR_NAMES: &str = "AggregateTypeAffinityFilter";
const SCOPE: &str = "aggregate_instance_extra_specs:";
/// The filters that are followed, and those that act only on hints, images or passing load.
const KNOWN: [&str; 18] = [
    EXTRA_SPECS,
    TENANTS,
    FLAVOR_NAMES,
    "AggregateImagePropertiesIsolation",
    "AggregateIoOpsFilter",
    "AllHostsFilter",
    "AvailabilityZoneFilter",
    "ComputeCapabilitiesFilter",
    "ComputeFilter",
    "DifferentHostFilter",
    "ImagePropertiesFilter",
    "IoOpsFilter",
    "JsonFilter",
    "NUMATopologyFilter",
    "PciPassthroughFilter",
    "SameHostFilter",
    "ServerGroupAffinityFilter",
    "ServerGroupAntiAffinityFilter",
];

/// Whether each filter is enabled, where that is known.
pub struct Filters<'a> {
    extra_specs: Option<bool>,
    tenants: Option<bool>,
    flavor_names: Option<bool>,
    isolated_aggregates: Option<bool>,
    instance_limits: Option<bool>,
    /// Whether a project that no aggregate names can boot nowhere.
    refuses_new_projects: bool,
    /// An enabled filter that we do not follow.
    unknown: Option<&'a str>,
}

impl<'a> Filters<'a> {
    pub fn new(
        stated: Option<&'a Scheduler>,
        aggregates: Option<&[Aggregate]>,
        flavors: &[RawFlavor],
    ) -> Self {
        let is_enabled = |name| stated.map(|it| it.enabled_filters.iter().any(|it| it == name));
        let keys: BTreeSet<&String> =
            aggregates.into_iter().flatten().flat_map(|it| it.metadata.keys()).collect();
        let mut specs = flavors.iter().flat_map(|flavor| flavor.extra_specs.keys());
        let is_relied_on =
            specs.any(|key| key.starts_with(SCOPE) || (!key.contains(':') && keys.contains(key)));
        let mut enabled = stated.into_iter().flat_map(|it| &it.enabled_filters).map(String::as_str);
        Self {
            extra_specs: is_enabled(EXTRA_SPECS).or(is_relied_on.then_some(true)),
            tenants: is_enabled(TENANTS),
            flavor_names: is_enabled(FLAVOR_NAMES),
            isolated_aggregates: stated.map(|it| it.isolated_aggregates),
            // Where it is enabled, it is among the unknown ones.
            instance_limits: stated.map(|_| false),
            refuses_new_projects: stated.is_some_and(|it| it.tenant_aggregates_required),
            unknown: enabled.find(|name| !KNOWN.contains(name)),
        }
    }

    /// No limit, none at all, or a doubt. The answer is for a new project, which no aggregate names.
    pub fn admit<'h>(
        &'h self,
        flavor: &'h RawFlavor,
        demand: &Demand,
        host: &'h Host,
    ) -> Bounds<'h> {
        if self.refuses_new_projects {
            return Bounds::ZERO;
        }
        if host.doubt.is_some() {
            return Bounds::UNLIMITED;
        }
        let key_where = |refuses: &dyn Fn(&str, &BTreeSet<&str>) -> bool| {
            host.metadata.iter().find(|(key, values)| refuses(key, values)).map(|(key, _)| *key)
        };
        let lacks_trait = |key: &str, values: &BTreeSet<&str>| {
            let name = key.strip_prefix("trait:").filter(|_| values.contains("required"));
            name.is_some_and(|name| !demand.requires(name))
        };
        let is_for_others = |key: &str, names: &BTreeSet<&str>| {
            key == "instance_type" && !names.contains(flavor.name.as_str())
        };
        let refusals = [
            (self.extra_specs, unmet_spec(flavor, host)),
            (self.tenants, key_where(&|key, _| key.starts_with("filter_tenant_id"))),
            (self.flavor_names, key_where(&is_for_others)),
            (self.isolated_aggregates, key_where(&lacks_trait)),
            (self.instance_limits, key_where(&|key, _| key == "max_instances_per_host")),
        ];
        let verdict = |refusal| match refusal {
            (Some(true), Some(_)) => Bounds::ZERO,
            (None, Some(key)) => Bounds::unknown(Doubt::SchedulerSetting(key)),
            (Some(false), _) | (_, None) => Bounds::UNLIMITED,
        };
        let unknown = self.unknown.map(|name| Bounds::unknown(Doubt::Filter(name)));
        refusals.into_iter().map(verdict).chain(unknown).fold(Bounds::UNLIMITED, Bounds::min)
    }
}

/// The filter reads every extra spec that has its own scope, or no scope at all.
fn unmet_spec<'a>(flavor: &'a RawFlavor, host: &Host) -> Option<&'a str> {
    let specs = flavor.extra_specs.iter().filter_map(|(key, wanted)| {
        let unscoped = Some(key.as_str()).filter(|key| !key.contains(':'));
        Some((key.strip_prefix(SCOPE).or(unscoped)?, wanted))
    });
    let mut unmet = specs.filter(|(key, wanted)| {
        !host.metadata.get(key).into_iter().flatten().any(|value| satisfies(value, wanted))
    });
    unmet.next().map(|(key, _)| key)
}

/// Nova's small language of comparisons, such as `>= 5` and `<or> a <or> b`.
fn satisfies(value: &str, wanted: &str) -> bool {
    let words: Vec<&str> = wanted.split_whitespace().collect();
    let Some((&operator, operands)) = words.split_first() else { return value == wanted };
    let first = operands.first().copied();
    let (operator, order) = match operator {
        "<or>" => return operands.iter().step_by(2).any(|choice| *choice == value),
        "<in>" => return first.is_some_and(|part| value.contains(part)),
        "<all-in>" => return first.is_some() && operands.iter().all(|it| value.contains(it)),
        "s==" | "s!=" | "s<" | "s<=" | "s>" | "s>=" => {
            (&operator[1..], first.map(|operand| value.cmp(operand)))
        }
        "=" | "==" | "!=" | ">=" | "<=" => {
            let number = |text: &str| text.parse::<f64>().ok();
            let numbers = number(value).zip(first.and_then(number));
            (operator, numbers.and_then(|(value, operand)| value.partial_cmp(&operand)))
        }
        _ => return value == wanted,
    };
    order.is_some_and(|order| match operator {
        "==" => order.is_eq(),
        "!=" => order.is_ne(),
        "<" => order.is_lt(),
        "<=" => order.is_le(),
        ">" => order.is_gt(),
        _ => order.is_ge(),
    })
}
