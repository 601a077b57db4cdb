//! Identities and credentials on the wire.

mod request;

use std::num::NonZeroU32;

use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};
use utoipa::{IntoParams, ToSchema};

pub use self::request::{
    CredentialRequest, IdentityPatch, IdentityRequest, QuotaRequest, TagRequest,
};
use super::drift::Damaged;
use super::{Metadata, ProvisioningStatus};
use crate::domain::deletion::Consent;
use crate::domain::gpu_quota::{GpuCounts, IdentityGpus};
use crate::domain::identity::{self, Part, Phase, Tag};
use crate::domain::quota::{IdentityQuotas, QuotaChange};
use crate::domain::region::ProviderKind;
use crate::domain::units::whole_seconds;
use crate::support::newer;

/// A cluster's own project and user.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Identity {
    pub metadata: Metadata,
    pub spec: IdentitySpec,
    pub status: IdentityStatus,
}

/// What an identity is.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct IdentitySpec {
    pub r#type: ProviderKind,
    pub region_id: String,
    /// The caller that created it.
    pub owner: String,
    /// Its provisioners manage the identity, in place of its owner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub organization: Option<String>,
    /// At a site, the hub that the owner came through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<Tag>,
    /// As the cloud confirmed them when they were set.
    #[serde(default, skip_serializing_if = "IdentityQuotas::is_empty")]
    pub quotas: IdentityQuotas,
    /// When its access ends and its deletion begins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiry_time: Option<Timestamp>,
    /// Whether its expiry destroys data too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub purge: bool,
    pub openstack: OpenStackIdentity,
}

/// An identity's parts in OpenStack. Each is present once it exists.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct OpenStackIdentity {
    /// The cloud's name within clouds.yaml.
    pub cloud: String,
    /// Base64 of a clouds.yaml. Only the reply that issues a credential has it.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "reveal")]
    #[schema(value_type = Option<String>)]
    pub cloud_config: Option<SecretString>,
    /// Base64 of the cloud's CA certificates, beside `cloudConfig`, where the Region has them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_bundle: Option<String>,
    #[serde(rename = "externalNetworkID", skip_serializing_if = "Option::is_none")]
    pub external_network_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_group_id: Option<String>,
    /// The newest credential.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential_id: Option<String>,
    /// The roles granted to the user.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<String>,
}

fn reveal<S: Serializer>(secret: &Option<SecretString>, serializer: S) -> Result<S::Ok, S::Error> {
    secret.as_ref().map(ExposeSecret::expose_secret).serialize(serializer)
}

/// What is wrong with an identity, if anything.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct IdentityStatus {
    /// The cause, and what to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// What the last drift check found gone from the cloud.
    #[serde(
        default,
        skip_serializing_if = "Vec::is_empty",
        deserialize_with = "newer::known_items"
    )]
    pub missing: Vec<Part>,
    /// What was last found disabled in the cloud, other than by regiond.
    #[serde(
        default,
        skip_serializing_if = "Vec::is_empty",
        deserialize_with = "newer::known_items"
    )]
    pub disabled: Vec<Part>,
    /// The quotas that the last drift check found changed in the cloud.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_quotas: Vec<QuotaChange>,
    /// Left out while it has no GPU quota and no GPUs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus: Option<GpuStatus>,
    /// Whether its access is stopped until it is resumed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspended: bool,
    /// Whether its `expiryTime` has passed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expired: bool,
    /// When the last of its credentials stops working, if they all do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential_expiry_time: Option<Timestamp>,
}

/// An identity's GPUs, held against its quota.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct GpuStatus {
    /// Left out if it has no quota.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enforcement: Option<Enforcement>,
    /// Why the quota is only watched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What its servers held at the last reading, by model.
    #[schema(value_type = std::collections::BTreeMap<String, u32>)]
    pub in_use: GpuCounts,
    /// Whether that is more than its quota.
    pub exceeded: bool,
}

/// What holds a GPU quota. `cloud`: Nova refuses a server that would pass it. `watched`: Nova may
/// not, and regiond reports an excess.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Enforcement {
    Cloud,
    #[serde(other)]
    Watched,
}

impl GpuStatus {
    fn of(gpus: &IdentityGpus) -> Option<Self> {
        let enforcement = if gpus.enforced { Enforcement::Cloud } else { Enforcement::Watched };
        (!gpus.is_empty()).then(|| Self {
            enforcement: gpus.quota.as_ref().map(|_| enforcement),
            reason: gpus.gap.clone(),
            in_use: gpus.in_use.clone(),
            exceeded: gpus.excess().is_some(),
        })
    }
}

/// The state and message that a record presents, given whether its Region is still there.
pub fn describe(
    record: &identity::Identity,
    has_region: bool,
) -> (ProvisioningStatus, Option<String>) {
    if !has_region {
        let message =
            format!("the Region {} was removed; restore it to manage this", record.region);
        return (ProvisioningStatus::Unknown, Some(message));
    }
    if let Some(expires) = record.expires.filter(|_| record.has_expired(Timestamp::now())) {
        let obstacle = record.failure.as_ref().map(|failure| format!("; {failure}"));
        let message = format!("it expired at {}", whole_seconds(expires));
        return (ProvisioningStatus::Deprovisioning, Some(message + &obstacle.unwrap_or_default()));
    }
    match (record.phase, Damaged::of(record)) {
        (Phase::Deprovisioning, _) => (ProvisioningStatus::Deprovisioning, record.failure.clone()),
        _ if record.failure.is_some() => (ProvisioningStatus::Error, record.failure.clone()),
        (Phase::Provisioning, _) => (ProvisioningStatus::Provisioning, None),
        (_, Some(damage)) if damage.is_fatal() => {
            (ProvisioningStatus::Error, Some(damage.message()))
        }
        _ if record.is_suspended() => {
            let message = "it is suspended, so none of its credentials works until it is resumed";
            (ProvisioningStatus::Provisioned, Some(message.to_owned()))
        }
        (_, damage) => {
            let message = record.gpus.excess().or(damage.map(|damage| damage.message()));
            (ProvisioningStatus::Provisioned, message)
        }
    }
}

