//! The `IdentityClaim` resource. Field comments are what `kubectl explain` prints.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::identity::{ResourceSetSpec, RotationSpec};
use crate::domain::identity::Tag;
use crate::domain::quota::IdentityQuotas;

/// What a team asks for.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "region.unikorn-cloud.org",
    version = "v1alpha1",
    kind = "IdentityClaim",
    namespaced,
    category = "unikorn",
    status = "IdentityClaimStatus",
    doc = "Asks for a cloud project for this namespace's organization, with its credential in a Secret.",
    printcolumn = r#"{"name":"region","type":"string","jsonPath":".spec.region"}"#,
    printcolumn = r#"{"name":"secret","type":"string","jsonPath":".spec.secretName"}"#,
    printcolumn = r#"{"name":"status","type":"string","jsonPath":".status.conditions[?(@.type==\"Available\")].reason"}"#,
    printcolumn = r#"{"name":"age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct IdentityClaimSpec {
    /// The ID of a region that the organization may use.
    pub region: String,
    /// The Secret to create in this namespace, with clouds.yaml, cloud.conf and any cacert.
    pub secret_name: String,
    /// Labels of your own, which are copied to the project.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub tags: Option<Vec<Tag>>,
    /// Within the region's ceiling and the organization's limits. One that is removed keeps its value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quotas: Option<IdentityQuotas>,
    /// When the Secret's credential is replaced, and how long the one before then works.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotation: Option<RotationSpec>,
    /// Also writes a Secret from which a ClusterResourceSet gives a cluster the credential.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_resource_set: Option<ResourceSetSpec>,
    /// What becomes of the project when the claim is deleted. Defaults to Delete.
    #[serde(default)]
    pub reclaim_policy: ReclaimPolicy,
}

/// Delete removes the project once it holds no servers or data. Retain keeps it, and a new claim of
/// the same name gets it back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReclaimPolicy {
    #[default]
    Delete,
    Retain,
}

/// How far regiond has come with a claim. It only reports, and regiond acts on none of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct IdentityClaimStatus {
    /// Available, with the reason Provisioning, Provisioned, Suspended, Deprovisioning,
    /// NoOrganization or Errored.
    pub conditions: Vec<Condition>,
    /// The namespace of the regiond that wrote this.
    pub controller: Option<String>,
    /// The organization of this namespace.
    pub organization: Option<String>,
    /// The ID of the identity that it is bound to, as regiond's API knows it.
    pub identity: Option<String>,
    /// The project's ID in Keystone.
    #[serde(rename = "projectID")]
    pub project_id: Option<String>,
}
