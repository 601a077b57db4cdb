//! Images: what their properties say, and what they suit.

mod history;
mod policy;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::history::SignatureHistory;
pub use self::policy::{Coverage, ImagePolicy, Verified};
use super::flavor::{Flavor, is_wanted};
use super::units::GIB;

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
    pub properties: BTreeMap<String, String>,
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
            kubernetes: version.map(|version| format!("v{}", bare_version(version))),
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
        values.map(|value| value.trim()).find(|value| !value.is_empty())
    }

    fn gpu_driver(&self) -> Option<GpuDriver> {
        // Before images named a vendor, `gpu` was by definition the NVIDIA driver's version.
        let nvidia = self
            .first_property(&["gpu"])
            .filter(|value| bare_version(value).starts_with(|c: char| c.is_ascii_digit()))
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
        Profile {
            kubernetes: self.kubernetes.clone(),
            gpu_vendor: self.gpu_driver.as_ref().map(|driver| driver.vendor.clone()),
            gpu_models: self.gpu_driver.iter().flat_map(|driver| driver.models.clone()).collect(),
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
    gpu_models: Vec<String>,
    architecture: Option<String>,
    virtualization: Option<String>,
    disk_gib: u64,
    min_memory_mib: u64,
}

impl Profile {
    /// Whether it boots, and has no driver for other GPUs. With none at all it suits any, as a
    /// cluster can install one.
    pub fn suits(&self, flavor: &Flavor) -> bool {
        let card = flavor.gpus.as_ref().map(|gpus| &gpus.hardware);
        let vendors = card.and_then(|card| card.vendor.as_ref()).zip(self.gpu_vendor.as_ref());
        // A variant or a slice, such as `A100-80GB`, takes the driver of its card.
        let names = |whole: &str, part: &str| {
            whole.split(['-', '_', ' ']).any(|it| it.eq_ignore_ascii_case(part))
        };
        let is_meant = |model: &String| {
            self.gpu_models
                .iter()
                .any(|it| it.eq_ignore_ascii_case(model) || names(it, model) || names(model, it))
        };
        let model =
            card.and_then(|card| card.model.as_ref()).filter(|_| !self.gpu_models.is_empty());
        self.boots_on(flavor)
            && vendors.is_none_or(|(ours, its)| ours == its)
            && model.is_none_or(is_meant)
    }

    /// Whether nothing known of the two stands in the way of booting.
    fn boots_on(&self, flavor: &Flavor) -> bool {
        let unsuited = if flavor.baremetal { "virtualized" } else { "baremetal" };
        let architectures = self.architecture.as_ref().zip(flavor.architecture.as_ref());
        self.min_memory_mib <= flavor.memory_mib
            && (flavor.disk_gb == 0 || self.disk_gib <= flavor.disk_gb)
            && architectures.is_none_or(|(image, flavor)| image == flavor)
            && self.virtualization.as_deref() != Some(unsuited)
    }
}

/// OpenStack's name for an architecture that Go and Debian spell otherwise.
pub fn canonical_architecture(name: &str) -> String {
    match name.to_lowercase().as_str() {
        "amd64" => "x86_64".to_owned(),
        "arm64" => "aarch64".to_owned(),
        other => other.to_owned(),
    }
}

/// A version without its leading `v`.
fn bare_version(version: &str) -> &str {
    version.trim_start_matches(['v', 'V'])
}

/// The leading parts of a version as a caller wrote them, without any `v`.
pub fn check_version(text: &str) -> Result<String, &'static str> {
    let version =
        Some(bare_version(text)).filter(|it| it.starts_with(|c: char| c.is_ascii_digit()));
    version.map(str::to_owned).ok_or("kubernetes must be a version, such as 1.31 or v1.31.2")
}

/// Whether `version` starts with the whole parts of `wanted`: 1.31.2 has 1.31, but not 1.3.
pub fn has_version(version: &str, wanted: &str) -> bool {
    let rest = bare_version(version).strip_prefix(wanted);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-', '+']))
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
            .is_none_or(|wanted| version.is_some_and(|it| has_version(it, wanted)))
            && is_wanted(&self.gpu_vendor, image.gpu_vendor.as_deref())
            && is_wanted(&self.architecture, image.architecture.as_deref())
            && self.flavor.is_none_or(|flavor| image.boots_on(flavor))
    }
}

#[cfg(test)]
mod tests;
