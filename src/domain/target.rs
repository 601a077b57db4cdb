//! How a pod asks for a node of one flavor.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::text::{enumerate, excerpt};

/// What a pod needs in order to run on one flavor of a cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    /// The flavor's ID and name.
    pub flavor: String,
    pub name: String,
    pub node_selector: BTreeMap<String, String>,
    /// The keys of the `NoSchedule` taints that keep other work off GPU nodes.
    pub tolerated: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus: Option<TargetGpus>,
    /// Why no pod can ask for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// The GPUs of one node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TargetGpus {
    /// Such as `nvidia.com/gpu`.
    pub resource: String,
    pub count: u32,
    /// As limits name it.
    pub model: String,
}

/// The flavor of this ID, or else the only one of this name. An error goes on from the flavor's name.
pub fn find<'a>(targets: &'a [Target], wanted: &str) -> Result<&'a Target, String> {
    let ids =
        |all: &[&Target]| enumerate(&Vec::from_iter(all.iter().map(|it| excerpt(&it.flavor))));
    let named = Vec::from_iter(targets.iter().filter(|target| target.name == wanted));
    let target = match (targets.iter().find(|target| target.flavor == wanted), &named[..]) {
        (Some(target), _) | (None, &[target]) => target,
        (None, []) if targets.is_empty() => return Err("is unknown, as the region has none".into()),
        (None, []) => return Err(format!("is not one of: {}", ids(&Vec::from_iter(targets)))),
        (None, several) => return Err(format!("is ambiguous; give one of: {}", ids(several))),
    };
    target
        .problem
        .as_ref()
        .map_or(Ok(target), |why| Err(format!("cannot be used: {}", excerpt(why))))
}
