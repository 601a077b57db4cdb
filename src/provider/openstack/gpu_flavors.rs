//! The flavors that have GPUs, hidden ones included, since a project can boot those too.

use std::collections::BTreeSet;

use super::settings::Settings;
use crate::domain::flavor::RawFlavor;
use crate::domain::gpu::{self, PCI_ALIAS, alias_items};
use crate::domain::gpu_limits::GpuFlavor;
use crate::domain::gpu_quota::model_of;

pub fn of(flavors: &[RawFlavor], settings: &Settings) -> Vec<GpuFlavor> {
    let describe = |raw: &RawFlavor| {
        let gpus = settings.flavors.count_gpus(raw).ok()?.gpus?;
        Some(GpuFlavor {
            name: raw.name.clone(),
            count: gpus.count,
            model: model_of(&gpus.hardware),
            class: class(raw, gpus.count, settings),
        })
    };
    flavors.iter().filter_map(describe).collect()
}

/// The one class of which the flavor takes exactly `count` for the sake of its GPUs.
fn class(raw: &RawFlavor, count: u32, settings: &Settings) -> Option<String> {
    let is_gpu = |key: &str, value: &str| {
        let alone = [(key.to_owned(), value.to_owned())].into();
        gpu::count(&settings.flavors.descriptors, &alone).is_ok_and(|it| it.gpus.is_some())
    };
    // Each class, with its amount.
    let mut taken: Vec<(&str, u64)> = Vec::new();
    for (key, value) in raw.extra_specs.iter().filter(|(key, _)| key.starts_with("resources")) {
        if is_gpu(key, value) {
            taken.push((key.split_once(':')?.1, value.trim().parse().ok()?));
        }
    }
    let items = raw.spec(PCI_ALIAS).into_iter().flat_map(alias_items);
    for item in items.filter(|item| is_gpu(PCI_ALIAS, item)) {
        let (name, amount) = item.split_once(':')?;
        let alias = settings.capacity.pci_aliases.iter().find(|alias| alias.name == name)?;
        taken.push((alias.resource_class.as_deref()?, amount.parse().ok()?));
    }
    let classes: BTreeSet<&str> = taken.iter().map(|(class, _)| *class).collect();
    let amount = taken.iter().map(|(_, amount)| *amount).fold(0, u64::saturating_add);
    let only = classes.first().filter(|_| classes.len() == 1 && amount == u64::from(count));
    only.map(|class| (*class).to_owned())
}
