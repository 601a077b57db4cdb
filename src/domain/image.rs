//! Images: what their properties say, and which flavors they fit.

mod history;
mod policy;
mod properties;

use std::cmp::Reverse;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::history::SignatureHistory;
pub use self::policy::{Coverage, ImagePolicy, Verified};
pub use self::properties::Properties;
use super::card::Name;
use super::flavor::{Flavor, USUAL_ARCHITECTURE, is_wanted};
use super::gpu::Hardware;
use super::units::GIB;
use super::version;

/// Where the signature is, unless the region says otherwise.
pub const DIGEST_PROPERTIES: [&str; 2] = ["digest", "unikorn:digest"];
/// Where the Kubernetes version is, unless the region says otherwise.
pub const VERSION_PROPERTIES: [&str; 4] =
    ["k8s", "unikorn:package:kubernetes", "unikorn:kubernetes_version", "kube_version"];

/// An image as the cloud lists it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RawImage {
    pub id: String,
    pub name: String,
    pub created: Timestamp,
    pub status: String,
    pub visibility: String,
    pub owner: Option<String>,
    pub hidden: bool,
    pub disk_format: String,
    pub container_format: String,
    /// The algorithm and value of Glance's own hash of the bytes.
    pub hash: Option<(String, String)>,
    /// Bytes stored.
    pub size: Option<u64>,
    /// Bytes once expanded onto a disk.
    pub virtual_size: Option<u64>,
    pub min_disk_gib: u64,
    pub min_memory_mib: u64,
    pub properties: Properties,
}

/// An image as it is advertised.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    pub id: String,
    pub name: String,
    pub created: Timestamp,
    /// With one leading `v`.
    pub kubernetes: Option<String>,
    pub gpu_driver: Option<GpuDriver>,
    pub os_distro: Option<String>,
    pub os_version: Option<String>,
    pub architecture: Option<String>,
    /// `any`, `baremetal` or `virtualized`.
    pub virtualization: Option<String>,
    pub size: Option<u64>,
    /// The smallest disk that holds it; zero if unknown.
    pub disk_gib: u64,
    pub min_memory_mib: u64,
    pub signature: Option<Verified>,
}

/// The GPU driver in an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuDriver {
    /// In lower case.
    pub vendor: String,
    pub version: String,
    pub models: Vec<String>,
}

impl RawImage {
    /// What it says of itself. A content signature must cover every property that is read here.
    fn describe(&self, version_properties: &[String], signature: Option<Verified>) -> Image {
        let owned = |names: &[&str]| self.first_property(names).map(str::to_owned);
        let version = self.first_property(version_properties);
        let architecture = self.first_property(&["hw_architecture", "architecture"]);
        let expanded = self.virtual_size.max(self.size).unwrap_or(0);
        Image {
            id: self.id.clone(),
            name: self.name.clone(),
            created: self.created,
            kubernetes: version.map(|version| format!("v{}", version::bare(version))),
            gpu_driver: self.gpu_driver(),
            os_distro: owned(&["os_distro", "unikorn:os:distro"]),
            os_version: owned(&["os_version", "unikorn:os:version"]),
            architecture: architecture.map(canonical_architecture),
            virtualization: owned(&["unikorn:virtualization"]),
            size: self.size,
            disk_gib: self.min_disk_gib.max(expanded.div_ceil(GIB)),
            min_memory_mib: self.min_memory_mib,
            signature,
        }
    }

    fn first_property(&self, names: &[impl AsRef<str>]) -> Option<&str> {
        let values = names.iter().filter_map(|name| self.properties.get(name.as_ref()));
        values.map(str::trim).find(|value| !value.is_empty())
    }

    fn gpu_driver(&self) -> Option<GpuDriver> {
        // Before images named a vendor, `gpu` was by definition the NVIDIA driver's version.
        let nvidia = self
            .first_property(&["gpu"])
            .filter(|value| version::bare(value).starts_with(|c: char| c.is_ascii_digit()))
            .filter(|value| value.contains('.'));
        let version = self.first_property(&["unikorn:gpu_driver_version", "gpu_version"]);
        let (vendor, version) = match self.first_property(&["unikorn:gpu_vendor", "gpu_vendor"]) {
            Some(vendor) => (vendor, version.or(nvidia)?),
            None => ("nvidia", nvidia?),
        };
        let models = self.first_property(&["unikorn:gpu_models"]).into_iter();
        Some(GpuDriver {
            vendor: vendor.to_lowercase(),
            version: version.to_owned(),
            models: models.flat_map(|list| list.split(',')).map(|m| m.trim().to_owned()).collect(),
        })
    }
}

