//! A region's rules applied to its inventory.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use super::Listing;
use crate::domain::exclusion::{Exclusion, Kind};
use crate::domain::flavor::Flavor;
use crate::domain::image::{Image, Profile};
use crate::domain::network::Network;
use crate::domain::placement::Newest;
use crate::domain::region::{RawInventory, Settings};
use crate::domain::signature::Verdicts;
use crate::domain::version;
use crate::provider::openstack::{bootable, review};
use crate::support::background;
use crate::wire::catalog as wire;

/// Warnings go into every status, so a cloud with many odd flavors must not flood it.
const MAX_WARNINGS: usize = 20;

/// What a region advertises, and what it hides.
#[derive(Debug)]
pub struct Snapshot {
    pub flavors: Listing<Flavor>,
    pub images: Listing<Arc<Profile>>,
    pub networks: Listing<Network>,
    pub exclusions: Listing<Exclusion>,
    /// The images that a plan chooses from, by version and then by upload, latest first.
    pub newest_images: Vec<Newest>,
    pub warnings: Vec<String>,
    /// What is advertised, and a new identity cannot boot.
    pub unbootable: Option<String>,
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
        Self { warnings, unbootable, ..Self::of(flavors, images, networks, exclusions) }
    }

    /// Lists what has been judged already. Only the networks need be in order.
    pub fn of(
        mut flavors: Vec<Flavor>,
        mut images: Vec<Image>,
        networks: Vec<Network>,
        mut exclusions: Vec<Exclusion>,
    ) -> Self {
        flavors.sort_by(|a, b| a.order().cmp(&b.order()));
        images.sort_by(|a, b| a.order().cmp(&b.order()));
        exclusions.sort();
        let (mut profiles, mut newest_images) = (HashSet::new(), Vec::new());
        let images = Listing::new(images, |image| wire::Image::from(image)).map(|image| {
            let profile = Arc::new(image.profile());
            if profiles.insert(profile.clone()) {
                newest_images.push(Newest {
                    id: image.id.clone(),
                    name: image.name.clone(),
                    profile: profile.clone(),
                });
            }
            profiles.get(&profile).cloned().unwrap_or(profile)
        });
        newest_images.sort_by_cached_key(|it| Reverse(it.profile.kubernetes().map(version::rank)));
        Self {
            newest_images,
            flavors: Listing::new(flavors, |flavor| wire::Flavor::from(flavor)),
            images,
            networks: Listing::new(networks, |network| wire::ExternalNetwork::from(network)),
            exclusions: Listing::new(exclusions, Exclusion::clone),
            warnings: Vec::new(),
            unbootable: None,
        }
    }
}
