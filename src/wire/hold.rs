//! Holds on the wire.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::hold as record;
use crate::domain::placement::ClaimName;
use crate::domain::units::whole_seconds;

/// The header in which a hub gives the ID for a hold, so that it can release one whose reply is lost.
pub const ID_HEADER: &str = "regiond-hold-id";

/// Room that is kept out of other plans and counts.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    pub id: String,
    /// Who took it.
    pub owner: String,
    /// The hub that it came through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub organization: Option<String>,
    /// The ID of the identity whose servers shrink it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<ClaimName>,
    pub creation_time: Timestamp,
    pub expiry_time: Timestamp,
    pub allocations: Vec<HeldAllocation>,
}

/// What a hold keeps in one region.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct HeldAllocation {
    pub region: String,
    /// The flavor's ID.
    pub flavor: String,
    pub flavor_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// How many servers it was taken for.
    pub servers: u32,
    /// How many of them have yet to appear, and are still held.
    pub remaining: u32,
    /// How many of those rest on a bound or on unknown capacity, and may not fit.
    pub uncertain: u32,
}

impl From<record::Hold> for Hold {
    fn from(hold: record::Hold) -> Self {
        let allocation = |part: record::Part| HeldAllocation {
            remaining: part.remaining(),
            uncertain: part.uncertain.min(part.remaining()),
            region: part.region,
            flavor: part.flavor,
            flavor_name: part.flavor_name,
            zone: part.zone,
            servers: part.servers,
        };
        Self {
            id: hold.id,
            owner: hold.owner,
            peer: hold.peer,
            organization: hold.organization,
            identity: hold.identity,
            claim: hold.claim,
            creation_time: whole_seconds(hold.created),
            expiry_time: hold.expires,
            allocations: hold.parts.into_iter().map(allocation).collect(),
        }
    }
}
