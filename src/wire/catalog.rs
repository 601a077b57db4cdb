//! Regions, flavors, images and networks on the wire.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Metadata;
use super::peer::Origin;
use crate::domain::capacity::ClusterFacts;
use crate::domain::card::WantedModel;
use crate::domain::exclusion::Kind;
use crate::domain::health::Health;
use crate::domain::image::{self, Verified};
use crate::domain::region::ProviderKind;
use crate::domain::rule::Ruling;
use crate::domain::taint::Taint;
use crate::domain::units::GIB;
use crate::domain::{flavor, network};
use crate::support::newer;

/// A cloud in which clusters can be built.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Region {
    pub metadata: Metadata,
    pub spec: RegionSpec,
    pub status: RegionStatus,
}

/// What a region is.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RegionSpec {
    pub r#type: ProviderKind,
    /// A cluster's API, at the address for the caller's network. Its Region must list such addresses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_endpoint: Option<String>,
    /// Present for a region that a peer serves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

/// What was last seen of a region.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RegionStatus {
    /// Why the region is in error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// When the listings were last read from the cloud.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_time: Option<Timestamp>,
    /// The number of flavors advertised.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flavors: Option<usize>,
    /// The number of images advertised.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub images: Option<usize>,
    /// The number of flavors and images hidden.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub excluded: Option<usize>,
    /// It follows the probes only once a change has held for a while.
    #[serde(default)]
    pub health: Health,
    /// The Region's own, and the one that it has while it is not ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterFacts>,
    /// Doubts that do not stop the region.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl RegionStatus {
    /// The taints, but for the one that follows from the health.
    pub fn declared_taints(&self) -> impl Iterator<Item = &Taint> {
        let automatic = self.health.taint();
        self.taints.iter().filter(move |it| Some(*it) != automatic.as_ref())
    }
}

/// A machine shape.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Flavor {
    pub metadata: Metadata,
    pub spec: FlavorSpec,
}

/// What a flavor offers.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FlavorSpec {
    pub cpus: u32,
    /// Whole GiB, rounded down.
    pub memory: u64,
    #[serde(rename = "memoryMiB")]
    pub memory_mib: u64,
    /// The root disk in GB; 0 if it takes the size of the image or volume.
    pub disk: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<Gpu>,
    /// Present for a whole machine.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub baremetal: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_family: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub architecture: Option<String>,
}

/// A flavor's GPUs. What is unknown is left out.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Gpu {
    /// How many a scheduler sees.
    pub count: u32,
    /// In lower case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vendor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Whole GiB for each GPU, rounded down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<u64>,
    /// The number of cards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub physical_count: Option<u32>,
    /// Present if each is only a share of a card: a slice, a virtual GPU or a turn on it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub share: bool,
}

impl From<&flavor::Flavor> for Flavor {
    fn from(flavor: &flavor::Flavor) -> Self {
        let spec = FlavorSpec {
            cpus: flavor.cpus,
            memory: flavor.memory_gib(),
            memory_mib: flavor.memory_mib,
            disk: flavor.disk_gb,
            gpu: flavor.gpus.as_deref().cloned().map(|gpus| Gpu {
                count: gpus.count,
                share: gpus.hardware.is_share,
                vendor: gpus.hardware.vendor,
                model: gpus.hardware.model,
                memory: gpus.hardware.memory.map(|bytes| bytes / GIB),
                physical_count: gpus.physical_count,
            }),
            baremetal: flavor.baremetal,
            cpu_family: flavor.cpu_family.clone(),
            architecture: flavor.architecture.clone(),
        };
        Self { metadata: Metadata::new(&flavor.id, &flavor.name, Timestamp::UNIX_EPOCH), spec }
    }
}

/// Filters for flavors. All that are given must hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FlavorQuery {
    /// At least this many GPUs.
    #[arg(long, value_name = "N")]
    #[serde(default, deserialize_with = "whole_number")]
    pub min_gpus: Option<u32>,
    /// At most this many GPUs.
    #[arg(long, value_name = "N")]
    #[serde(default, deserialize_with = "whole_number")]
    pub max_gpus: Option<u32>,
    /// GPUs of this vendor, in any letter case.
    #[arg(long, value_name = "VENDOR")]
    pub gpu_vendor: Option<String>,
    /// GPUs of this model, in any letter case.
    #[arg(long, value_name = "MODEL")]
    pub gpu_model: Option<String>,
    /// At least this many CPUs.
    #[arg(long, value_name = "N")]
    #[serde(default, deserialize_with = "whole_number")]
    pub min_cpus: Option<u32>,
    /// At least this many GiB of memory.
    #[arg(long, value_name = "GIB")]
    #[serde(default, deserialize_with = "whole_number")]
    pub min_memory: Option<u64>,
}

