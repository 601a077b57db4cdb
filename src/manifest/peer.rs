//! The `Peer` resource. Field comments are what `kubectl explain` prints.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::region::{SecretRef, Security};
use crate::domain::peer::SyncMode;

/// A site whose regions are served here.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "region.unikorn-cloud.org",
    version = "v1alpha1",
    kind = "Peer",
    namespaced,
    category = "unikorn",
    status = "PeerStatus",
    doc = "Another regiond, whose regions are served here. Their IDs start with its name and a dot.",
    printcolumn = r#"{"name":"endpoint","type":"string","jsonPath":".spec.endpoint"}"#,
    printcolumn = r#"{"name":"authentication","type":"string","jsonPath":".status.conditions[?(@.type==\"Authentication\")].reason"}"#,
    printcolumn = r#"{"name":"peering","type":"string","jsonPath":".status.conditions[?(@.type==\"Peering\")].reason"}"#,
    printcolumn = r#"{"name":"identities","type":"integer","jsonPath":".status.identities"}"#,
    printcolumn = r#"{"name":"age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct PeerSpec {
    /// Push, the default, dials the site. With Pull, the site dials this installation.
    pub sync_mode: Option<SyncMode>,
    /// The site's URL, unless syncMode is Pull. Plain HTTP is only for loopback.
    pub endpoint: Option<String>,
    /// The Secret whose key token the site accepts, or with Pull presents.
    pub token_secret: SecretRef,
    /// Certificates to trust in place of the system's: PEM, or base64 of PEM.
    pub ca_bundle: Option<String>,
    /// An http, https or socks5 proxy.
    #[serde(rename = "proxyURL")]
    pub proxy_url: Option<String>,
    /// How long its regions are served after the site last answered. Defaults to 5m.
    pub ttl: Option<String>,
    /// False withdraws its regions. Identities made through it can still be managed.
    pub enabled: Option<bool>,
    /// Who may see its regions. By default, every caller with a role.
    #[serde(default)]
    pub security: Security,
    /// Lets it be deleted while identities made through it remain. They stay at the site.
    #[serde(default)]
    pub force_deletion: bool,
}

/// How a peering stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PeerStatus {
    /// Authentication and Peering, each with the reason Pending, Established, Denied,
    /// Disconnecting or Error.
    pub conditions: Vec<Condition>,
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// The ID of the site's installation.
    #[serde(rename = "installationID")]
    pub installation_id: Option<String>,
    /// The name of the site's installation.
    pub installation_name: Option<String>,
    /// The regions that are served, by their IDs here.
    pub regions: Vec<String>,
    /// The number of identities that were made through it.
    pub identities: Option<u32>,
}
