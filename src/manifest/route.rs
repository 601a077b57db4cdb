//! The fields that a Peer and a Hub share: where the other regiond is, and the token.

use secrecy::SecretString;
use serde::Deserialize;
use serde_json::Value;

use super::region::SecretRef;
use super::{SecretData, ca_bundle, urls};
use crate::domain::peer::Route;
use crate::domain::text::is_private;

/// Reads another regiond's URL.
pub fn peer_endpoint(text: &str) -> Result<url::Url, &'static str> {
    Some(urls::server(text)?).filter(is_private).ok_or("must be https, unless it is on loopback")
}

pub fn check(endpoint: &str, roots: Option<&str>, proxy: Option<&str>) -> Result<Route, String> {
    let endpoint = peer_endpoint(endpoint).map_err(|error| format!("spec.endpoint {error}"))?;
    let proxy = proxy.map(urls::public_proxy).transpose();
    let proxy = proxy.map_err(|error| format!("spec.proxyURL {error}"))?;
    if proxy.is_some() && endpoint.scheme() == "http" {
        return Err(
            "spec.proxyURL needs an https endpoint, or the proxy would see the token".into()
        );
    }
    let roots = roots.map(ca_bundle).transpose();
    let ca_bundle = roots.map_err(|error| format!("spec.caBundle {error}"))?;
    Ok(Route { endpoint, proxy, ca_bundle })
}

pub fn token(
    spec: &Value,
    find_secret: impl FnOnce(&SecretRef) -> Result<SecretData, String>,
) -> Result<SecretString, String> {
    let named =
        SecretRef::deserialize(&spec["tokenSecret"]).map_err(|_| "tokenSecret needs a name")?;
    find_secret(&named)?.token().map_err(|why| format!("Secret {:?} {why}", named.name))
}
