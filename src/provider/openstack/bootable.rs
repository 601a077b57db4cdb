//! What a region advertises and a new identity still cannot boot, and quotas with which it can.

use std::collections::HashSet;

use super::capacity::Demand;
use super::inventory::RawInventory;
use super::settings::Settings;
use crate::domain::exclusion::{Exclusion, Kind};
use crate::domain::flavor::RawFlavor;
use crate::domain::quota::{CloudDefaults, NovaQuotas, Quotas};
use crate::domain::text::{enumerate, excerpt};

/// How many servers the proposed quotas hold, which is Nova's own default.
const PROPOSED_SERVERS: u32 = 10;

/// An advertised flavor or image that a new identity cannot boot.
#[derive(Debug, PartialEq, Eq)]
pub struct Unbootable {
    pub name: String,
    /// The cause and its fix.
    pub message: String,
    /// Whether it can once it asks for larger quotas, which the Region allows.
    pub can_ask: bool,
}

/// Of all that is not among the `exclusions`.
pub fn unbootable(
    inventory: &RawInventory,
    settings: &Settings,
    exclusions: &[Exclusion],
) -> Vec<Unbootable> {
    let hidden = |kind| -> HashSet<&str> {
        exclusions.iter().filter(|it| it.kind == kind).map(|it| it.id.as_str()).collect()
    };
    let (hidden_flavors, hidden_images) = (hidden(Kind::Flavor), hidden(Kind::Image));
    let defaults = inventory.default_quotas.as_ref().ok();
    let flavors = inventory.flavors.iter().filter(|it| !hidden_flavors.contains(it.id.as_str()));
    let images = inventory.images.iter().filter(|it| !hidden_images.contains(it.id.as_str()));
    let images = images.filter(|it| !matches!(it.visibility.as_str(), "public" | "community"));
    let images = images.map(|image| Unbootable {
        name: excerpt(&image.name),
        message: format!(
            "it is {}, so a new project does not see it; make it public or community",
            excerpt(&image.visibility)
        ),
        can_ask: false,
    });
    flavors.filter_map(|flavor| check_flavor(flavor, settings, defaults)).chain(images).collect()
}

/// One line for a Region's status.
pub fn summary(unbootable: &[Unbootable]) -> Option<String> {
    let mut stuck: Vec<_> = unbootable.iter().filter(|it| !it.can_ask).collect();
    stuck.sort_by_key(|it| &it.name);
    let Unbootable { name, message, .. } = stuck.first()?;
    let names = enumerate(&Vec::from_iter(stuck.iter().map(|it| &it.name)));
    Some(format!("a new identity cannot boot {names}. For {name}, {message}"))
}

/// Quotas for a new Region.
pub struct ProposedQuotas {
    /// They hold a cluster of any public flavor.
    pub quotas: Quotas,
    /// Whether some flavor is too large for the cloud's own, or those are not known.
    pub are_needed: bool,
}

pub fn propose(inventory: &RawInventory) -> ProposedQuotas {
    let flavors = || inventory.flavors.iter().filter(|flavor| !flavor.private && !flavor.disabled);
    let enough = |size: fn(&RawFlavor) -> u64| {
        let total = flavors().map(size).max()?.saturating_mul(PROPOSED_SERVERS.into());
        // Nova keeps a quota in a signed integer.
        Some(i32::try_from(total).unwrap_or(i32::MAX).unsigned_abs())
    };
    let cloud = inventory.default_quotas.as_ref().ok().map(|defaults| &defaults.quotas);
    let is_limited = |quota: fn(&NovaQuotas) -> i64| cloud.is_none_or(|cloud| quota(cloud) >= 0);
    let is_short = |flavor| !shortfalls(flavor, Quotas::default(), cloud).is_empty();
    ProposedQuotas {
        quotas: Quotas {
            instances: Some(PROPOSED_SERVERS),
            cores: enough(|flavor| flavor.cpus.into()).filter(|_| is_limited(|it| it.cores)),
            ram: enough(|flavor| flavor.memory_mib).filter(|_| is_limited(|it| it.ram)),
        },
        are_needed: cloud.is_none() || flavors().any(is_short),
    }
}

/// The quotas that one server exceeds, where `set` takes the place of the cloud's own.
fn shortfalls(flavor: &RawFlavor, set: Quotas, cloud: Option<&NovaQuotas>) -> Vec<String> {
    let needs = [
        ("instances", 1, set.instances, cloud.map(|it| it.instances)),
        ("cores", flavor.cpus.into(), set.cores, cloud.map(|it| it.cores)),
        ("ram", flavor.memory_mib, set.ram, cloud.map(|it| it.ram)),
    ];
    let short = |(name, need, set, cloud): (&str, u64, Option<u32>, Option<i64>)| {
        let limit = exceeded(need, set.map(i64::from).or(cloud)?)?;
        Some(format!("{name} {need}, where the quota is {limit}"))
    };
    needs.into_iter().filter_map(short).collect()
}

fn exceeded(need: u64, limit: i64) -> Option<u64> {
    u64::try_from(limit).ok().filter(|limit| need > *limit)
}

fn check_flavor(
    flavor: &RawFlavor,
    settings: &Settings,
    defaults: Option<&CloudDefaults>,
) -> Option<Unbootable> {
    let found =
        |message, can_ask| Some(Unbootable { name: excerpt(&flavor.name), message, can_ask });
    if flavor.private {
        let message = "it is private, so a new project has no access to it; make it public";
        return found(message.to_owned(), false);
    }
    if let Some(message) = defaults.and_then(|it| short_of_a_class(flavor, settings, it)) {
        return found(message, false);
    }
    let (policy, cloud) = (settings.identities.quotas, defaults.map(|it| &it.quotas));
    let needs = shortfalls(flavor, policy.defaults, cloud).join(", and ");
    match shortfalls(flavor, policy.most(), cloud).is_empty() {
        _ if needs.is_empty() => None,
        true => found(format!("it needs {needs}; an identity must ask for more"), true),
        false => found(format!("it needs {needs}; raise identity.quotas.defaults"), false),
    }
}

/// Unified limits also hold GPUs and disks, which regiond leaves as they are registered.
fn short_of_a_class(
    flavor: &RawFlavor,
    settings: &Settings,
    defaults: &CloudDefaults,
) -> Option<String> {
    let classes = defaults
        .registered
        .iter()
        .filter_map(|(name, limit)| Some((name.strip_prefix("class:")?, *limit)));
    classes.filter(|it| !matches!(it.0, "VCPU" | "PCPU" | "MEMORY_MB")).find_map(
        |(class, limit)| {
            let need =
                Demand::of(flavor, &settings.capacity.pci_aliases, |_| true).ok()?.total(class);
            let (class, limit) = (excerpt(class), exceeded(need, limit)?);
            Some(format!(
                "it needs {need} of class:{class}, where Keystone's registered limit is {limit}; \
             a cloud admin must raise that"
            ))
        },
    )
}
