//! The `kubernetes` section of a Region. Field comments are what `kubectl explain` prints.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use super::region::{CpuMetadata, GpuMetadata, SecretRef};

/// A Kubernetes cluster.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kubernetes {
    /// The Secret that holds kubeconfig; or token and caBundle, for apiEndpoint.
    pub kube_config_secret: SecretRef,
    /// The API server's URL. It is needed with a token, and replaces a kubeconfig's own.
    pub api_endpoint: Option<String>,
    /// An http, https or socks5 proxy. It replaces a kubeconfig's own.
    #[serde(rename = "proxyURL")]
    pub proxy_url: Option<String>,
    /// The Secret whose key headers has lines like "Name: value", which are sent to an HTTP proxy.
    pub proxy_header_secret: Option<SecretRef>,
    /// The API server's address for each network of clients. The longest match wins.
    #[serde(default, rename = "serverAddressByClientCIDRs")]
    pub server_addresses: Vec<ServerAddressByClientCidr>,
    /// The Secret whose key token may impersonate callers. It turns the cluster proxy on.
    pub impersonator_secret: Option<SecretRef>,
    /// Lists the LoadBalancer Services that have the label region.unikorn-cloud.org/export: "true".
    #[serde(default)]
    pub export_services: bool,
    /// The flavors. By default they are discovered from the nodes.
    #[serde(default)]
    pub nodes: Vec<NodeClass>,
    /// Where each resource grade from 1 up starts. By default, as in Karmada.
    pub grades: Option<Vec<GradeStart>>,
}

/// Where the clients of one network find the API server.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerAddressByClientCidr {
    /// The network, such as 10.0.0.0/8 or 2001:db8::/32.
    #[serde(rename = "clientCIDR")]
    pub client_cidr: String,
    /// A URL, or a host with or without a port.
    pub server_address: String,
}

/// A shape of node.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NodeClass {
    /// Its nodes have this in the label kubernetes.region.unikorn-cloud.org/node-class.
    pub id: String,
    /// A name for people. Defaults to the ID.
    pub name: Option<String>,
    /// The number of CPUs, or their count, family and architecture.
    #[schemars(schema_with = "number_or_details")]
    pub cpu: Cpu,
    /// Its memory, such as 1Ti.
    pub memory: Quantity,
    /// Its disk, such as 500G.
    pub disk: Option<Quantity>,
    /// Its GPUs.
    pub gpu: Option<GpuMetadata>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "write a number, or a section with count")]
pub enum Cpu {
    Count(Quantity),
    Details(CpuMetadata),
}

/// The least that a node of one grade has free.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GradeStart {
    /// CPUs, such as 8.
    pub cpu: Quantity,
    /// Memory, such as 64Gi.
    pub memory: Quantity,
}

/// Kubernetes has no schema for "a number or an object".
fn number_or_details(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = CpuMetadata::json_schema(generator);
    schema.remove("type");
    schema
}
