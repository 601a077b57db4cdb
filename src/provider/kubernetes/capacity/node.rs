//! A node, and what its labels say of it.

use std::collections::BTreeMap;

use super::Amounts;
use super::amounts::SavedAmounts;
use super::gpus::{GpuSet, Labels};
use crate::domain::image::canonical_architecture;
use crate::domain::taint::Taint;

pub const CLASS_LABEL: &str = "kubernetes.region.unikorn-cloud.org/node-class";
const TYPE_LABEL: &str = "node.kubernetes.io/instance-type";
const ARCHITECTURE_LABEL: &str = "kubernetes.io/arch";

/// What is kept of a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Node {
    pub name: String,
    pub is_ready: bool,
    pub is_cordoned: bool,
    pub taints: Vec<Taint>,
    #[serde(with = "SavedAmounts")]
    pub capacity: Amounts,
    #[serde(with = "SavedAmounts")]
    pub allocatable: Amounts,
    pub class: Option<String>,
    pub instance_type: Option<String>,
    pub architecture: Option<String>,
    pub region: Option<String>,
    pub zone: Option<String>,
    /// The labels that describe its hardware. A selector is made of them.
    #[serde(default)]
    pub shape: Vec<(String, String)>,
    /// With whole cards first.
    pub gpus: Vec<GpuSet>,
    /// Whether it seems to have GPUs that are not in `gpus`.
    pub has_uncounted_gpus: bool,
}

impl Node {
    /// A node that has no name and no taints, and is not ready.
    pub fn new(labels: &BTreeMap<String, String>, capacity: Amounts, allocatable: Amounts) -> Self {
        let labels = Labels(labels);
        let label = |name| labels.get(name).map(str::to_owned);
        let capacity = capacity.max(&allocatable);
        let gpus = labels.gpu_sets(&capacity);
        let shape = Labels::about_gpus().chain([TYPE_LABEL, ARCHITECTURE_LABEL]);
        Self {
            shape: shape.filter_map(|name| Some((name.to_owned(), label(name)?))).collect(),
            has_uncounted_gpus: gpus.is_empty()
                && (labels.mention_gpus() || !capacity.gpus.is_empty()),
            capacity,
            allocatable,
            class: label(CLASS_LABEL),
            instance_type: label(TYPE_LABEL),
            architecture: labels.get(ARCHITECTURE_LABEL).map(canonical_architecture),
            region: label("topology.kubernetes.io/region"),
            zone: label("topology.kubernetes.io/zone"),
            gpus,
            ..Self::default()
        }
    }

    /// Whether a pod that tolerates its taints can go there.
    pub fn is_open(&self) -> bool {
        self.is_ready && !self.is_cordoned
    }
}
