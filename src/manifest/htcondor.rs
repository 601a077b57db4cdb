//! The `HTCondor` resource. Field comments are what `kubectl explain` prints.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Amounts by the name of their resource.
pub type ResourceList = BTreeMap<String, Quantity>;

/// A pool. It has the fields of the HTCondor operator's resource, and a few more.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "region.unikorn-cloud.org",
    version = "v1alpha1",
    kind = "HTCondor",
    plural = "htcondors",
    namespaced,
    category = "unikorn",
    status = "HTCondorStatus",
    scale(spec_replicas_path = ".spec.size", status_replicas_path = ".status.size"),
    doc = "An HTCondor pool in this namespace: a manager, a submit node and workers.",
    printcolumn = r#"{"name":"ready","type":"integer","jsonPath":".status.readyWorkers"}"#,
    printcolumn = r#"{"name":"workers","type":"integer","jsonPath":".status.workers"}"#,
    printcolumn = r#"{"name":"status","type":"string","jsonPath":".status.conditions[?(@.type==\"Available\")].reason"}"#,
    printcolumn = r#"{"name":"outcome","type":"string","jsonPath":".status.outcome"}"#,
    printcolumn = r#"{"name":"age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct HTCondorSpec {
    /// The manager and the workers together, so there is one worker fewer.
    #[schemars(range(min = 1, max = 1000))]
    pub size: u32,
    /// The headless Service that gives the pods their names. Defaults to the pool's name.
    pub service_name: Option<String>,
    /// Keeps the pool after the submit node's command has ended.
    #[serde(default)]
    pub interactive: bool,
    /// The pool ends this long after it was created. Defaults to about a year.
    #[schemars(range(min = 1))]
    pub deadline_seconds: Option<u32>,
    /// Limits for each pod whose role does not name the resource.
    #[serde(default)]
    pub resources: ResourceList,
    #[serde(default)]
    pub security_context: SecurityContext,
    #[serde(default)]
    pub config: Config,
    /// The submit node's volume, which has the queue and the home folder.
    #[serde(default)]
    pub storage: Storage,
    #[serde(default)]
    pub manager: Node,
    #[serde(default)]
    pub submit: Node,
    #[serde(default)]
    pub execute: Workers,
}

/// For every pod.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SecurityContext {
    /// Makes the containers privileged, where the namespace allows that.
    pub privileged: bool,
}

/// Settings of the operator's that are no longer needed.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Config {
    /// It is copied to the manager's Secret, and not used. Anyone who can read this resource sees it.
    #[schemars(with = "Option<String>")]
    pub password: Option<serde_json::Value>,
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").finish_non_exhaustive()
    }
}

/// A volume claim.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Storage {
    /// Defaults to 10Gi.
    pub size: Option<Quantity>,
    /// Defaults to the cluster's default StorageClass.
    pub class_name: Option<String>,
}

/// The pods of one role.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Node {
    /// It needs HTCondor under /usr, and bash. Defaults to HTCondor's own image for the role.
    pub image: Option<String>,
    pub resources: Resources,
    /// The name of a Secret for pulling the image.
    pub pull_secret: Option<String>,
    pub pull_always: bool,
    /// A bash script that runs once the node has joined the pool.
    pub command: Option<String>,
    pub commands: Commands,
    /// Defaults to the home folder.
    pub working_dir: Option<String>,
    /// TCP ports that the pool's other pods may reach.
    #[schemars(length(max = 64))]
    pub ports: Vec<u16>,
    /// Variables. One named _CONDOR_X sets HTCondor's setting X.
    pub environment: BTreeMap<String, String>,
}

/// The workers.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Workers {
    /// A flavor of the region that is this cluster. Each worker gets a node's GPUs, or those in resources.
    pub flavor: Option<String>,
    /// How long a worker that must go may take to finish its jobs. Defaults to a week.
    pub drain_seconds: Option<u32>,
    #[serde(flatten)]
    pub node: Node,
}

/// As for a container.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Resources {
    pub limits: ResourceList,
    pub requests: ResourceList,
}

/// Scripts around the daemons.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Commands {
    /// Bash that runs before the daemons, in their own shell. The pod fails if it does.
    pub init: Option<String>,
}

/// How a pool stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HTCondorStatus {
    /// Available, with the reason Provisioning, Provisioned, NoRoom, LimitReached, NoOrganization,
    /// Errored or Ended. Once it has ended, also Finished, whose reason is the outcome.
    pub conditions: Vec<Condition>,
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// The namespace of the regiond that wrote this.
    pub controller: Option<String>,
    /// The pods of the manager and the workers that exist.
    pub size: u32,
    /// The workers that are wanted.
    pub workers: u32,
    /// The workers that have joined the pool.
    pub ready_workers: u32,
    /// Succeeded, Failed or DeadlineExceeded, once it has ended.
    pub outcome: Option<String>,
    /// That of the submit node's command.
    pub exit_code: Option<i32>,
    /// Doubts that do not stop the pool.
    pub warnings: Vec<String>,
}
