//! A region, once its manifest has been checked.

use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::access::Audience;
use super::exclusion::Exclusion;
use super::flavor::{FlavorPolicy, RawFlavor};
use super::image::{ImagePolicy, RawImage};
use super::network::{Network, NetworkPolicy};
use super::peer::Sharing;
use super::quota::{CloudDefaults, QuotaPolicy};
use super::roles;
use super::taint::Taint;
use super::text::fingerprint;
use crate::provider::kubernetes::capacity::{ClusterAccess, ClusterSettings};
use crate::provider::openstack::capacity::CapacityRules;

/// A Region as its source presents it, whether valid or not.
#[derive(Clone, Debug)]
pub struct Declaration {
    pub meta: Meta,
    pub rules: Result<Rules, String>,
    pub credentials: Result<Credentials, String>,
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
        self.rules = Err(error);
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
    pub provider: Provider,
    pub audience: Audience,
    pub taints: Vec<Taint>,
    pub sharing: Sharing,
    /// Its deletion waits for its identities, and it takes no new ones.
    pub deleting: bool,
}

/// The kind of region.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[schema(as = ProviderType)]
pub enum Provider {
    #[default]
    OpenStack,
    Kubernetes,
}

/// What a valid Region says of its provider.
#[derive(Clone, Debug)]
pub enum Rules {
    OpenStack(Arc<Settings>),
    Kubernetes(Arc<ClusterSettings>),
}

impl Rules {
    pub fn openstack(&self) -> Option<&Arc<Settings>> {
        match self {
            Self::OpenStack(settings) => Some(settings),
            Self::Kubernetes(_) => None,
        }
    }
}

/// What its Secret says.
#[derive(Clone, Debug)]
pub enum Credentials {
    OpenStack(Account),
    Kubernetes(ClusterAccess),
}

impl Credentials {
    /// Tells them apart in memory. It covers the secrets, so it is never shown or stored.
    pub fn fingerprint(&self) -> String {
        match self {
            Self::OpenStack(account) => account.fingerprint(),
            Self::Kubernetes(access) => access.fingerprint(),
        }
    }
}

/// Everything that a valid Region says of its OpenStack cloud.
#[derive(Clone, Debug)]
pub struct Settings {
    pub address: CloudAddress,
    pub flavors: FlavorPolicy,
    pub images: ImagePolicy,
    pub networks: NetworkPolicy,
    pub identities: IdentityPolicy,
    pub capacity: CapacityRules,
    /// An unsafe rule that was replaced by a safe one. It is an error that stops nothing else.
    pub fault: Option<String>,
}

/// Where a cloud is, and how to reach it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CloudAddress {
    /// Keystone, as configured.
    pub endpoint: Url,
    pub region_name: Option<String>,
    /// The catalog interface that the daemon uses.
    pub interface: String,
    /// The catalog interface written into issued files.
    pub workload_interface: String,
    /// PEM certificates to trust beside the system's.
    pub ca_bundle: Option<String>,
    pub source: Source,
}

/// Where a cloud's settings were written, so that a message can name the user's own field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Region,
    CloudsYaml,
    Variables,
}

impl Source {
    pub fn region_name(self) -> &'static str {
        ["spec.openstack.regionName", "region_name in clouds.yaml", "OS_REGION_NAME"][self as usize]
    }

    pub fn interface(self) -> &'static str {
        ["spec.openstack.interface", "interface in clouds.yaml", "OS_INTERFACE"][self as usize]
    }

    pub fn ca_bundle(self) -> &'static str {
        ["spec.openstack.caBundle", "cacert in clouds.yaml", "OS_CACERT"][self as usize]
    }

    pub fn client_certificate(self) -> &'static str {
        ["tls.crt and tls.key in the Secret", "cert and key in clouds.yaml", "OS_CERT and OS_KEY"]
            [self as usize]
    }
}

/// What we show to a cloud that asks for a certificate. Both parts are PEM.
#[derive(Clone, Debug)]
pub struct ClientCertificate {
    /// It may have the key in it too.
    pub certificate: SecretString,
    pub key: SecretString,
}

impl ClientCertificate {
    /// It covers the key, so it is never shown or stored.
    pub fn fingerprint(&self) -> String {
        fingerprint([self.certificate.expose_secret(), self.key.expose_secret()])
    }
}

/// A region's rules for new identities.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IdentityPolicy {
    pub roles: Vec<WantedRole>,
    pub server_group_policy: String,
    pub quotas: QuotaPolicy,
}

impl IdentityPolicy {
    /// Not part of a Region's validity, as its listings and its deletions must go on.
    pub fn check_roles(&self) -> Result<(), String> {
        roles::check_named(self.roles.iter().map(|role| role.name.as_str()))
    }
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
    pub certificate: Option<ClientCertificate>,
}

impl Account {
    /// Tells accounts apart in memory. It covers the password, so it is never shown or stored.
    pub fn fingerprint(&self) -> String {
        let project = self.project_id.as_deref().unwrap_or_default();
        let certificate =
            self.certificate.as_ref().map(ClientCertificate::fingerprint).unwrap_or_default();
        fingerprint([
            &self.domain_id,
            &self.user_id,
            self.password.expose_secret(),
            project,
            &certificate,
        ])
    }
}

/// All that a cloud lists, before any rule is applied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RawInventory {
    pub flavors: Vec<RawFlavor>,
    pub images: Vec<RawImage>,
    pub networks: Vec<Network>,
    /// Records that could not be decoded.
    pub unreadable: Vec<Exclusion>,
    /// Or why they are not known, which stops no listing.
    pub default_quotas: Result<CloudDefaults, String>,
}

#[cfg(test)]
impl Default for RawInventory {
    fn default() -> Self {
        let (flavors, images, networks, unreadable) = Default::default();
        Self { flavors, images, networks, unreadable, default_quotas: Err("not read".to_owned()) }
    }
}
