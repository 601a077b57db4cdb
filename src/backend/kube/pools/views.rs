//! The little that is kept of a pool's StatefulSets and pods.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;
use serde_json::Value;

use crate::backend::kube::object::Content;
use crate::domain::gpu_quota::UNKNOWN_MODEL;
use crate::domain::text::excerpt;
use crate::htcondor::{self, MODEL_ANNOTATION, POOL_LABEL, ROLE_LABEL, Role};
use crate::manifest::htcondor::ResourceList;

/// A container waits for these reasons in every normal start.
const STARTING: [&str; 2] = ["ContainerCreating", "PodInitializing"];

pub struct SetView {
    /// The UID of its controller.
    pub owner: Option<String>,
    pub replicas: u64,
}

impl Content for SetView {
    type Kind = StatefulSet;

    fn read(object: Value) -> Self {
        Self { owner: owner(&object), replicas: object["spec"]["replicas"].as_u64().unwrap_or(1) }
    }
}

#[derive(Clone, Default)]
pub struct PodView {
    pub pool: String,
    pub role: Option<Role>,
    /// The UID of its StatefulSet.
    pub owner: Option<String>,
    pub model: String,
    pub gpus: u32,
    pub is_ready: bool,
    /// What the scheduler says, if it has found no node.
    pub no_room: Option<String>,
    /// Why its container does not run, such as an image that cannot be pulled.
    pub trouble: Option<String>,
    /// That of the role's command, once the container has reported it.
    pub exit_code: Option<i32>,
}

impl Content for PodView {
    type Kind = Pod;

    fn read(object: Value) -> Self {
        let (metadata, status) = (&object["metadata"], &object["status"]);
        let condition = |name: &str| {
            let mut all = status["conditions"].as_array().into_iter().flatten();
            all.find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
        };
        let scheduled = condition("PodScheduled");
        // An admission controller may have added others.
        let role = metadata["labels"][ROLE_LABEL].as_str().unwrap_or_default();
        let own = |all: &Value| {
            let own = all.as_array().into_iter().flatten().find(|it| it["name"] == role);
            own.cloned().unwrap_or_default()
        };
        let (spec, container) =
            (own(&object["spec"]["containers"]), own(&status["containerStatuses"]));
        let last_words =
            ["state", "lastState"].map(|it| container[it]["terminated"]["message"].as_str());
        let last_words = last_words.into_iter().flatten().next();
        let waiting = container["state"]["waiting"]["reason"].as_str();
        let limits = ResourceList::deserialize(&spec["resources"]["limits"]).unwrap_or_default();
        Self {
            pool: metadata["labels"][POOL_LABEL].as_str().unwrap_or_default().to_owned(),
            role: role.parse().ok(),
            owner: owner(&object),
            model: excerpt(
                metadata["annotations"][MODEL_ANNOTATION].as_str().unwrap_or(UNKNOWN_MODEL),
            ),
            gpus: htcondor::count_gpus(&limits),
            is_ready: condition("Ready")["status"] == "True"
                && metadata["deletionTimestamp"].is_null(),
            no_room: (scheduled["reason"] == "Unschedulable")
                .then(|| excerpt(scheduled["message"].as_str().unwrap_or_default())),
            trouble: waiting
                .filter(|reason| !STARTING.contains(reason))
                .map(|reason| excerpt(&format!("{reason} {}", last_words.unwrap_or_default()))),
            exit_code: last_words.and_then(htcondor::exit_code),
        }
    }
}

pub fn owner(object: &Value) -> Option<String> {
    let mut owners = object["metadata"]["ownerReferences"].as_array()?.iter();
    Some(owners.find(|owner| owner["controller"] == true)?["uid"].as_str()?.to_owned())
}
