//! The `Hub` resource. Field comments are what `kubectl explain` prints.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::region::SecretRef;
use super::{SecretData, check_peer_name, parse, route, unknown_fields};
use crate::domain::peer::HubDeclaration;

/// A hub that this site dials.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "region.unikorn-cloud.org",
    version = "v1alpha1",
    kind = "Hub",
    namespaced,
    category = "unikorn",
    status = "HubStatus",
    doc = "Another regiond, which this one dials. It gets the Regions that list its name in sharing.peers.",
    printcolumn = r#"{"name":"endpoint","type":"string","jsonPath":".spec.endpoint"}"#,
    printcolumn = r#"{"name":"connection","type":"string","jsonPath":".status.conditions[?(@.type==\"Connected\")].reason"}"#,
    printcolumn = r#"{"name":"age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct HubSpec {
    /// The hub's URL. Plain HTTP is only for loopback.
    pub endpoint: String,
    /// The Secret whose key token is that of the hub's Peer for this site.
    pub token_secret: SecretRef,
    /// Certificates to trust in place of the system's: PEM, or base64 of PEM.
    pub ca_bundle: Option<String>,
    /// An http, https or socks5 proxy.
    #[serde(rename = "proxyURL")]
    pub proxy_url: Option<String>,
}

/// How the leader's connections to the hub stand.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HubStatus {
    /// Connected, with the reason Pending, Established, Denied or Error.
    pub conditions: Vec<Condition>,
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
}

/// Checks a Hub and its Secret. This never fails.
pub fn declare(
    manifest: &Value,
    find_secret: impl FnOnce(&SecretRef) -> Result<SecretData, String>,
) -> HubDeclaration {
    let (metadata, spec) = (&manifest["metadata"], &manifest["spec"]);
    let name = metadata["name"].as_str().unwrap_or_default();
    let check = || {
        check_peer_name(name).map_err(|error| format!("metadata.name {error}"))?;
        // A caBundle that is lost to a typing mistake would have the system's CAs vouch for the hub.
        unknown_fields::find::<HubSpec>(manifest).into_all().next().map_or(Ok(()), Err)?;
        let HubSpec { endpoint, ca_bundle, proxy_url, .. } = parse(spec)?;
        route::check(&endpoint, ca_bundle.as_deref(), proxy_url.as_deref())
    };
    HubDeclaration {
        name: name.to_owned(),
        route: check(),
        token: route::token(spec, find_secret),
        generation: metadata["generation"].as_i64(),
    }
}
