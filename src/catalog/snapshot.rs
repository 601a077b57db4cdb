//! A region's rules applied to its inventory.

use super::Listing;
use crate::api::catalog as wire;
use crate::background;
use crate::domain::exclusion::{Exclusion, Kind};
use crate::domain::flavor::Flavor;
use crate::domain::image::Image;
use crate::domain::network::Network;
use crate::domain::region::{RawInventory, Settings};
use crate::domain::signature::Verdicts;

/// Warnings go into every status, so a cloud with many odd flavors must not flood it.
const MAX_WARNINGS: usize = 20;

/// What a region advertises, and what it hides.
#[derive(Debug)]
pub struct Snapshot {
    pub flavors: Listing<Flavor>,
    pub images: Listing<Image>,
    pub networks: Listing<Network>,
    pub exclusions: Listing<Exclusion>,
    pub warnings: Vec<String>,
}

impl Snapshot {
    /// The same inventory and settings always give the same snapshot.
    pub fn build(inventory: &RawInventory, settings: &Settings, verdicts: &Verdicts) -> Self {
        let mut exclusions = inventory.unreadable.clone();
        let mut warnings = Vec::new();

        let mut flavors = Vec::new();
        for raw in &inventory.flavors {
            match settings.flavors.judge(raw, &mut warnings) {
                Ok(flavor) => flavors.push(flavor),
                Err(rejection) => exclusions.push(rejection.of(Kind::Flavor, &raw.id, &raw.name)),
            }
        }
        let mut images = Vec::new();
        let judged = background::map(&inventory.images, |raw| settings.images.judge(raw, verdicts));
        for (raw, judged) in inventory.images.iter().zip(judged) {
            match judged {
                Ok(image) => images.push(image),
                Err(rejection) => exclusions.push(rejection.of(Kind::Image, &raw.id, &raw.name)),
            }
        }
        flavors.sort_by(|a, b| a.order().cmp(&b.order()));
        images.sort_by(|a, b| a.order().cmp(&b.order()));
        exclusions.sort();
        warnings.sort();
        if warnings.len() > MAX_WARNINGS {
            let more = warnings.split_off(MAX_WARNINGS).len();
            warnings.push(format!("{more} more flavors have such warnings"));
        }

        let networks = settings.networks.select(&inventory.networks);
        Self {
            flavors: Listing::new(flavors, |flavor| wire::Flavor::from(flavor)),
            images: Listing::new(images, |image| wire::Image::from(image)),
            networks: Listing::new(networks, |network| wire::ExternalNetwork::from(network)),
            exclusions: Listing::new(exclusions, Exclusion::clone),
            warnings,
        }
    }
}
