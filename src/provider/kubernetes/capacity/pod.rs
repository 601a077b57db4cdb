//! What a pod costs, by the scheduler's own rule. The types hold only the fields that it reads.

use std::ops::AddAssign;

use serde::Deserialize;

use super::Amounts;
use super::amounts::SavedAmounts;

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
    resource_claims: Vec<serde::de::IgnoredAny>,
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
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Load {
    #[serde(with = "SavedAmounts")]
    pub requests: Amounts,
    /// Whether it is more than what every node runs, so that the node is not idle.
    pub is_work: bool,
    /// Whether it claims devices of some kind.
    pub has_claims: bool,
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
                "Always" => sidecars = sidecars + &status.held_by(container),
                _ => start_up = start_up.max(&(sidecars.clone() + &container.resources.requests)),
            }
        }
        let running = self.containers.iter().fold(sidecars, |sum, it| sum + &status.held_by(it));
        let mut requests = start_up.max(&running);

        let whole = &self.resources.requests;
        if whole.milli_cpus > 0 {
            requests.milli_cpus = whole.milli_cpus;
        }
        if whole.memory > 0 {
            requests.memory = whole.memory;
        }
        let has_claims = !self.resource_claims.is_empty();
        let asks_for_anything = has_claims || requests != Amounts::default();
        let is_work = !requests.gpus.is_empty() || (asks_for_anything && !is_fixture);
        Some(Load {
            requests: Amounts { pods: 1, ..requests + &self.overhead },
            is_work,
            has_claims,
        })
    }
}

impl PodStatus {
    /// During a resize the node holds the greater of old and new, unless the new cannot be had.
    fn held_by(&self, container: &Container) -> Amounts {
        let mut statuses = self.container_statuses.iter().chain(&self.init_container_statuses);
        let status = statuses.find(|status| status.name == container.name);
        let held = status.and_then(|it| {
            Some(it.allocated_resources.clone().max(&it.resources.as_ref()?.requests))
        });
        let is_infeasible =
            |it: &Condition| it.r#type == "PodResizePending" && it.reason == "Infeasible";
        match held {
            Some(held) if self.conditions.iter().any(is_infeasible) => held,
            held => held.unwrap_or_default().max(&container.resources.requests),
        }
    }
}

impl AddAssign<&Self> for Load {
    fn add_assign(&mut self, other: &Self) {
        self.requests = std::mem::take(&mut self.requests) + &other.requests;
        self.is_work |= other.is_work;
        self.has_claims |= other.has_claims;
    }
}
