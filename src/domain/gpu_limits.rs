//! A GPU quota as limits on Placement's resource classes, which are all that Nova can enforce.

use std::collections::{BTreeMap, BTreeSet};

use super::gpu_quota::GpuQuota;

/// A flavor with GPUs, whether it is advertised or not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuFlavor {
    pub name: String,
    pub count: u32,
    pub model: String,
    /// The resource class of which it takes one for each GPU, if there is one.
    pub class: Option<String>,
    /// Whether it asks for them by a PCI alias.
    pub is_by_alias: bool,
}

/// The limits that come nearest to a quota.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClassLimits {
    pub by_class: BTreeMap<String, u32>,
    /// How a project could stay within them, and still pass the quota.
    pub gap: Option<String>,
}

impl ClassLimits {
    /// `tracked` has the classes that Placement has any of, if it could be read.
    pub fn of(quota: &GpuQuota, flavors: &[GpuFlavor], tracked: Option<&BTreeSet<String>>) -> Self {
        let mut models = BTreeMap::<&str, BTreeSet<&str>>::new();
        for GpuFlavor { model, class, .. } in flavors {
            if let Some(class) = class {
                models.entry(class).or_default().insert(model);
            }
        }
        let limit = |(class, models): (&&str, &BTreeSet<&str>)| {
            let sum: u64 = models.iter().map(|model| quota.most_of(model)).sum();
            ((*class).to_owned(), sum.min(quota.total()).min(i32::MAX as u64) as u32)
        };
        let by_class: BTreeMap<String, u32> = models.iter().map(limit).collect();

        let is_tracked = |flavor: &&GpuFlavor| {
            flavor.class.as_ref().zip(tracked).is_some_and(|(class, all)| all.contains(class))
        };
        let reachable = |model: &str| {
            let classes = models.iter().filter(|(_, models)| models.contains(model));
            classes.map(|(class, _)| u64::from(by_class[*class])).sum::<u64>()
        };
        let is_loose = by_class.values().copied().map(u64::from).sum::<u64>() > quota.total()
            || flavors.iter().any(|flavor| reachable(&flavor.model) > quota.most_of(&flavor.model));
        let gap = match flavors.iter().find(|flavor| !is_tracked(flavor)) {
            _ if flavors.is_empty() => Some("no flavor is known to have GPUs".to_owned()),
            _ if tracked.is_none() => Some("regiond cannot read what Placement tracks".to_owned()),
            Some(GpuFlavor { name, .. }) => {
                Some(format!("Placement is not known to track the GPUs of the flavor {name}"))
            }
            None if is_loose => Some("Nova limits each resource class apart, and the quota spans several".to_owned()),
            None => flavors.iter().find(|flavor| flavor.is_by_alias).map(|GpuFlavor { name, .. }| {
                format!("Nova counts PCI devices for a new server, but not for a resize to a flavor such as {name}")
            }),
        };
        Self { by_class, gap }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::gpu_quota::tests::quota;

    fn limits(asked: &str, flavors: &[(&str, Option<&str>)]) -> (Vec<u32>, String) {
        let flavor = |&(model, class): &(&str, Option<&str>)| GpuFlavor {
            name: model.to_lowercase(),
            count: 1,
            model: model.to_owned(),
            class: class.map(str::to_owned),
            is_by_alias: model == "PCI",
        };
        let tracked = BTreeSet::from(["A".to_owned(), "H".to_owned()]);
        let flavors = Vec::from_iter(flavors.iter().map(flavor));
        let limits = ClassLimits::of(&quota(asked), &flavors, Some(&tracked));
        (limits.by_class.into_values().collect(), limits.gap.unwrap_or_default())
    }

    #[test]
    fn there_is_no_gap_only_if_no_mix_of_flavors_can_pass_the_quota() {
        let (a100, h100) = (("A100", Some("A")), ("H100", Some("H")));
        for (asked, flavors, expected, gap) in [
            ("2", vec![a100], vec![2], ""),
            ("0", vec![a100, h100], vec![0, 0], ""),
            ("{H100: 8}", vec![a100, h100], vec![0, 8], ""),
            ("2", vec![a100, h100], vec![2, 2], "spans several"),
            ("{A100: 2}", vec![a100, ("A100", Some("H"))], vec![2, 2], "spans several"),
            ("{A100: 2}", vec![a100, ("H100", Some("A"))], vec![2], "spans several"),
            ("{A100: 2}", vec![a100, ("L40S", None)], vec![2], "the flavor l40s"),
            ("{A100: 2}", vec![a100, ("T4", Some("T"))], vec![2, 0], "the flavor t4"),
            ("2", vec![("PCI", Some("A"))], vec![2], "a resize"),
            ("2", vec![], vec![], "no flavor"),
        ] {
            let (actual, actual_gap) = limits(asked, &flavors);
            assert_eq!(actual, expected, "{asked} {flavors:?}");
            assert!(
                actual_gap.contains(gap) && actual_gap.is_empty() == gap.is_empty(),
                "{actual_gap}"
            );
        }
    }
}
