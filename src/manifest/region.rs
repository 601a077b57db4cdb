//! The `Region` resource. Field comments are what `kubectl explain` prints.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::capacity::{HostGroup, PciAliasRule, Scheduler};
use super::kubernetes::Kubernetes;
use crate::domain::access::Audience;
use crate::domain::region::ProviderKind;
use crate::domain::taint::Taint;

/// A cloud in which clusters can be built.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "region.unikorn-cloud.org",
    version = "v1alpha1",
    kind = "Region",
    namespaced,
    category = "unikorn",
    status = "RegionStatus",
    doc = "A cloud in which clusters can be built. Its name is the region's ID in the API.",
    printcolumn = r#"{"name":"display name","type":"string","jsonPath":".metadata.labels['unikorn-cloud\\.org/name']"}"#,
    printcolumn = r#"{"name":"provider","type":"string","jsonPath":".spec.provider"}"#,
    printcolumn = r#"{"name":"status","type":"string","jsonPath":".status.conditions[?(@.type==\"Available\")].reason"}"#,
    printcolumn = r#"{"name":"age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"flavors","type":"integer","jsonPath":".status.flavors"}"#,
    printcolumn = r#"{"name":"images","type":"integer","jsonPath":".status.images"}"#,
    printcolumn = r#"{"name":"identities","type":"integer","jsonPath":".status.identities"}"#,
    printcolumn = r#"{"name":"health","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct RegionSpec {
    /// The kind of region.
    pub provider: ProviderKind,
    /// How to reach and filter an OpenStack cloud. Required when the provider is openstack.
    pub openstack: Option<OpenStack>,
    /// How to reach a Kubernetes cluster. Required when the provider is kubernetes.
    pub kubernetes: Option<Kubernetes>,
    /// Keeps new identities and replicas away, unless they have a toleration.
    #[serde(default)]
    pub taints: Vec<Taint>,
    /// Who may see this region. By default, every caller with a role.
    #[serde(default)]
    pub security: Security,
    /// Which hubs are offered this region. By default, none.
    #[serde(default)]
    pub sharing: SharingRules,
}

/// Which hubs are offered a region.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SharingRules {
    /// The user names of the hubs' tokens, or the names of their Hub resources.
    pub peers: Vec<String>,
    /// How many identities each of them may have here. By default, any number.
    pub max_identities: Option<u32>,
    /// Lets them read which flavors and images are hidden, and why.
    pub exclusions: bool,
    /// Lets their callers use the cluster proxy, each as the user peer:HUB:NAME.
    pub proxy: bool,
}

/// Who may see a region.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Security {
    /// Only members of these organizations, and administrators, see the region.
    pub organizations: Option<Vec<Organization>>,
}

/// An organization of callers.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Organization {
    /// The organization's ID, as the access bindings give it.
    pub id: String,
}

/// An OpenStack cloud.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OpenStack {
    /// Keystone's URL, with or without /v3.
    pub endpoint: String,
    /// The Secret that holds domain-id, user-id and password; and optionally project-id, and a
    /// client certificate as tls.crt and tls.key.
    pub service_account_secret: SecretRef,
    /// The region in Keystone's catalog. Required when the catalog has several.
    pub region_name: Option<String>,
    /// The catalog interface that regiond calls. Defaults to public.
    pub interface: Option<Interface>,
    /// The catalog interface written into issued files. Defaults to public.
    pub workload_interface: Option<Interface>,
    /// Certificates to trust beside the system's: PEM, or base64 of PEM.
    pub ca_bundle: Option<String>,
    /// What new identities get.
    #[serde(default)]
    pub identity: IdentityRules,
    /// Which flavors are advertised, and how their GPUs are counted.
    #[serde(default)]
    pub compute: Compute,
    /// Which images are trusted.
    #[serde(default)]
    pub image: ImageRules,
    /// Which networks clusters may use.
    #[serde(default)]
    pub network: NetworkRules,
}

/// Names a Secret.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// The Secret's namespace. In a cluster it defaults to the Region's own.
    pub namespace: Option<String>,
    /// The Secret's name.
    pub name: String,
}