impl Image {
    /// Listings go from the newest image to the oldest.
    pub fn order(&self) -> impl Ord + '_ {
        (Reverse(self.created), &self.id)
    }

    pub fn profile(&self) -> Profile {
        let models = self.gpu_driver.iter().flat_map(|driver| &driver.models);
        Profile {
            kubernetes: self.kubernetes.clone(),
            gpu_vendor: self.gpu_driver.as_ref().map(|driver| driver.vendor.clone()),
            gpu_models: models.map(|model| (model.clone(), Name::parse(model))).collect(),
            architecture: self.architecture.clone(),
            virtualization: self.virtualization.clone(),
            disk_gib: self.disk_gib,
            min_memory_mib: self.min_memory_mib,
        }
    }
}

/// All that filters and plans read of an image. Thousands of builds have only a few between them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Profile {
    kubernetes: Option<String>,
    gpu_vendor: Option<String>,
    gpu_models: Vec<(String, Name)>,
    architecture: Option<String>,
    virtualization: Option<String>,
    disk_gib: u64,
    min_memory_mib: u64,
}

impl Profile {
    /// Whether it boots on the flavor, and has no driver for other GPUs. With no driver at all it
    /// fits any, as a cluster can install one.
    pub fn fits(&self, flavor: &Flavor) -> bool {
        let unsuited = if flavor.baremetal { "virtualized" } else { "baremetal" };
        let gpu = flavor.gpus.as_ref().map(|gpus| &gpus.hardware);
        self.min_memory_mib <= flavor.memory_mib
            && (flavor.disk_gb == 0 || self.disk_gib <= flavor.disk_gb)
            && self.architecture.as_deref().unwrap_or(USUAL_ARCHITECTURE) == flavor.architecture()
            && self.virtualization.as_deref() != Some(unsuited)
            && gpu.is_none_or(|gpu| !self.is_for_other_gpus(gpu))
    }

    /// For an image that fits, whether its driver is known to be for the flavor's GPUs.
    pub fn has_driver_for(&self, flavor: &Flavor) -> bool {
        let vendor = flavor.gpus.as_ref().and_then(|gpus| gpus.hardware.maker());
        vendor.is_some() && vendor == self.gpu_vendor.as_deref()
    }

    fn is_for_other_gpus(&self, gpu: &Hardware) -> bool {
        // A variant or a slice, such as `A100-80GB`, takes the driver of its card.
        let is_meant =
            |model: &str, (listed, name): &(String, Name)| match name.card.zip(gpu.name.card) {
                Some((listed, own)) => listed.is_a(own) || own.is_a(listed),
                None => has_word(listed, model) || has_word(model, listed),
            };
        let model = gpu.model.as_ref().filter(|_| !self.gpu_models.is_empty());
        gpu.maker().zip(self.gpu_vendor.as_deref()).is_some_and(|(own, its)| own != its)
            || model.is_some_and(|model| !self.gpu_models.iter().any(|it| is_meant(model, it)))
    }

    pub fn kubernetes(&self) -> Option<&str> {
        self.kubernetes.as_deref()
    }

    pub fn disk_gib(&self) -> u64 {
        self.disk_gib
    }
}

fn has_word(whole: &str, word: &str) -> bool {
    whole.split(['-', '_', ' ']).chain([whole]).any(|part| part.eq_ignore_ascii_case(word))
}

/// OpenStack's name for an architecture that Go and Debian spell otherwise.
pub fn canonical_architecture(name: &str) -> String {
    match name.to_lowercase().as_str() {
        "amd64" => "x86_64".to_owned(),
        "arm64" => "aarch64".to_owned(),
        other => other.to_owned(),
    }
}

/// What a caller wants of an image.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ImageFilter<'a> {
    /// Leading components of a version, without the `v`.
    pub kubernetes: Option<String>,
    pub gpu_vendor: Option<String>,
    pub architecture: Option<String>,
    pub flavor: Option<&'a Flavor>,
}

impl ImageFilter<'_> {
    /// Whether `image` meets every condition.
    pub fn matches(&self, image: &Profile) -> bool {
        let version = image.kubernetes.as_deref();
        self.kubernetes
            .as_ref()
            .is_none_or(|wanted| version.is_some_and(|it| version::matches(it, wanted)))
            && is_wanted(&self.gpu_vendor, image.gpu_vendor.as_deref())
            && is_wanted(&self.architecture, image.architecture.as_deref())
            && self.flavor.is_none_or(|flavor| image.fits(flavor))
    }
}

#[cfg(test)]
mod tests;
