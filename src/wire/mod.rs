//! The JSON of the HTTP API. Released names and shapes never change; they only grow.

pub mod catalog;
pub mod cluster;
pub mod drift;
pub mod hold;
pub mod identity;
mod inbound;
pub mod overview;
pub mod peer;
pub mod service;
pub mod tunnel;
pub mod usage;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::units::whole_seconds;

/// What every resource has.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    /// Names the resource in URLs and in the cloud.
    pub id: String,
    /// A name for people.
    pub name: String,
    /// A region's description.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// When it was created. Nova records no such time, so flavors give the epoch.
    pub creation_time: Timestamp,
    /// The state of a region or an identity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provisioning_status: Option<ProvisioningStatus>,
}

impl Metadata {
    pub fn new(id: &str, name: &str, creation_time: Timestamp) -> Self {
        let (id, name, creation_time) =
            (id.to_owned(), name.to_owned(), whole_seconds(creation_time));
        Self { id, name, description: None, creation_time, provisioning_status: None }
    }
}

/// The state of a region or an identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[derive(strum::IntoStaticStr, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum ProvisioningStatus {
    Provisioning,
    Provisioned,
    Deprovisioning,
    Error,
    #[serde(other)]
    Unknown,
}

/// The body of every failure.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Failure {
    /// The kind of failure, for programs.
    pub error: FailureCode,
    /// The cause, and what to do.
    pub error_description: String,
}

/// The kinds of failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureCode {
    InvalidRequest,
    AccessDenied,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    Conflict,
    UnsupportedMediaType,
    TemporarilyUnavailable,
    #[serde(other)]
    ServerError,
}
