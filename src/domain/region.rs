//! A region, once its manifest has been checked.

use std::sync::Arc;

use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use url::Url;

use super::access::Audience;
use super::exclusion::Exclusion;
use super::flavor::{FlavorPolicy, RawFlavor};
use super::image::{ImagePolicy, RawImage};
use super::network::{Network, NetworkPolicy};
use super::quota::QuotaPolicy;
use super::text::fingerprint;

/// A Region as its source presents it, whether valid or not.
#[derive(Clone, Debug)]
pub struct Declaration {
    pub meta: Meta,
    pub settings: Result<Arc<Settings>, String>,
    pub account: Result<Account, String>,
    pub warnings: Vec<String>,
    /// The resource's generation, in a cluster.
    pub generation: Option<i64>,
    /// Changes whenever anything else here does.
    pub revision: String,
    /// Changes whenever the rules for trusting the cloud, images and callers do.
    pub trust_revision: String,
}

impl Declaration {
    /// Makes it invalid, for a cause that only its source can see.
    pub fn refuse(&mut self, error: String) {
        self.revision = fingerprint([&self.revision, &error]);
        self.settings = Err(error);
    }

    /// Adds a doubt that only its source can see.
    pub fn warn(&mut self, warning: String) {
        self.revision = fingerprint([&self.revision, &warning]);
        self.warnings.push(warning);
    }
}

/// How a region is presented.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meta {
    pub id: String,
    pub name: String,
    pub description: Option<String>,
    pub created: Timestamp,
    pub audience: Audience,
    /// Its deletion waits for its identities, and it takes no new ones.
    pub deleting: bool,
}

/// Everything that a valid Region says.
#[derive(Clone, Debug)]
pub struct Settings {
    pub site: Site,
    pub flavors: FlavorPolicy,
    pub images: ImagePolicy,
    pub networks: NetworkPolicy,
    pub identities: IdentityPolicy,
}

/// Where a cloud is, and how to reach it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    /// Keystone, as configured.
    pub endpoint: Url,
    pub region_name: Option<String>,
    /// The catalog interface that the daemon uses.
    pub interface: String,
    /// The catalog interface written into issued files.
    pub workload_interface: String,
    /// PEM certificates to trust beside the system's.
    pub ca_bundle: Option<String>,
}

/// A region's rules for new identities.
#[derive(Clone, Debug)]
pub struct IdentityPolicy {
    pub roles: Vec<WantedRole>,
    pub server_group_policy: String,
    pub quotas: QuotaPolicy,
}

/// A role to grant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WantedRole {
    pub name: String,
    /// Skipped where the cloud lacks it or refuses to grant it.
    pub optional: bool,
}

/// The service account that manages a cloud's domain.
#[derive(Clone, Debug)]
pub struct Account {
    pub domain_id: String,
    pub user_id: String,
    pub password: SecretString,
    pub project_id: Option<String>,
}

impl Account {
    /// Tells accounts apart in memory. It covers the password, so it is never shown or stored.
    pub fn fingerprint(&self) -> String {
        let project = self.project_id.as_deref().unwrap_or_default();
        fingerprint([&self.domain_id, &self.user_id, self.password.expose_secret(), project])
    }
}

/// All that a cloud lists, before any rule is applied.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RawInventory {
    pub flavors: Vec<RawFlavor>,
    pub images: Vec<RawImage>,
    pub networks: Vec<Network>,
    /// Records that could not be decoded.
    pub unreadable: Vec<Exclusion>,
}
