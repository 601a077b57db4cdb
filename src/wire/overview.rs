//! Replies that are about no one region.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::identity::Identity;
use crate::domain::access;

/// Something that may be keeping regions or identities out of a list.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// The name of the Peer, if it is about one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<String>,
    /// The cause, and what to do.
    pub message: String,
}

/// Whoever sent the request.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Caller {
    pub name: String,
    /// `viewer`, `provisioner` or `admin`.
    pub role: String,
    pub organizations: Vec<String>,
}

impl From<access::Caller> for Caller {
    fn from(access::Caller { name, role, organizations, .. }: access::Caller) -> Self {
        let role = role.map(|role| role.to_string()).unwrap_or_default();
        Self { name, role, organizations: organizations.into_iter().collect() }
    }
}

/// One page of the identities in all regions.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct IdentityList {
    pub identities: Vec<Identity>,
    /// Pass this as `after` to get the next page. The last page has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
    /// The sites that could not be asked. Their identities are missing from the list.
    pub problems: Vec<Problem>,
}
