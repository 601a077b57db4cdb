//! How much capacity a region has. What is unknown is left out, and is never 0.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::flavor::Flavor;
use super::hold::Held;
use super::taint::Taint;
use super::target::Target;

/// A region's capacity, when it was last measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Capacity {
    pub observed_time: Timestamp,
    /// Why the counts are unknown, inexact, incomplete or old.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The availability zones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zones: Option<Vec<String>>,
    /// In the order of the flavor listing. The flavors share hosts, so the counts do not add up.
    pub flavors: Vec<FlavorCapacity>,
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
    /// How a pod asks for each flavor of a cluster, also when `pools` is asked for.
    #[serde(default, skip_serializing_if = "<[Target]>::is_empty")]
    #[schema(value_type = Vec<Target>)]
    pub targets: Arc<[Target]>,
    /// The resource classes that a cloud's Placement has any of.
    #[serde(skip)]
    pub tracked_classes: Option<Arc<BTreeSet<String>>>,
    /// Set for a cloud of our own whose hosts are known.
    #[serde(skip)]
    pub hosts: Option<Arc<dyn Recount>>,
}

/// The measured hosts that counts were made from.
pub trait Recount: Send + Sync {
    /// When the measurement began. It has every server that ran by then.
    fn began(&self) -> Timestamp;
    /// The counts for `flavors`, with room left for `held`.
    fn beside(&self, flavors: &[Flavor], held: &[Held]) -> Vec<FlavorCapacity>;
}

impl fmt::Debug for dyn Recount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hosts as of {}", self.began())
    }
}

impl PartialEq for dyn Recount {
    fn eq(&self, other: &Self) -> bool {
        self.began() == other.began()
    }
}

impl Capacity {
    /// Servers that were seen by this time are in the counts. Where nothing is counted, all are.
    pub fn measured_from(&self) -> Timestamp {
        self.hosts.as_ref().map_or(Timestamp::MAX, |hosts| hosts.began())
    }

    /// What is left beside `held`. `flavors` is the listing.
    pub fn beside(&self, flavors: &[Flavor], held: &[Held]) -> Self {
        let mut left = self.clone();
        if let Some(hosts) = &self.hosts {
            left.flavors = hosts.beside(flavors, held);
        }
        for flavor in &mut left.flavors {
            flavor.held =
                held.iter().filter(|it| it.flavor == flavor.id).map(|it| it.servers).sum();
        }
        left
    }

    /// The same as bounds, with nothing certain.
    pub fn doubted(&self, message: String) -> Self {
        let mut bounds = Self { message: Some(message), ..self.clone() };
        for flavor in &mut bounds.flavors {
            flavor.zones = None;
            for count in flavor.by_zone.values_mut().chain([&mut flavor.count]) {
                *count = count.at_most().map_or(*count, |most| Count::between(0, most));
            }
        }
        bounds
    }

    /// Adds certain room for one flavor, where its room is counted.
    pub fn add(&mut self, flavor: &str, zone: Option<&str>, servers: u64) {
        let Some(flavor) = self.flavors.iter_mut().find(|it| it.id == flavor) else { return };
        let in_zone = zone.and_then(|zone| flavor.by_zone.get_mut(zone));
        for count in in_zone.into_iter().chain([&mut flavor.count]) {
            if let Some(most) = count.at_most() {
                let [low, high] = [count.at_least(), most].map(|it| it.saturating_add(servers));
                *count = Count::between(low, high);
            }
        }
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// The capacity for one flavor.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = FlavorRoom)]
pub struct FlavorCapacity {
    pub id: String,
    #[serde(flatten)]
    pub count: Count,
    /// How many servers of it are held. Every flavor's count already leaves out their room.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub held: u64,
    /// The same count for each zone of a cloud, where the zone of every host is known.
    #[serde(default, rename = "byZone", skip_serializing_if = "BTreeMap::is_empty")]
    pub by_zone: BTreeMap<String, Count>,
    /// The zones in which some are free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zones: Option<Vec<String>>,
    /// Why its count is not exact, or what that leaves out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// How many more servers fit; in a cluster, how many such nodes are idle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Count {
    /// The exact number. Where it is not known, there may be bounds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub free: Option<u64>,
    /// No more than this fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_most: Option<u64>,
    /// This many fit for certain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_least: Option<u64>,
}

impl Count {
    pub fn between(low: u64, high: u64) -> Self {
        let is_exact = low == high;
        Self {
            free: is_exact.then_some(low),
            at_most: (!is_exact).then_some(high),
            at_least: (!is_exact && low > 0).then_some(low),
        }
    }

    /// How many fit for certain.
    pub fn at_least(&self) -> u64 {
        self.free.or(self.at_least).unwrap_or(0)
    }

    /// `None` if nothing is known.
    pub fn at_most(&self) -> Option<u64> {
        self.free.or(self.at_most)
    }
}

/// What a Kubernetes cluster says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ClusterFacts {
    /// The value of its ClusterProperty, or else the UID of its namespace `kube-system`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The UID of `kube-system`, by which regiond knows the cluster that it runs in.
    #[serde(skip)]
    pub uid: Option<String>,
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
    /// Those that seem to have GPUs which cannot be counted. They are never taken to be idle.
    #[serde(default)]
    pub uncounted: usize,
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

/// Nodes that take the same pods, capacity allowing.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(default, rename_all = "camelCase")]
pub struct Pool {
    pub taints: Vec<Taint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub architecture: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// The ID and the name of their flavor.
    pub flavor_names: Vec<String>,
    /// Their whole cards, or else their first kind of share.
    #[serde(flatten)]
    pub gpus: GpuKind,
    /// Their other kinds of GPU.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_gpus: Vec<GpuKind>,
    pub nodes: Vec<NodeCapacity>,
}

/// One kind of GPU in a pool.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(default, rename_all = "camelCase")]
pub struct GpuKind {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_vendor: Option<String>,
    /// The names that it goes by.
    pub gpu_models: Vec<String>,
    /// Whole GiB for each GPU, rounded down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_memory: Option<u64>,
    /// Present if each is only a share of a card.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub gpu_share: bool,
}

/// What is free on one node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = NodeRoom)]
pub struct NodeCapacity {
    pub milli_cpus: u64,
    /// In bytes.
    pub memory: u64,
    pub gpus: u64,
    /// In the order of its pool's `otherGpus`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_gpus: Vec<u64>,
    /// Left out if the node states no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<u64>,
}
