//! A node, and what its labels say of it.

use std::collections::BTreeMap;

use super::Amounts;
use crate::domain::gpu::{Gpus, Hardware};
use crate::domain::image::canonical_architecture;
use crate::domain::proposal::{Verdict, judge};
use crate::domain::taint::Taint;
use crate::domain::units::MIB;

const CLASS_LABEL: &str = "kubernetes.region.unikorn-cloud.org/node-class";
/// Where each vendor's labeller names its GPUs.
const PRODUCT_LABELS: [(&str, &str); 4] = [
    ("nvidia", "nvidia.com/gpu.product"),
    ("amd", "amd.com/gpu.product-name"),
    ("amd", "beta.amd.com/gpu.product-name"),
    ("intel", "gpu.intel.com/product"),
];
/// Where hosted clusters name them, whatever the vendor.
const HOSTED_PRODUCT_LABELS: [&str; 2] =
    ["cloud.google.com/gke-accelerator", "karpenter.k8s.aws/instance-gpu-name"];

/// Set, to other than 1, where each card is offered as several GPUs.
const SHARING_LABELS: [&str; 3] = [
    "nvidia.com/gpu.replicas",
    "cloud.google.com/gke-gpu-partition-size",
    "cloud.google.com/gke-gpu-sharing-strategy",
];
/// NVIDIA's own mark on the name of such a GPU.
const SHARED: &str = "-SHARED";

/// What is kept of a node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub is_ready: bool,
    pub is_cordoned: bool,
    pub taints: Vec<Taint>,
    pub capacity: Amounts,
    pub allocatable: Amounts,
    pub class: Option<String>,
    pub instance_type: Option<String>,
    pub architecture: Option<String>,
    pub region: Option<String>,
    pub zone: Option<String>,
    pub gpus: Option<Gpus>,
    /// The GPUs' whole name.
    pub gpu_product: Option<String>,
}

impl Node {
    /// A node that is not ready, and has no taints.
    pub fn new(labels: &BTreeMap<String, String>, capacity: Amounts, allocatable: Amounts) -> Self {
        let label = |name: &str| labels.get(name).filter(|value| !value.is_empty()).cloned();
        let capacity = capacity.max(allocatable);
        let kind = capacity.gpu_kind();
        let gpu_product = kind.and_then(|(_, vendor)| {
            let own = PRODUCT_LABELS.iter().filter(|it| it.0 == vendor).map(|it| it.1);
            own.chain(HOSTED_PRODUCT_LABELS).find_map(label)
        });
        let is_shared = SHARING_LABELS.iter().any(|name| label(name).is_some_and(|it| it != "1"));
        let gpu_product = gpu_product.map(|name| match is_shared && !name.ends_with(SHARED) {
            true => name + SHARED,
            false => name,
        });
        let gpu_memory = || label("nvidia.com/gpu.memory")?.parse::<u64>().ok()?.checked_mul(MIB);
        let gpus = kind.map(|(kind, vendor)| Gpus {
            count: capacity.gpus[kind],
            physical_count: label("nvidia.com/gpu.count")
                .filter(|_| is_shared)
                .and_then(|it| it.parse().ok()),
            hardware: Hardware {
                vendor: Some(vendor.to_owned()),
                model: gpu_product.as_deref().map(model),
                memory: gpu_memory(),
            },
        });
        Self {
            capacity,
            allocatable,
            class: label(CLASS_LABEL),
            instance_type: label("node.kubernetes.io/instance-type"),
            architecture: label("kubernetes.io/arch").as_deref().map(canonical_architecture),
            region: label("topology.kubernetes.io/region"),
            zone: label("topology.kubernetes.io/zone"),
            gpus,
            gpu_product,
            ..Self::default()
        }
    }

    /// Whether a pod that tolerates its taints can go there.
    pub fn is_open(&self) -> bool {
        self.is_ready && !self.is_cordoned
    }
}

/// `H100` for `NVIDIA-H100-80GB-HBM3`, as clouds name it. A share of a card keeps its whole name.
fn model(product: &str) -> String {
    match judge(product) {
        Verdict::Gpu { model: Some(model), .. } if !product.ends_with(SHARED) => model,
        _ => product.to_owned(),
    }
}
