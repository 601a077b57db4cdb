//! The part of a Region that describes its hosts. Field comments are what `kubectl explain` prints.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One of Nova's PCI aliases.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PciAliasRule {
    /// The alias, such as h100.
    pub name: String,
    /// Its devices' resource class, such as CUSTOM_PCI_10DE_2330, if Placement tracks them.
    pub resource_class: Option<String>,
    /// Traits that they must have; or must not have, with ! in front.
    #[serde(default)]
    pub traits: Vec<String>,
    /// The alias's numa_policy in nova.conf. Defaults to legacy.
    #[serde(default)]
    pub numa_policy: NumaPolicy,
}

/// Compute hosts that have the same hardware.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostGroup {
    /// Their names in Nova. One that ends in * stands for every name that starts so.
    pub names: Vec<String>,
    /// The NUMA nodes of each.
    pub numa_nodes: Vec<NumaNode>,
}

/// One NUMA node of a host.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NumaNode {
    /// Its memory with its huge pages, such as 512Gi.
    pub memory: Quantity,
    /// How many of its CPUs are in Nova's cpu_shared_set.
    #[serde(default)]
    pub shared_cpus: u32,
    /// How many of its CPUs are in Nova's cpu_dedicated_set.
    #[serde(default)]
    pub dedicated_cpus: u32,
    /// How many huge pages servers can have, by size, such as {1Gi: 100}.
    #[serde(default)]
    pub huge_pages: BTreeMap<String, u32>,
    /// How many PCI devices it has, by alias, such as {h100: 4}.
    #[serde(default)]
    pub pci_devices: BTreeMap<String, u32>,
}

/// Whether a server's devices must be on its own NUMA nodes.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum NumaPolicy {
    #[default]
    Legacy,
    Required,
    Preferred,
    Socket,
}

/// The settings of Nova's scheduler that decide which hosts a flavor can use.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Scheduler {
    /// The same as enabled_filters in nova.conf.
    pub enabled_filters: Vec<String>,
    /// The same as enable_isolated_aggregate_filtering in nova.conf.
    #[serde(default)]
    pub isolated_aggregates: bool,
    /// The same as placement_aggregate_required_for_tenants in nova.conf.
    #[serde(default)]
    pub tenant_aggregates_required: bool,
}
