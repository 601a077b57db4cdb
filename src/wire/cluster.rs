//! A cluster's manifests on the wire.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::placement::{Allocation, Receipt};
use crate::domain::quota::IdentityQuotas;

/// All that `kubectl apply` needs for a cluster, with the choices that were made for it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterManifests {
    /// YAML documents. They hold no secret.
    pub manifests: String,
    pub workers: Allocation,
    pub control_plane: Allocation,
    /// Those that the claim asks for.
    pub quotas: IdentityQuotas,
    /// What to know before applying them.
    pub notes: Vec<String>,
    /// Present if one was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Receipt>,
}