impl Identity {
    /// A record as callers see it, without any credential.
    pub fn new(record: identity::Identity, has_region: bool) -> Self {
        let ((status, message), owner) =
            (describe(&record, has_region), record.owner_name().to_owned());
        let quotas = record.confirmed_quotas();
        let details = IdentityStatus {
            message,
            missing: record.missing.clone(),
            disabled: record.disabled_by_others(),
            changed_quotas: record.changed_quotas.clone(),
            gpus: GpuStatus::of(&record.gpus),
            suspended: record.is_suspended(),
            expired: record.has_expired(Timestamp::now()),
            credential_expiry_time: record.last_credential_expiry(),
        };
        Self {
            metadata: Metadata {
                provisioning_status: Some(status),
                ..Metadata::new(&record.id, &record.name, record.created)
            },
            spec: IdentitySpec {
                r#type: ProviderKind::OpenStack,
                region_id: record.region,
                owner,
                organization: record.organization,
                peer: record.peer,
                tags: record.tags,
                quotas,
                expiry_time: record.expires.map(whole_seconds),
                purge: record.purge_on_expiry,
                openstack: OpenStackIdentity {
                    cloud: identity::CLOUD_NAME.to_owned(),
                    cloud_config: None,
                    ca_bundle: None,
                    external_network_id: record.external_network_id,
                    project_id: record.project_id,
                    user_id: record.user_id,
                    server_group_id: record.server_group_id,
                    credential_id: record.credentials.last().map(|newest| newest.id.clone()),
                    roles: record.roles,
                },
            },
            status: details,
        }
    }
}

/// An application credential, without its secret.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Credential {
    pub id: String,
    pub creation_time: Timestamp,
    /// When it stops working.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiry_time: Option<Timestamp>,
}

impl From<identity::Credential> for Credential {
    fn from(identity::Credential { id, created, expires, .. }: identity::Credential) -> Self {
        Self { id, creation_time: whole_seconds(created), expiry_time: expires }
    }
}

/// Which part of a list is wanted. By default, all of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PageQuery {
    /// At most this many.
    #[param(value_type = Option<u32>, minimum = 1)]
    pub limit: Option<NonZeroU32>,
    /// Where to go on from, as the page before gives it.
    pub after: Option<String>,
    /// Only those with exactly this name.
    pub name: Option<String>,
    /// Only those with this tag, given as `NAME` or as `NAME=VALUE`.
    pub tag: Option<String>,
    /// Only those in this state.
    #[param(inline)]
    pub state: Option<IdentityState>,
}

impl PageQuery {
    /// The parameters that are set.
    pub fn pairs(&self) -> Vec<(&'static str, String)> {
        let Self { limit, after, name, tag, state } = self.clone();
        let (limit, state) =
            (limit.map(|limit| limit.to_string()), state.map(|state| state.to_string()));
        let all =
            [("limit", limit), ("after", after), ("name", name), ("tag", tag), ("state", state)];
        all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    pub fn matches(&self, record: &identity::Identity, has_region: bool) -> bool {
        let is_tag = |wanted: &str, tag: &Tag| {
            let rest = wanted.strip_prefix(&tag.name);
            rest.is_some_and(|rest| rest.is_empty() || rest.strip_prefix('=') == Some(&tag.value))
        };
        let state = || IdentityState::of(describe(record, has_region).0, record.is_suspended());
        self.name.as_ref().is_none_or(|name| *name == record.name)
            && self
                .tag
                .as_ref()
                .is_none_or(|wanted| record.tags.iter().any(|tag| is_tag(wanted, tag)))
            && self.state.is_none_or(|wanted| wanted == state())
    }
}

/// An identity's `provisioningStatus`, with those that are suspended set apart.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    clap::ValueEnum,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum IdentityState {
    Provisioning,
    Provisioned,
    Suspended,
    Deprovisioning,
    Error,
    Unknown,
}

impl IdentityState {
    pub fn of(status: ProvisioningStatus, is_suspended: bool) -> Self {
        match status {
            ProvisioningStatus::Provisioning => Self::Provisioning,
            ProvisioningStatus::Provisioned if is_suspended => Self::Suspended,
            ProvisioningStatus::Provisioned => Self::Provisioned,
            ProvisioningStatus::Deprovisioning => Self::Deprovisioning,
            ProvisioningStatus::Error => Self::Error,
            ProvisioningStatus::Unknown => Self::Unknown,
        }
    }
}

/// How far a deletion may go.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DeleteQuery {
    /// Ends its access at once, for good, and removes its servers and load balancers too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[param(required = false)]
    #[arg(long)]
    pub force: bool,
    /// Removes its servers and load balancers, and its volumes, snapshots, backups and images.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[param(required = false)]
    #[arg(long)]
    pub purge: bool,
    /// Leaves whatever blocks the deletion behind in the cloud. Needs the admin role.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[param(required = false)]
    #[arg(long)]
    pub abandon: bool,
    /// Only says what blocks the deletion, and what it would remove.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[param(required = false)]
    #[arg(long)]
    pub dry_run: bool,
}

impl DeleteQuery {
    pub fn consent(self) -> Consent {
        Consent { force: self.force, purge: self.purge, abandon: self.abandon }
    }
}
