//! Turns a Peer manifest and its Secret into a [`PeerDeclaration`]. This never fails either.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::parse;
use super::peer::PeerSpec;
use super::region::SecretRef;
use super::{SecretData, route, unknown_fields};
use crate::domain::peer::{PeerDeclaration, PeerSettings, Route, SiteIdentity, SyncMode};
use crate::domain::text::is_plain_name;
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
        token: route::token(spec, find_secret),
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

fn settings(raw: &Value) -> Result<PeerSettings, String> {
    let spec: PeerSpec = parse(raw)?;
    let ttl = spec.ttl.as_deref().map_or(Ok(USUAL_TTL), parse_duration);
    let ttl = ttl.map_err(|error| format!("spec.ttl: {error}"))?;
    Ok(PeerSettings {
        route: route_to_site(&spec)?,
        is_enabled: spec.enabled != Some(false),
        ttl: Some(ttl).filter(|ttl| *ttl >= SHORTEST_TTL).ok_or("spec.ttl must be at least 1s")?,
        audience: spec.security.audience(),
    })
}

fn route_to_site(spec: &PeerSpec) -> Result<Option<Route>, String> {
    let fields = [&spec.endpoint, &spec.ca_bundle, &spec.proxy_url].map(Option::as_deref);
    match (spec.sync_mode.unwrap_or_default(), fields) {
        (SyncMode::Push, [Some(endpoint), roots, proxy]) => {
            route::check(endpoint, roots, proxy).map(Some)
        }
        (SyncMode::Push, _) => Err("spec.endpoint is missing; add it, or set spec.syncMode to \
            Pull if the site dials this hub"
            .to_owned()),
        (SyncMode::Pull, [None, None, None]) => Ok(None),
        (SyncMode::Pull, _) => Err("spec.syncMode is Pull, so the site dials this hub; remove \
            endpoint, caBundle and proxyURL"
            .to_owned()),
    }
}
