//! The findings that come from holding a Region's rules against its cloud's inventory.

use std::collections::BTreeSet;

use super::bootable::{Unbootable, unbootable};
use super::inventory::RawInventory;
use super::settings::Settings;
use crate::domain::exclusion::Exclusion;
use crate::domain::finding::{Finding, Severity};
use crate::domain::flavor::FlavorPolicy;
use crate::domain::gpu::{self, Descriptor, PCI_ALIAS};
use crate::domain::image::ImagePolicy;
use crate::domain::signature::Verdicts;
use crate::domain::text::{enumerate, excerpt, nearest};

/// Finds rules that have no effect, which is how a typing slip shows.
pub fn review(inventory: &RawInventory, settings: &Settings) -> Vec<Finding> {
    let mut findings = Vec::new();
    let policy = &settings.flavors;
    for id in policy.selected_ids.iter().chain(policy.overrides.keys()) {
        if !inventory.flavors.iter().any(|flavor| flavor.id == *id) {
            let named = inventory.flavors.iter().find(|flavor| flavor.name == *id);
            let fix = named
                .map_or("correct or remove it".into(), |it| format!("that name's ID is {}", it.id));
            findings.push(
                Severity::Warning.of("flavors", format!("no flavor has the ID {id:?}; {fix}")),
            );
        }
    }
    for key in &settings.images.keys {
        let alone = ImagePolicy { keys: vec![key.clone()], ..settings.images.clone() };
        let verifies = |image| alone.check_signature(image, &Verdicts::default()).is_ok();
        findings.push(match inventory.images.iter().filter(|image| verifies(image)).count() {
            0 => Severity::Warning.of(
                "keys",
                format!(
                    "{} verifies no image; sign one with `regiond image sign`, or remove the key",
                    key.id()
                ),
            ),
            count => {
                Severity::Ok.of("keys", format!("{} verifies {count} of the images", key.id()))
            }
        });
    }
    if settings.networks.is_selective() && settings.networks.select(&inventory.networks).is_empty()
    {
        let ids: Vec<&str> = inventory.networks.iter().map(|network| network.id.as_str()).collect();
        let message =
            format!("the selector matches no external network; the cloud has: {}", enumerate(&ids));
        findings.push(Severity::Error.of("networks", message));
    }
    findings
}

/// Names all that is advertised, and that a new identity cannot boot.
pub fn review_booting(
    inventory: &RawInventory,
    settings: &Settings,
    exclusions: &[Exclusion],
) -> Vec<Finding> {
    let finding = |Unbootable { name, message, can_ask }| {
        let severity = if can_ask { Severity::Ok } else { Severity::Warning };
        severity.of("booting", format!("a new identity cannot boot {name}: {message}"))
    };
    let mut findings: Vec<_> =
        unbootable(inventory, settings, exclusions).into_iter().map(finding).collect();
    match &inventory.default_quotas {
        Err(cause) => findings.push(
            Severity::Warning
                .of("booting", format!("the cloud's default quotas are not known: {cause}")),
        ),
        Ok(_) if findings.is_empty() => {
            findings.push(Severity::Ok.of("booting", "a new identity's quotas hold every flavor"));
        }
        Ok(_) => {}
    }
    findings
}

/// A warning for each descriptor that matches no flavor.
pub fn idle_descriptors(inventory: &RawInventory, policy: &FlavorPolicy) -> Vec<String> {
    let warning = |(index, descriptor)| {
        let why = idle_descriptor(descriptor, inventory)?;
        Some(format!("compute.gpuDescriptors[{index}] {}", excerpt(&why)))
    };
    policy.descriptors.iter().enumerate().filter_map(warning).collect()
}

/// Why a descriptor matches no flavor, if it matches none.
fn idle_descriptor(descriptor: &Descriptor, inventory: &RawInventory) -> Option<String> {
    let property = descriptor.property.as_str();
    let specs = || inventory.flavors.iter().flat_map(|flavor| &flavor.extra_specs);
    let whole = || specs().filter(|(key, _)| gpu::reads(property, key)).map(|(_, value)| value);
    let values: BTreeSet<String> = match property {
        PCI_ALIAS => whole().flat_map(|list| gpu::alias_items(list)).collect(),
        _ => whole().cloned().collect(),
    };
    if values.iter().chain(whole()).any(|value| descriptor.expression.capture(value).is_some()) {
        return None;
    }
    Some(match (values.is_empty(), nearest(property, specs().map(|(key, _)| key.as_str()))) {
        (false, _) => format!(
            "matches no flavor; change its expression, as the values of {property} are: {}",
            enumerate(&Vec::from_iter(values))
        ),
        (true, Some(key)) => {
            format!("matches no flavor, as none has {property}; the nearest key is {key}")
        }
        (true, None) => "matches no flavor, as none has any extra spec; remove it".to_owned(),
    })
}
