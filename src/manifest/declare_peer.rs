//! Turns a Peer manifest and its Secret into a [`PeerDeclaration`]. This never fails either.

use std::time::Duration;

use jiff::Timestamp;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::Value;

use super::parse;
use super::peer::PeerSpec;
use super::region::SecretRef;
use super::{SecretData, ca_bundle, unknown_fields, urls};
use crate::domain::peer::{PeerDeclaration, PeerSettings, Route, SiteIdentity};
use crate::domain::text::{is_plain_name, is_private};
use crate::domain::units::parse_duration;

/// Holds a Peer's [`SiteIdentity`] as JSON, from when it is established.
pub const PIN_ANNOTATION: &str = "region.unikorn-cloud.org/seat";

const USUAL_TTL: Duration = Duration::from_mins(5);
const SHORTEST_TTL: Duration = Duration::from_secs(1);

/// Checks a Peer. `first_seen` stands in for a missing `creationTimestamp`.
pub fn declare_peer(
    manifest: &Value,
    first_seen: Timestamp,
    find_secret: impl FnOnce(&SecretRef) -> Result<SecretData, String>,
) -> PeerDeclaration {
    let metadata = &manifest["metadata"];
    let name = metadata["name"].as_str().unwrap_or_default();
    let declared = declare_peer_spec(name, &manifest["spec"], find_secret);
    let bad_name = check_peer_name(name).err().map(|error| format!("metadata.name {error}"));
    // Every field of a Peer is a safeguard, so none may be lost to a typing mistake.
    let error = bad_name.or_else(|| unknown_fields::find::<PeerSpec>(manifest).into_all().next());
    PeerDeclaration {
        settings: error.map_or(declared.settings, Err),
        created: Timestamp::deserialize(&metadata["creationTimestamp"]).unwrap_or(first_seen),
        pinned: pinned_site(manifest),
        is_deleting: metadata["deletionTimestamp"].is_string(),
        uid: metadata["uid"].as_str().map(str::to_owned),
        generation: metadata["generation"].as_i64(),
        ..declared
    }
}

/// Checks a Peer of which only the name and the `spec` are known.
pub fn declare_peer_spec(
    name: &str,
    spec: &Value,
    find_secret: impl FnOnce(&SecretRef) -> Result<SecretData, String>,
) -> PeerDeclaration {
    PeerDeclaration {
        name: name.to_owned(),
        created: Timestamp::UNIX_EPOCH,
        spec: spec.clone(),
        settings: settings(spec),
        token: token(spec, find_secret),
        pinned: None,
        is_deleting: false,
        is_forced: spec["forceDeletion"] == true,
        uid: None,
        generation: None,
    }
}

/// The site identity that a Peer's annotation holds.
pub fn pinned_site(manifest: &Value) -> Option<SiteIdentity> {
    serde_json::from_str(manifest["metadata"]["annotations"][PIN_ANNOTATION].as_str()?).ok()
}

/// A dot would make `a.b.c` ambiguous at the hub.
pub fn check_peer_name(name: &str) -> Result<(), &'static str> {
    match is_plain_name(name) && !name.contains('.') {
        true => Ok(()),
        false => Err(
            "must be up to 63 lower-case letters, digits and dashes, with no dash at either end",
        ),
    }
}

/// Reads a site's URL.
pub fn peer_endpoint(text: &str) -> Result<url::Url, &'static str> {
    Some(urls::server(text)?).filter(is_private).ok_or("must be https, unless it is on loopback")
}

fn settings(raw: &Value) -> Result<PeerSettings, String> {
    let spec: PeerSpec = parse(raw)?;
    let endpoint =
        peer_endpoint(&spec.endpoint).map_err(|error| format!("spec.endpoint {error}"))?;
    let proxy = spec.proxy_url.as_deref().map(urls::public_proxy).transpose();
    let proxy = proxy.map_err(|error| format!("spec.proxyURL {error}"))?;
    if proxy.is_some() && endpoint.scheme() == "http" {
        return Err(
            "spec.proxyURL needs an https endpoint, or the proxy would see the token".into()
        );
    }
    let roots = spec.ca_bundle.as_deref().map(ca_bundle).transpose();
    let ttl = spec.ttl.as_deref().map_or(Ok(USUAL_TTL), parse_duration);
    let ttl = ttl.map_err(|error| format!("spec.ttl: {error}"))?;
    Ok(PeerSettings {
        route: Route {
            endpoint,
            proxy,
            ca_bundle: roots.map_err(|error| format!("spec.caBundle {error}"))?,
        },
        is_enabled: spec.enabled != Some(false),
        ttl: Some(ttl).filter(|ttl| *ttl >= SHORTEST_TTL).ok_or("spec.ttl must be at least 1s")?,
        audience: spec.security.audience(),
    })
}

fn token(
    raw: &Value,
    find_secret: impl FnOnce(&SecretRef) -> Result<SecretData, String>,
) -> Result<SecretString, String> {
    let named =
        SecretRef::deserialize(&raw["tokenSecret"]).map_err(|_| "tokenSecret needs a name")?;
    let (secret, name) = (find_secret(&named)?, &named.name);
    match secret.get("token").map_err(|why| format!("Secret {name:?} {why}"))?.map(str::trim) {
        Some(token) if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token.into()),
        _ => Err(format!(
            "Secret {name:?} needs the key token, with the site's token and nothing else"
        )),
    }
}
