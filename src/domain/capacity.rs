//! How much room a region has. What is unknown is left out, and is never 0.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::taint::Taint;

/// A region's room, when it was last measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Capacity {
    pub observed_time: Timestamp,
    /// Why the free counts are unknown, or old.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The availability zones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zones: Option<Vec<String>>,
    /// In the order of the flavor listing. The flavors share hosts, so the counts do not add up.
    pub flavors: Vec<FlavorRoom>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterFacts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<NodeTotals>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// A cluster's ready, uncordoned nodes, by how much they have free.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grades: Vec<GradeCount>,
    /// Those nodes one by one, when `pools` is asked for.
    #[serde(default, skip_serializing_if = "<[Pool]>::is_empty")]
    #[schema(value_type = Vec<Pool>)]
    pub pools: Arc<[Pool]>,
}

/// The room for one flavor.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FlavorRoom {
    pub id: String,
    /// How many more servers fit; in a cluster, how many such nodes are idle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub free: Option<u64>,
    /// The zones in which some are free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zones: Option<Vec<String>>,
    /// Why this flavor alone cannot be counted, or what its count leaves out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// What a Kubernetes cluster says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ClusterFacts {
    /// The UID of its namespace `kube-system`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub version: String,
    /// The API versions that it serves, such as `apps/v1`.
    pub apis: Vec<String>,
    /// The region in its nodes' labels, if they name exactly one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
}

/// A cluster's nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct NodeTotals {
    pub total: usize,
    pub ready: usize,
}

/// A cluster's totals by resource name: `cpu` in cores, memory and storage in bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Resources {
    /// What all the nodes offer.
    pub allocatable: BTreeMap<String, f64>,
    /// What the pods on nodes request.
    pub allocated: BTreeMap<String, f64>,
    /// What the pods that wait for a node request.
    pub allocating: BTreeMap<String, f64>,
}

/// The nodes of one grade.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GradeCount {
    pub grade: usize,
    /// The free CPUs at which it starts.
    pub cpus: f64,
    /// The free GiB at which it starts.
    pub memory: f64,
    pub count: usize,
}

/// Nodes that take the same pods, room allowing.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(default, rename_all = "camelCase")]
pub struct Pool {
    pub taints: Vec<Taint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub architecture: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_vendor: Option<String>,
    /// The names that their GPUs go by.
    pub gpu_models: Vec<String>,
    pub nodes: Vec<NodeRoom>,
}

/// What is free on one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeRoom {
    pub milli_cpus: u64,
    /// In bytes.
    pub memory: u64,
    pub gpus: u64,
    /// Left out if the node states no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<u64>,
}
