//! What is true of a region whatever its provider, once its manifest has been checked.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::access::Audience;
use super::gpu_quota::GpuPolicy;
use super::peer::Sharing;
use super::quota::QuotaPolicy;
use super::roles;
use super::taint::Taint;

/// How a region is presented.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meta {
    pub id: String,
    pub name: String,
    pub description: Option<String>,
    pub created: Timestamp,
    pub provider: ProviderKind,
    pub capabilities: Capabilities,
    pub audience: Audience,
    pub taints: Vec<Taint>,
    pub sharing: Sharing,
    /// Its deletion waits for its identities, and it takes no new ones.
    pub deleting: bool,
}

/// The kind of region.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    ToSchema,
    strum::Display,
    strum::EnumIter,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = ProviderType)]
pub enum ProviderKind {
    #[default]
    OpenStack,
    Kubernetes,
}

/// What a kind of region can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// What a message calls such a region, as in "a Kubernetes cluster".
    pub noun: &'static str,
    pub features: &'static [Feature],
    pub replicas: Replicas,
}

/// Something that only some kinds of region have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Feature {
    Images,
    Identities,
    #[strum(serialize = "rules that hide flavors or images")]
    Explanations,
    #[strum(serialize = "Kubernetes API")]
    ApiServer,
}

/// What the replicas of a plan are in a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replicas {
    Servers,
    Pods,
}

impl Capabilities {
    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }
}

/// A region's rules for new identities.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IdentityPolicy {
    pub roles: Vec<WantedRole>,
    pub server_group_policy: String,
    pub quotas: QuotaPolicy,
    pub gpus: GpuPolicy,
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
