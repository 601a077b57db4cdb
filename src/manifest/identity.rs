//! The `Identity` resource. Field comments are what `kubectl explain` prints.
//!
//! Its status is not a subresource. The record in it is the only way to find the identity's
//! project, so it must be written in one step with the finalizer, and survive a backup and restore.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::identity::{Identity as Record, Tag};
use crate::domain::quota::IdentityQuotas;
use crate::domain::region::ProviderKind;
use crate::domain::taint::Toleration;

/// The refusal of a `spec.openstack` that regiond did not write.
pub const HAND_SET: &str = "regiond writes spec.openstack, and takes over no existing project; \
    remove it, restore the Identity with its status, or use `regiond identity adopt`";

/// What an identity is, and where its credential goes.
#[derive(Clone, Debug, Default, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "region.unikorn-cloud.org",
    version = "v1alpha1",
    kind = "Identity",
    plural = "identities",
    namespaced,
    category = "unikorn",
    status = "IdentityStatus",
    doc = "One cluster's own project and user. It holds no secret. Deleting it cleans the cloud.",
    printcolumn = r#"{"name":"region","type":"string","jsonPath":".spec.region"}"#,
    printcolumn = r#"{"name":"provider","type":"string","jsonPath":".spec.provider"}"#,
    printcolumn = r#"{"name":"status","type":"string","jsonPath":".status.conditions[?(@.type==\"Available\")].reason"}"#,
    printcolumn = r#"{"name":"age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct IdentitySpec {
    /// The kind of cloud. Defaults to openstack.
    #[serde(default)]
    pub provider: ProviderKind,
    /// The name of a Region in this namespace.
    pub region: String,
    /// The Secret to create in this namespace, with clouds.yaml, cloud.conf and any cacert.
    /// Identities made through the API have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_name: Option<String>,
    /// The Organization that it belongs to, and whose limits it counts against.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub organization: Option<String>,
    /// The IdentityClaim that it was made for. The Secret then goes to that claim's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim_ref: Option<ClaimRef>,
    /// When the Secret's credential is replaced, and how long the one before then works.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotation: Option<RotationSpec>,
    /// Also writes a Secret from which a ClusterResourceSet gives a cluster the credential.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_resource_set: Option<ResourceSetSpec>,
    /// Labels of your own, which are copied to the project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<Vec<Tag>>,
    /// Quotas, within the Region's ceiling. One that is removed keeps its value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quotas: Option<IdentityQuotas>,
    /// After this long, such as 4h, the identity's access ends and it is deleted as by force.
    /// A new value counts from when it is applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<String>,
    /// Stops all the identity's access, and keeps everything.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,
    /// Each new value revokes every credential at once. The Secret then gets a new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential_generation: Option<i64>,
    /// Needed for each taint that the Region declares when the identity is created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerations: Option<Vec<Toleration>>,
    /// Makes the deletion of this resource end its access at once, and destroy its project's
    /// servers and load balancers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub force_deletion: bool,
    /// Lets the deletion of this resource, or its expiry, destroy its project's servers and load
    /// balancers, and its data too: volumes, snapshots, backups and images.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub purge: bool,
    /// The identity's parts in OpenStack. Only regiond can write them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub openstack: Option<OpenStackParts>,
}

/// Names a claim.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ClaimRef {
    pub namespace: String,
    pub name: String,
    /// It is removed when the claim is deleted and the identity is retained.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
}

/// A schedule for replacing a credential.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RotationSpec {
    /// How long each credential is the current one, such as 30d. At least 1h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<String>,
    /// How long a credential keeps working once the Secret has another. Defaults to half the
    /// interval, or without one to 24h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_period: Option<String>,
}

/// A Secret for one of Cluster API's ClusterResourceSets.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceSetSpec {
    /// The Secret to create beside the other one. It holds the cluster's kube-system/cloud-config,
    /// and a Job that restarts the pods which read that.
    #[schemars(length(max = 63))]
    pub secret_name: String,
    /// The image of that Job, which needs kubectl on its path. Defaults to Kubernetes' own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub kubectl_image: Option<String>,
}

/// An identity's parts in OpenStack.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OpenStackParts {
    /// The user's ID in Keystone.
    #[serde(rename = "userID")]
    pub user_id: Option<String>,
    /// The project's ID in Keystone.
    #[serde(rename = "projectID")]
    pub project_id: Option<String>,
}

/// How far regiond has come with an identity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct IdentityStatus {
    /// Available, with the reason Provisioning, Provisioned, Suspended, Released, Deprovisioning
    /// or Errored.
    pub conditions: Vec<Condition>,
    /// Whether the Secret has been written.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub delivered: bool,
    /// Why the Secret could not be brought up to date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// regiond's own record, from which it finds the project. Back it up, and do not edit it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<Record>,
    /// Counts the writes to the record.
    pub revision: i64,
}
