//! Exported services on the wire.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::overview::Problem;
use crate::domain::service::Presence;

/// The services of all regions.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ServiceList {
    /// In order of namespace and name.
    pub services: Vec<Service>,
    /// Why some may be missing, or not ready.
    pub problems: Vec<Problem>,
}

/// The exported Services of one namespace and name.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Service {
    pub namespace: String,
    pub name: String,
    /// Its name for all regions together, if the daemon has a `--dns-domain`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dns_name: Option<String>,
    pub regions: Vec<Presence>,
}
