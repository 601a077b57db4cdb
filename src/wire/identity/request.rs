//! The bodies of requests about identities. A field that they do not know is refused.

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use crate::domain::gpu_quota::GpuQuota;
use crate::domain::identity::Tag;
use crate::domain::quota::IdentityQuotas;
use crate::domain::taint::Toleration;

/// Asks for an identity. Every field is optional.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct IdentityRequest {
    /// A name for people; it need not be unique. Defaults to the ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(min_length = 1, max_length = 255)]
    pub name: Option<String>,
    /// The organization that it belongs to. Defaults to the caller's only one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(min_length = 1, max_length = 255)]
    pub organization: Option<String>,
    /// The ID of a project in the Region's domain, to use instead of a new one. Needs the admin role.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(min_length = 1, max_length = 64)]
    pub adopt: Option<String>,
    /// Kept exactly as given.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(max_items = 64)]
    pub tags: Option<Vec<TagRequest>>,
    /// After this long the identity's access ends, and it is deleted as by `force`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(example = "4h")]
    pub ttl: Option<String>,
    /// Lets its expiry destroy data too: volumes, snapshots, backups and images.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub purge: bool,
    /// After this long the credential in the reply stops working.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(example = "90d")]
    pub credential_ttl: Option<String>,
    /// Within the Region's ceiling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quotas: Option<QuotaRequest>,
    /// Needed for each taint that the Region declares.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(max_items = 64)]
    pub tolerations: Option<Vec<Toleration>>,
}

/// Asks for a change to an identity. What is left out stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct IdentityPatch {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(min_length = 1, max_length = 255)]
    pub name: Option<String>,
    /// Gives it to an organization, or with null back to its owner. Needs the admin role.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    #[schema(value_type = Option<String>)]
    pub organization: Option<Option<String>>,
    /// Replaces all its tags.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(max_items = 64)]
    pub tags: Option<Vec<TagRequest>>,
    /// It expires this long from now. With null, it never does.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    #[schema(value_type = Option<String>, example = "4h")]
    pub ttl: Option<Option<String>>,
    /// Within the Region's ceiling. Its other quotas are set again as they were.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quotas: Option<QuotaRequest>,
}

/// Tells `null` from a field that is left out.
fn present<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(field).map(Some)
}

/// A label of the caller's own. Unlike a reply's, it can have no other field.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TagRequest {
    pub name: String,
    pub value: String,
}

impl From<TagRequest> for Tag {
    fn from(TagRequest { name, value }: TagRequest) -> Self {
        Self { name, value }
    }
}

impl From<Tag> for TagRequest {
    fn from(Tag { name, value }: Tag) -> Self {
        Self { name, value }
    }
}

/// Asks for quotas. For one that is left out, a new identity gets the Region's default.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct QuotaRequest {
    /// The number of servers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instances: Option<u32>,
    /// The number of CPUs over all servers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cores: Option<u32>,
    /// MiB of memory over all servers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ram: Option<u32>,
    /// The number of GPUs over all servers. It counts against the organization's limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus: Option<GpuQuota>,
}

impl From<QuotaRequest> for IdentityQuotas {
    fn from(QuotaRequest { instances, cores, ram, gpus }: QuotaRequest) -> Self {
        Self { instances, cores, ram, gpus }
    }
}

impl From<IdentityQuotas> for QuotaRequest {
    fn from(IdentityQuotas { instances, cores, ram, gpus }: IdentityQuotas) -> Self {
        Self { instances, cores, ram, gpus }
    }
}

/// Asks for another credential.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CredentialRequest {
    /// After this long it stops working.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(example = "90d")]
    pub ttl: Option<String>,
}
