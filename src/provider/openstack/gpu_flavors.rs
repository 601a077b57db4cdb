//! The flavors that have GPUs, hidden ones included, since a project can boot those too.

use super::settings::Settings;
use crate::domain::flavor::RawFlavor;
use crate::domain::gpu::{self, PCI_ALIAS, alias_items};
use crate::domain::gpu_limits::GpuFlavor;
use crate::domain::gpu_quota::model_of;

pub fn of(flavors: &[RawFlavor], settings: &Settings) -> Vec<GpuFlavor> {
    let describe = |raw: &RawFlavor| {
        let gpus = settings.flavors.count_gpus(raw).ok()?.gpus?;
        let is_gpu = |key: &str, value: &str| {
            let alone = [(key.to_owned(), value.to_owned())].into();
            gpu::count(&settings.flavors.descriptors, &alone).is_ok_and(|it| it.gpus.is_some())
        };
        let specs = raw
            .extra_specs
            .iter()
            .filter(|(key, value)| key.starts_with("resources") && is_gpu(key, value));
        let stated =
            specs.map(|(key, value)| Some((key.split_once(':')?.1, value.trim().parse().ok()?)));
        let items = raw.spec(PCI_ALIAS).into_iter().flat_map(alias_items);
        let items = Vec::from_iter(items.filter(|item| is_gpu(PCI_ALIAS, item)));
        let by_alias = items.iter().map(|item| {
            let (name, amount) = item.split_once(':')?;
            let alias = settings.capacity.pci_aliases.iter().find(|alias| alias.name == name)?;
            Some((alias.resource_class.as_deref()?, amount.parse().ok()?))
        });
        let taken: Option<Vec<(&str, u32)>> = stated.chain(by_alias).collect();
        Some(GpuFlavor {
            name: raw.name.clone(),
            count: gpus.count,
            model: model_of(&gpus.hardware),
            class: taken.and_then(|taken| only_class(&taken, gpus.count)),
            is_by_alias: !items.is_empty(),
        })
    };
    let mut with_gpus = Vec::from_iter(flavors.iter().filter_map(describe));
    with_gpus.shrink_to_fit();
    with_gpus
}

/// The one class in `taken`, if its amounts add up to `count`.
fn only_class(taken: &[(&str, u32)], count: u32) -> Option<String> {
    let (first, _) = taken.first()?;
    let amount: u64 = taken.iter().map(|(_, amount)| u64::from(*amount)).sum();
    let is_exact = amount == u64::from(count) && taken.iter().all(|(class, _)| class == first);
    is_exact.then(|| (*first).to_owned())
}
