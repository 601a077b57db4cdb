//! From a site's listings back to the types that they were written from.

use std::sync::Arc;

use super::catalog::{ExternalNetwork, Flavor, Image};
use crate::domain::gpu::{Gpus, Hardware};
use crate::domain::units::GIB;
use crate::domain::{flavor, image, network};

impl From<Flavor> for flavor::Flavor {
    fn from(Flavor { metadata, spec }: Flavor) -> Self {
        Self {
            id: metadata.id,
            name: metadata.name,
            cpus: spec.cpus,
            memory_mib: spec.memory_mib,
            disk_gb: spec.disk,
            gpus: spec.gpu.map(|gpu| {
                Arc::new(Gpus {
                    count: gpu.count,
                    physical_count: gpu.physical_count,
                    hardware: Hardware::new(
                        gpu.vendor,
                        gpu.model,
                        gpu.memory.map(|gib| gib.saturating_mul(GIB)),
                    )
                    .sharing(gpu.share),
                })
            }),
            baremetal: spec.baremetal,
            cpu_family: spec.cpu_family,
            architecture: spec.architecture,
        }
    }
}

impl From<Image> for image::Image {
    fn from(Image { metadata, spec }: Image) -> Self {
        let (os_distro, os_version) = spec.os.map(|os| (os.distro, os.version)).unwrap_or_default();
        Self {
            id: metadata.id,
            name: metadata.name,
            created: metadata.creation_time,
            kubernetes: spec.software_versions.kubernetes,
            gpu_driver: spec.gpu_driver.map(|it| image::GpuDriver {
                vendor: it.vendor,
                version: it.version,
                models: it.models,
            }),
            os_distro,
            os_version,
            architecture: spec.architecture,
            virtualization: spec.virtualization,
            size: spec.size_bytes,
            disk_gib: spec.size_gib.unwrap_or(0),
            min_memory_mib: spec.min_memory_mib.unwrap_or(0),
            signature: spec.signature,
        }
    }
}

impl From<ExternalNetwork> for network::Network {
    fn from(ExternalNetwork { id, name }: ExternalNetwork) -> Self {
        Self { id, name, ..Self::default() }
    }
}
