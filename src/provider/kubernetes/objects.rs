//! Objects as they arrive. Fields that are not named here are skipped, not parsed.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::capacity::{
    Amounts, ClaimStatus, DeviceKey, Load, Node, PodSpec, PodStatus, Slice, SliceSpec,
};
use super::watch::Reduce;
use crate::domain::taint::Taint;
use crate::domain::text::digest;
use crate::support::interner::Interner;

static LOADS: LazyLock<Interner<Load>> = LazyLock::new(Interner::default);

/// Stands for an object's namespace and name, in less room.
pub type Key = [u8; 16];

pub fn key(namespace: &str, name: &str) -> Key {
    digest([namespace, name])
}

#[derive(Clone, Debug, Deserialize)]
#[serde(bound = "Spec: Deserialize<'de> + Default, Status: Deserialize<'de> + Default")]
pub struct Object<Spec, Status> {
    #[serde(deserialize_with = "slim_metadata")]
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

pub type NodeObject = Object<NodeSpec, NodeStatus>;
pub type PodObject = Object<PodSpec, PodStatus>;
pub type SliceObject = Object<SliceSpec, IgnoredAny>;
pub type ClaimObject = Object<IgnoredAny, ClaimStatus>;

impl<Spec, Status> AsRef<ObjectMeta> for Object<Spec, Status> {
    fn as_ref(&self) -> &ObjectMeta {
        &self.metadata
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    unschedulable: bool,
    taints: Vec<core::Taint>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    capacity: Amounts,
    allocatable: Amounts,
    conditions: Vec<NodeCondition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodeCondition {
    r#type: String,
    status: String,
}

impl Reduce for NodeObject {
    type Kept = Arc<Node>;
    const PLURAL: &'static str = "nodes";
    const MOST: usize = 20_000;

    fn reduce(self) -> Option<Arc<Node>> {
        let Self { metadata, spec, status } = self;
        // `PreferNoSchedule` keeps nothing away, and is the effect that does not parse.
        let taint = |it: core::Taint| {
            Some(Taint {
                effect: it.effect.parse().ok()?,
                key: it.key,
                value: it.value.unwrap_or_default(),
            })
        };
        Some(Arc::new(Node {
            name: metadata.name.unwrap_or_default(),
            is_ready: status
                .conditions
                .iter()
                .any(|it| it.r#type == "Ready" && it.status == "True"),
            is_cordoned: spec.unschedulable,
            taints: spec.taints.into_iter().filter_map(taint).collect(),
            ..Node::new(&metadata.labels.unwrap_or_default(), status.capacity, status.allocatable)
        }))
    }
}

/// What is kept of a pod.
#[derive(PartialEq)]
pub struct Pod {
    pub node: Option<Key>,
    /// Replicas ask for the same, so a cluster has few different ones.
    pub load: Arc<Load>,
}

impl Reduce for PodObject {
    type Kept = Pod;
    const PLURAL: &'static str = "pods";
    const MOST: usize = 400_000;
    const FIELDS: &'static str = "status.phase!=Succeeded,status.phase!=Failed";

    fn reduce(self) -> Option<Pod> {
        // A static pod is owned by its node.
        let mut owners = self.metadata.owner_references.iter().flatten();
        let is_fixture = owners.any(|owner| matches!(owner.kind.as_str(), "DaemonSet" | "Node"));
        let node = Some(&self.spec.node_name).filter(|name| !name.is_empty());
        let load = self.spec.load(&self.status, is_fixture)?;
        Some(Pod { node: node.map(|name| key("", name)), load: LOADS.share(load) })
    }
}

impl Reduce for SliceObject {
    type Kept = Slice;
    const PLURAL: &'static str = "resourceslices";
    const MOST: usize = 40_000;

    fn reduce(self) -> Option<Slice> {
        self.spec.reduce()
    }
}

impl Reduce for ClaimObject {
    type Kept = Vec<DeviceKey>;
    const PLURAL: &'static str = "resourceclaims";
    const MOST: usize = 400_000;

    fn reduce(self) -> Option<Vec<DeviceKey>> {
        self.status.reduce()
    }
}

/// Leaves out annotations and managed fields, which are most of an object.
pub fn slim_metadata<'de, D: Deserializer<'de>>(from: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Slim {
        name: Option<String>,
        namespace: Option<String>,
        resource_version: Option<String>,
        labels: Option<BTreeMap<String, String>>,
        owner_references: Option<Vec<OwnerReference>>,
    }
    let Slim { name, namespace, resource_version, labels, owner_references } =
        Slim::deserialize(from)?;
    Ok(ObjectMeta {
        name,
        namespace,
        resource_version,
        labels,
        owner_references,
        ..ObjectMeta::default()
    })
}