/// An interface of Keystone's catalog.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Interface {
    #[default]
    Public,
    Internal,
    Admin,
}

/// What new identities get.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct IdentityRules {
    /// The roles of each identity's user on its project. Defaults to member, and
    /// load-balancer_member where it can be granted. None may be or imply admin, service or manager.
    pub cluster_roles: Vec<String>,
    /// Nova quotas for each identity's project.
    pub quotas: QuotaRules,
}

/// Nova quotas for new projects.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct QuotaRules {
    /// Set when a request names no value of its own.
    pub defaults: crate::domain::quota::IdentityQuotas,
    /// The most that a request may ask for. Where it is not set, the default is the most.
    pub ceiling: crate::domain::quota::IdentityQuotas,
}

/// Rules for flavors and server groups.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Compute {
    /// The policy of each identity's server group. Defaults to soft-anti-affinity.
    pub server_group_policy: ServerGroupPolicy,
    /// Hides flavors that have any of these extra specs.
    pub flavor_extra_specs_exclude: Vec<String>,
    /// How to count GPUs from extra specs, in order of precedence.
    pub gpu_descriptors: Vec<GpuDescriptor>,
    /// Hides flavors with fewer CPUs.
    pub min_cpus: u32,
    /// Hides flavors with less memory, such as 2Gi.
    pub min_memory: Option<Quantity>,
    /// Hides flavors that have swap.
    pub exclude_swap: bool,
    /// Lists private flavors that the service project can see.
    pub include_private: bool,
    /// Selects and describes flavors by ID.
    pub flavors: Flavors,
    /// The architecture of flavors and images that state none. Defaults to x86_64.
    pub default_architecture: Option<String>,
    /// What Nova's PCI aliases stand for, which capacity needs and no API shows.
    pub pci_aliases: Vec<PciAliasRule>,
    /// The hosts' NUMA nodes, huge pages and PCI devices. The first entry that names a host applies.
    pub hosts: Vec<HostGroup>,
    /// The settings of Nova's scheduler. Without them, some aggregates leave capacity inexact.
    pub scheduler: Option<Scheduler>,
}

/// How Nova spreads a server group over hosts.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ServerGroupPolicy {
    Affinity,
    AntiAffinity,
    SoftAffinity,
    #[default]
    SoftAntiAffinity,
}

/// How to read a GPU count from one extra spec.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GpuDescriptor {
    /// The extra spec's key, such as resources:VGPU or pci_passthrough:alias.
    pub property: String,
    /// A regular expression in Go's syntax, with exactly one group, which captures the count.
    pub expression: String,
    /// The GPU's vendor, such as nvidia.
    pub vendor: Option<String>,
    /// The GPU's model, such as H100.
    pub model: Option<String>,
    /// The memory of each GPU, such as 80Gi.
    pub memory: Option<Quantity>,
    /// Whether each is only a share of a card, such as a slice or a virtual GPU. By default, the
    /// model and the extra spec's names tell.
    pub share: Option<bool>,
}

/// Selects and describes flavors by ID.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Flavors {
    /// Which flavors may be advertised.
    pub selector: FlavorSelector,
    /// Facts that replace what Nova and the descriptors say.
    pub metadata: Vec<FlavorMetadata>,
}

/// Which flavors may be advertised.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FlavorSelector {
    /// Only these flavors. By default, all.
    pub ids: Vec<String>,
}

/// Facts about one flavor.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FlavorMetadata {
    /// The flavor's ID in Nova.
    pub id: String,
    /// Whether it is a whole machine.
    #[serde(default)]
    pub baremetal: bool,
    /// Its processors.
    #[serde(default)]
    pub cpu: CpuMetadata,
    /// Its memory, such as 1Ti.
    pub memory: Option<Quantity>,
    /// Its GPUs.
    pub gpu: Option<GpuMetadata>,
}

/// A flavor's processors.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct CpuMetadata {
    /// The number of CPUs.
    pub count: Option<u32>,
    /// Their product name.
    pub family: Option<String>,
    /// Their architecture, such as x86_64 or aarch64.
    pub architecture: Option<String>,
}