impl From<FlavorQuery> for flavor::FlavorFilter {
    fn from(query: FlavorQuery) -> Self {
        let FlavorQuery { min_gpus, max_gpus, gpu_vendor, gpu_model, min_cpus, min_memory } = query;
        let gpu_model = gpu_model.as_deref().map(WantedModel::new);
        Self { min_gpus, max_gpus, gpu_vendor, gpu_model, min_cpus, min_memory_gib: min_memory }
    }
}

/// A trusted image.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Image {
    pub metadata: Metadata,
    pub spec: ImageSpec,
}

/// What an image's properties say. What they do not say is left out.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageSpec {
    pub software_versions: SoftwareVersions,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_driver: Option<GpuDriver>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub os: Option<Os>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub architecture: Option<String>,
    /// `any`, `baremetal` or `virtualized`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub virtualization: Option<String>,
    /// The smallest disk that holds it.
    #[serde(rename = "sizeGiB", skip_serializing_if = "Option::is_none")]
    pub size_gib: Option<u64>,
    /// The least memory that it boots with.
    #[serde(rename = "minMemoryMiB", skip_serializing_if = "Option::is_none")]
    pub min_memory_mib: Option<u64>,
    /// The size of the stored file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<u64>,
    /// Present when a signature was verified.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "newer::known")]
    pub signature: Option<Verified>,
}

/// The software in an image.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SoftwareVersions {
    /// With one leading `v`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes: Option<String>,
}

/// The GPU driver in an image.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GpuDriver {
    /// In lower case.
    pub vendor: String,
    pub version: String,
    /// The GPU models that it is meant for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub models: Vec<String>,
}

/// An image's operating system.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Os {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub distro: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

impl From<&image::Image> for Image {
    fn from(image: &image::Image) -> Self {
        let image = image.clone();
        let has_os = image.os_distro.is_some() || image.os_version.is_some();
        let spec = ImageSpec {
            software_versions: SoftwareVersions { kubernetes: image.kubernetes },
            gpu_driver: image.gpu_driver.map(|image::GpuDriver { vendor, version, models }| {
                GpuDriver { vendor, version, models }
            }),
            os: has_os.then_some(Os { distro: image.os_distro, version: image.os_version }),
            architecture: image.architecture,
            virtualization: image.virtualization,
            size_gib: Some(image.disk_gib).filter(|size| *size > 0),
            min_memory_mib: Some(image.min_memory_mib).filter(|size| *size > 0),
            size_bytes: image.size,
            signature: image.signature,
        };
        Self { metadata: Metadata::new(&image.id, &image.name, image.created), spec }
    }
}

/// Filters for images. All that are given must hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ImageQuery {
    /// A Kubernetes version or its leading parts, such as `1.31` or `v1.31.2`.
    #[arg(long, value_name = "VERSION")]
    pub kubernetes: Option<String>,
    /// A GPU driver of this vendor, in any letter case.
    #[arg(long, value_name = "VENDOR")]
    pub gpu_vendor: Option<String>,
    /// This architecture; `amd64` and `arm64` work too.
    #[arg(long, value_name = "NAME")]
    pub architecture: Option<String>,
    /// Images that fit the flavor with this ID or name.
    #[arg(long, value_name = "NAME")]
    pub flavor: Option<String>,
}

/// A network that reaches the outside.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ExternalNetwork {
    pub id: String,
    pub name: String,
}

impl From<&network::Network> for ExternalNetwork {
    fn from(network: &network::Network) -> Self {
        Self { id: network.id.clone(), name: network.name.clone() }
    }
}

/// How much of the capacity is wanted.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CapacityQuery {
    /// Also lists what is free on each of a cluster's nodes.
    #[param(required = false)]
    pub pools: bool,
}

/// Names what is to be explained.
#[derive(Clone, Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ExplanationQuery {
    /// `flavor` or `image`.
    #[param(inline)]
    pub kind: Kind,
    /// Its name or ID.
    pub name: String,
}

/// How each rule decided on one flavor or image.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Explanation {
    pub id: String,
    pub name: String,
    /// Whether every rule passed.
    pub advertised: bool,
    /// In the order in which they are applied.
    pub rules: Vec<Ruling>,
}

/// A query's number, with a message that a person can act on.
fn whole_number<'de, D: serde::Deserializer<'de>, T: std::str::FromStr>(
    text: D,
) -> Result<Option<T>, D::Error> {
    let number = String::deserialize(text)?.parse();
    number.map(Some).map_err(|_| serde::de::Error::custom("it must be a whole number, such as 4"))
}
