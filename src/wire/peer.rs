//! Peering on the wire: between a hub and its sites, and for their operators.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use url::form_urlencoded;
use utoipa::ToSchema;

use super::catalog::Region;
use super::{Metadata, ProvisioningStatus};
use crate::domain::address::ServerAddresses;
use crate::domain::peer::SyncMode;
use crate::domain::text::is_plain_name;

/// One regiond, with all its replicas.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Installation {
    /// It lasts as long as the store.
    pub id: String,
    /// A name for people.
    pub name: String,
}

impl Installation {
    /// In which a hub says who it is, as `ID NAME`.
    pub const HEADER: &str = "regiond-installation";

    pub fn to_header(&self) -> String {
        format!("{} {}", self.id, self.name)
    }

    pub fn from_header(text: &str) -> Option<Self> {
        let (id, name) = text.split_once(' ')?;
        Some(Self { id: id.to_owned(), name: name.to_owned() }).filter(Self::is_well_formed)
    }

    pub fn is_well_formed(&self) -> bool {
        is_plain_name(&self.id) && is_plain_name(&self.name)
    }
}

/// The hub's own caller, for whom it makes a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OnBehalf {
    pub name: String,
    /// Whether it manages every identity that was made through the hub.
    pub is_admin: bool,
    /// The hub's own organizations, as far as they count for this call.
    pub organizations: std::collections::BTreeSet<String>,
    /// Its groups, for the cluster proxy.
    pub groups: Vec<String>,
}

impl OnBehalf {
    /// A form-encoded `name`, `admin=true` for an administrator, and each `organization` and `group`.
    pub const HEADER: &str = "regiond-on-behalf-of";
    const LONGEST_NAME: usize = 1024;

    pub fn to_header(&self) -> String {
        let pairs = [("name", self.name.clone()), ("admin", self.is_admin.to_string())];
        let organizations = self.organizations.iter().map(|name| ("organization", name));
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(pairs)
            .extend_pairs(organizations)
            .extend_pairs(self.groups.iter().map(|name| ("group", name)))
            .finish()
    }

    pub fn from_header(bytes: &[u8]) -> Option<Self> {
        let field = |wanted| form_urlencoded::parse(bytes).find(|it| it.0 == wanted).map(|it| it.1);
        let name = field("name").filter(|name| (1..=Self::LONGEST_NAME).contains(&name.len()))?;
        let all = |wanted| {
            let pairs = form_urlencoded::parse(bytes).filter(move |(key, _)| key == wanted);
            pairs.map(|(_, value)| value.into_owned())
        };
        Some(Self {
            name: name.into(),
            is_admin: field("admin").is_some_and(|it| it == "true"),
            organizations: all("organization").collect(),
            groups: all("group").collect(),
        })
    }
}

/// What a site offers to the hub that asks.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Offer {
    pub installation: Installation,
    /// The hub's user name at the site.
    pub peer: String,
    pub regions: Vec<OfferedRegion>,
    /// How many identities were made through the hub, by region, offered or not.
    pub identities: BTreeMap<String, u32>,
}

/// One region of an offer. Its listings and its capacity are at the ordinary routes.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct OfferedRegion {
    pub region: Region,
    /// Changes with any of its listings. Left out while it has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Whether its exclusions can be read.
    pub has_exclusions: bool,
    /// It is being deleted, and takes no new identities.
    pub is_deleting: bool,
    /// Whether its Services can be read.
    #[serde(default)]
    pub exports_services: bool,
    /// Where its cluster's API is, for each client's network.
    #[serde(default, skip_serializing_if = "ServerAddresses::is_empty")]
    pub server_addresses: ServerAddresses,
}

impl OfferedRegion {
    /// Whether the site has yet to reach the region. Any listings are then from its earlier run.
    pub fn is_starting(&self) -> bool {
        self.region.metadata.provisioning_status == Some(ProvisioningStatus::Provisioning)
    }
}

/// Where a hub has a region from.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Origin {
    /// The Peer's name.
    pub peer: String,
    pub installation: Installation,
    /// Its ID at the site.
    pub region: String,
}

/// A site whose regions are served here.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Peer {
    pub metadata: Metadata,
    pub spec: PeerSpec,
    pub status: PeerStatus,
}

/// What its Peer says.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PeerSpec {
    /// `Pull` if the site dials this hub. Left out if the Peer is not valid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync_mode: Option<SyncMode>,
    /// Where this hub dials the site.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    pub enabled: bool,
}

/// How a peering stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PeerStatus {
    /// Whether the site accepts the token.
    pub authentication: PeerCondition,
    /// Whether its regions are served.
    pub peering: PeerCondition,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installation: Option<Installation>,
    /// The regions that are served, by their IDs here.
    pub regions: Vec<String>,
    /// How many identities were made through this Peer, by region, when the site last said.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identities: Option<BTreeMap<String, u32>>,
    /// When the offer was last read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renewed_time: Option<Timestamp>,
    /// How many connections a site that dials has to this replica.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connections: Option<usize>,
}

impl PeerStatus {
    /// Over all the site's regions.
    pub fn identity_count(&self) -> Option<u32> {
        Some(self.identities.as_ref()?.values().copied().fold(0, u32::saturating_add))
    }
}

/// One side of how a peering stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PeerCondition {
    pub state: PeerState,
    /// Why, and what to do.
    pub reason: String,
    pub last_transition_time: Timestamp,
}

/// The states of either condition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[derive(strum::Display, strum::IntoStaticStr, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum PeerState {
    /// The site has not been heard from.
    #[default]
    Pending,
    Established,
    /// One end refuses, and will until someone changes something.
    Denied,
    /// The Peer is switched off, or is being removed.
    Disconnecting,
    /// The Peer is not valid, or the site gives no usable answer.
    Error,
}

/// A hub that may connect to this installation, or has.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hub {
    /// Its user name here.
    pub name: String,
    /// Who it says that it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installation: Option<Installation>,
    /// The regions that it is offered.
    pub regions: Vec<String>,
    /// How many identities were made through it.
    pub identities: u32,
    /// When it last asked this replica for its offer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_seen_time: Option<Timestamp>,
    /// Present if a Hub resource has this site dial it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<HubConnection>,
}

/// How this replica's connections to a hub stand.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct HubConnection {
    /// Left out if the Hub is not valid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    #[serde(flatten)]
    pub condition: PeerCondition,
    /// How many of the hub's replicas it is connected to.
    pub replicas: usize,
}
