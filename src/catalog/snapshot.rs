//! What a region advertises and what it hides, ready to be sent.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use super::Listing;
use crate::domain::cluster::Services;
use crate::domain::exclusion::{Exclusion, Kind};
use crate::domain::flavor::Flavor;
use crate::domain::gpu_limits::GpuFlavor;
use crate::domain::image::{Image, Profile};
use crate::domain::network::Network;
use crate::domain::placement::{Images, Newest};
use crate::domain::quota::NovaQuotas;
use crate::domain::service::Exports;
use crate::domain::version;
use crate::wire::catalog as wire;

/// Shows how each rule decided on the flavors or images of one name or ID. It may take long.
pub type Explainer = Arc<dyn Fn(Kind, &str) -> Vec<wire::Explanation> + Send + Sync>;

/// What a region advertises, and what it hides.
pub struct Snapshot {
    pub flavors: Listing<Flavor>,
    pub images: Listing<Arc<Profile>>,
    pub networks: Listing<Network>,
    pub exclusions: Listing<Exclusion>,
    /// The images that a plan chooses from, by version and then by upload, latest first.
    pub newest_images: Images,
    /// Those of a cloud of our own, whether they are advertised or not.
    pub gpu_flavors: Vec<GpuFlavor>,
    /// These two are also known only of a cloud of our own.
    pub services: Services,
    pub default_quotas: Option<NovaQuotas>,
    /// Those of a cluster that exports Services, once they have been read.
    pub exports: Option<Arc<Exports>>,
    pub warnings: Vec<String>,
    /// What is advertised, and a new identity cannot boot.
    pub unbootable: Option<String>,
    /// The IDs of the images that have lost the signature they were advertised with.
    pub lost_signatures: Vec<String>,
    pub explainer: Option<Explainer>,
}

impl Snapshot {
    /// About the memory that it takes.
    pub fn size(&self) -> usize {
        self.flavors.size() + self.images.size() + self.networks.size() + self.exclusions.size()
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
        let mut kinds = HashSet::new();
        for gpus in flavors.iter_mut().filter_map(|flavor| flavor.gpus.as_mut()) {
            kinds.insert(gpus.clone());
            if let Some(first) = kinds.get(&*gpus) {
                *gpus = Arc::clone(first);
            }
        }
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
            newest_images: Images::new(newest_images, &flavors),
            flavors: Listing::new(flavors, |flavor| wire::Flavor::from(flavor)),
            images,
            networks: Listing::new(networks, |network| wire::ExternalNetwork::from(network)),
            exclusions: Listing::new(exclusions, Exclusion::clone),
            gpu_flavors: Vec::new(),
            services: Services::default(),
            default_quotas: None,
            exports: None,
            warnings: Vec::new(),
            unbootable: None,
            lost_signatures: Vec::new(),
            explainer: None,
        }
    }
}
