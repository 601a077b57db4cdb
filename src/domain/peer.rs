//! Peering: what a site shares, and what a hub's Peer says once it has been checked.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use url::Url;

use super::access::Audience;

/// To whom a site offers one region.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sharing {
    /// The user names of the hubs.
    pub peers: BTreeSet<String>,
    /// For each of them.
    pub max_identities: Option<u32>,
    /// Whether they may know what is hidden.
    pub exclusions: bool,
    /// Whether their callers may use the cluster proxy.
    pub proxy: bool,
}

/// A Peer as its source presents it, whether valid or not.
#[derive(Clone, Debug)]
pub struct PeerDeclaration {
    pub name: String,
    pub created: Timestamp,
    /// As it was written.
    pub spec: serde_json::Value,
    pub settings: Result<PeerSettings, String>,
    pub token: Result<SecretString, String>,
    /// Set once it has been established. Its removal then waits for its identities.
    pub pinned: Option<SiteIdentity>,
    pub is_deleting: bool,
    /// Its removal waits for nothing.
    pub is_forced: bool,
    /// The resource's UID and generation, in a cluster.
    pub uid: Option<String>,
    pub generation: Option<i64>,
}

/// Where a Peer's identities are: the ID of an installation, and the hub's user name there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SiteIdentity {
    pub installation: String,
    pub user: String,
}

impl fmt::Display for SiteIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the installation {} as {}", self.installation, self.user)
    }
}

/// Everything that a valid Peer says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeerSettings {
    /// `None` for a site that dials us.
    pub route: Option<Route>,
    pub is_enabled: bool,
    /// How long an offer lasts without being renewed.
    pub ttl: Duration,
    pub audience: Audience,
}

/// Which end of a peering opens the connection. The names are Karmada's.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    utoipa::ToSchema,
)]
pub enum SyncMode {
    #[default]
    Push,
    Pull,
}

/// A Hub as its source presents it, whether valid or not.
#[derive(Clone, Debug)]
pub struct HubDeclaration {
    pub name: String,
    pub route: Result<Route, String>,
    pub token: Result<SecretString, String>,
    /// The resource's generation, in a cluster.
    pub generation: Option<i64>,
}

impl PartialEq for HubDeclaration {
    fn eq(&self, other: &Self) -> bool {
        fn parts(declaration: &HubDeclaration) -> impl PartialEq {
            let HubDeclaration { name, route, token, generation } = declaration;
            (name, route, token.as_ref().map(ExposeSecret::expose_secret), generation)
        }
        parts(self) == parts(other)
    }
}

/// Where another regiond is, and how to reach it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub endpoint: Url,
    /// PEM certificates to trust in place of the system's.
    pub ca_bundle: Option<String>,
    pub proxy: Option<Url>,
}

impl PartialEq for PeerDeclaration {
    fn eq(&self, other: &Self) -> bool {
        fn parts(declaration: &PeerDeclaration) -> impl PartialEq {
            let PeerDeclaration {
                name,
                created,
                spec,
                settings,
                token,
                pinned,
                is_deleting,
                is_forced,
                uid,
                generation,
            } = declaration;
            let token = token.as_ref().map(ExposeSecret::expose_secret);
            (name, created, spec, settings, token, pinned, is_deleting, is_forced, uid, generation)
        }
        parts(self) == parts(other)
    }
}

impl PeerDeclaration {
    /// Whether other replicas may be passing creations on too, unseen by this one.
    pub fn is_shared(&self) -> bool {
        self.uid.is_some()
    }

    /// Of two Peers that hold one site identity, the lower stands.
    pub fn seniority(&self) -> impl Ord + '_ {
        (self.created, &self.name)
    }
}

/// The ID that a site's region has at the hub.
pub fn hub_id(peer: &str, region: &str) -> String {
    format!("{peer}.{region}")
}

/// The peer and the site's own ID, which may have dots of its own.
pub fn split_hub_id(id: &str) -> Option<(&str, &str)> {
    id.split_once('.')
}
