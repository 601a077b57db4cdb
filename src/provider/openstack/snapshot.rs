//! A Region's rules applied to its cloud's inventory.

use super::inventory::RawInventory;
use super::settings::Settings;
use super::{bootable, gpu_flavors, review};
use crate::catalog::Snapshot;
use crate::domain::cluster::Services;
use crate::domain::exclusion::{Exclusion, Kind};
use crate::domain::flavor::Flavor;
use crate::domain::gpu_limits::GpuFlavor;
use crate::domain::image::Image;
use crate::domain::network::Network;
use crate::domain::quota::NovaQuotas;
use crate::domain::signature::Verdicts;
use crate::support::background;

/// Warnings go into every status, so a cloud with many odd flavors must not flood it.
const MAX_WARNINGS: usize = 20;

/// A snapshot whose listings have yet to be written.
pub struct Draft {
    flavors: Vec<Flavor>,
    images: Vec<Image>,
    networks: Vec<Network>,
    pub exclusions: Vec<Exclusion>,
    gpu_flavors: Vec<GpuFlavor>,
    services: Services,
    default_quotas: Option<NovaQuotas>,
    warnings: Vec<String>,
    unbootable: Option<String>,
}

/// The same inventory and settings always give the same snapshot.
pub fn build(inventory: &RawInventory, settings: &Settings, verdicts: &Verdicts) -> Snapshot {
    Draft::new(inventory, settings, verdicts).finish()
}

impl Draft {
    pub fn new(inventory: &RawInventory, settings: &Settings, verdicts: &Verdicts) -> Self {
        let mut exclusions = inventory.unreadable.clone();
        let mut warnings = Vec::new();

        let mut flavors = Vec::with_capacity(inventory.flavors.len());
        for raw in &inventory.flavors {
            match settings.flavors.judge(raw, &mut warnings) {
                Ok(flavor) => flavors.push(flavor),
                Err(rejection) => exclusions.push(rejection.of(Kind::Flavor, &raw.id, &raw.name)),
            }
        }
        let mut images = Vec::with_capacity(inventory.images.len());
        let judged = background::map(&inventory.images, |raw| settings.images.judge(raw, verdicts));
        for (raw, judged) in inventory.images.iter().zip(judged) {
            match judged {
                Ok(mut image) => {
                    image.architecture =
                        image.architecture.or(settings.flavors.default_architecture.clone());
                    images.push(image);
                }
                Err(rejection) => exclusions.push(rejection.of(Kind::Image, &raw.id, &raw.name)),
            }
        }
        warnings.sort();
        if warnings.len() > MAX_WARNINGS {
            let more = warnings.split_off(MAX_WARNINGS).len();
            warnings.push(format!("{more} more flavors have such warnings"));
        }

        warnings.extend(review::idle_descriptors(inventory, &settings.flavors));

        let networks = settings.networks.select(&inventory.networks);
        let unbootable = bootable::summary(&bootable::unbootable(inventory, settings, &exclusions));
        let gpu_flavors = gpu_flavors::of(&inventory.flavors, settings);
        let default_quotas = inventory.default_quotas.as_ref().ok().map(|defaults| defaults.quotas);
        Self {
            flavors,
            images,
            networks,
            exclusions,
            gpu_flavors,
            services: inventory.services,
            default_quotas,
            warnings,
            unbootable,
        }
    }

    pub fn finish(self) -> Snapshot {
        Snapshot {
            warnings: self.warnings,
            unbootable: self.unbootable,
            gpu_flavors: self.gpu_flavors,
            services: self.services,
            default_quotas: self.default_quotas,
            ..Snapshot::of(self.flavors, self.images, self.networks, self.exclusions)
        }
    }
}