/// A flavor's GPUs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GpuMetadata {
    /// The vendor, such as NVIDIA.
    pub vendor: Option<String>,
    /// The model, such as H100.
    pub model: Option<String>,
    /// The number of cards.
    pub physical_count: Option<u32>,
    /// The number of GPUs that a scheduler sees. Defaults to physicalCount.
    pub logical_count: Option<u32>,
    /// The same as logicalCount.
    pub count: Option<u32>,
    /// The memory of each logical GPU, such as 80Gi.
    pub memory: Option<Quantity>,
    /// Whether each is only a share of a card. By default, the model tells.
    pub share: Option<bool>,
}

/// Which images are trusted.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ImageRules {
    /// Properties that an image must have.
    pub properties_include: Vec<String>,
    /// An ECDSA public key that must have signed the image: PEM, or base64 of PEM.
    pub signing_key: Option<String>,
    /// More such keys, for rotation. A signature by any one is enough.
    pub signing_keys: Option<Vec<String>>,
    /// What a signature must cover: id, the default, or content, which adds the image's bytes and
    /// the properties that are advertised. A content signature that is wrong always hides an image.
    pub required_signature: crate::domain::image::Coverage,
    /// IDs of images that are never advertised, however they are signed.
    pub denied_ids: Vec<String>,
    /// IDs of the projects whose images may be advertised. By default, all.
    pub owners: Vec<String>,
    /// The visibilities that may be advertised. Defaults to public.
    pub visibilities: Vec<Visibility>,
    /// The property that holds the signature. Defaults to digest, else unikorn:digest.
    pub digest_property: Option<String>,
    /// The property that holds the Kubernetes version. Defaults to k8s, else
    /// unikorn:package:kubernetes, unikorn:kubernetes_version or kube_version.
    pub version_property: Option<String>,
    /// Another spelling of signingKey and propertiesInclude.
    pub selector: ImageSelector,
}

/// Another spelling of two image rules.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ImageSelector {
    /// The same as image.signingKey.
    pub signing_key: Option<String>,
    /// The same as image.propertiesInclude.
    pub properties: Vec<String>,
}

/// Who can see an image in Glance.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Visibility {
    Public,
    Community,
    Shared,
    Private,
}

/// Which networks clusters may use.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NetworkRules {
    /// Which external networks are advertised.
    pub external_networks: ExternalNetworks,
}

/// Which external networks are advertised.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ExternalNetworks {
    /// The networks to advertise. By default, all.
    pub selector: NetworkSelector,
}

/// Selects networks.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NetworkSelector {
    /// Only these networks. New identities get the first that exists.
    pub ids: Vec<String>,
    /// Only networks that have all of these tags.
    pub tags: Vec<String>,
}

/// What the daemon last saw of a region.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RegionStatus {
    /// Available, with the reason Provisioning, Provisioned or Errored; and Ready, with the reason
    /// Ready, Unhealthy, Unreachable, CredentialsRefused or Unknown.
    pub conditions: Vec<Condition>,
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// The number of flavors advertised.
    pub flavors: Option<usize>,
    /// The number of images advertised.
    pub images: Option<usize>,
    /// The number of flavors and images hidden.
    pub excluded: Option<usize>,
    /// The number of identities.
    pub identities: Option<usize>,
    /// Doubts that do not stop the region.
    pub warnings: Vec<String>,
    /// The taints in force, with the one that a region has while it is not ready.
    pub taints: Vec<Taint>,
    /// A cluster's ID, which is the UID of its namespace kube-system.
    #[serde(rename = "clusterID")]
    pub cluster_id: Option<String>,
    /// A cluster's version.
    pub kubernetes_version: Option<String>,
}

impl Security {
    pub fn audience(&self) -> Audience {
        let ids = |all: &Vec<Organization>| all.iter().map(|it| it.id.clone()).collect();
        self.organizations.as_ref().map(ids).map_or(Audience::Everyone, Audience::Organizations)
    }
}
