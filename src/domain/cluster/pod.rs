//! What a pod costs, by the scheduler's own rule. The types hold only the fields that it reads.

use std::ops::Add;

use serde::Deserialize;

use super::Amounts;

/// A pod's `spec`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    /// Empty while it waits for a node.
    pub node_name: String,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Requirements,
    overhead: Amounts,
}

/// A pod's `status`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    phase: String,
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    resources: Requirements,
    restart_policy: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    resources: Option<Requirements>,
    allocated_resources: Amounts,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: Amounts,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    reason: String,
}

/// What one pod, or all the pods on a node, take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub requests: Amounts,
    /// Whether it is more than what every node runs, so that the node is not idle.
    pub is_work: bool,
}

impl PodSpec {
    /// `None` for a finished pod. `is_fixture` says that every node runs its like.
    pub fn load(&self, status: &PodStatus, is_fixture: bool) -> Option<Load> {
        if matches!(status.phase.as_str(), "Succeeded" | "Failed") {
            return None;
        }
        // A sidecar starts in its turn among the init containers, and then stays.
        let (mut sidecars, mut start_up) = (Amounts::default(), Amounts::default());
        for container in &self.init_containers {
            match container.restart_policy.as_str() {
                "Always" => sidecars = sidecars + status.held_by(container),
                _ => start_up = start_up.max(sidecars + container.resources.requests),
            }
        }
        let running: Amounts = self.containers.iter().map(|it| status.held_by(it)).sum();
        let mut requests = start_up.max(running + sidecars);

        let whole = self.resources.requests;
        if whole.milli_cpus > 0 {
            requests.milli_cpus = whole.milli_cpus;
        }
        if whole.memory > 0 {
            requests.memory = whole.memory;
        }
        let is_work =
            requests.gpu_kind().is_some() || !is_fixture && requests != Amounts::default();
        Some(Load { requests: Amounts { pods: 1, ..requests + self.overhead }, is_work })
    }
}

impl PodStatus {
    /// During a resize the node holds the greater of old and new, unless the new cannot be had.
    fn held_by(&self, container: &Container) -> Amounts {
        let mut statuses = self.container_statuses.iter().chain(&self.init_container_statuses);
        let status = statuses.find(|status| status.name == container.name);
        let held =
            status.and_then(|it| Some(it.resources.as_ref()?.requests.max(it.allocated_resources)));
        let is_infeasible =
            |it: &Condition| it.r#type == "PodResizePending" && it.reason == "Infeasible";
        match held {
            Some(held) if self.conditions.iter().any(is_infeasible) => held,
            held => container.resources.requests.max(held.unwrap_or_default()),
        }
    }
}

impl Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { requests: self.requests + other.requests, is_work: self.is_work || other.is_work }
    }
}
