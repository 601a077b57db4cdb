//! Regions as one caller sees them.
//!
//! Every request that names a region comes through here. This is the one place that decides whether
//! the caller may use the region, and whether a call is carried out here or relayed to a site.

mod all_identities;
mod cluster;
mod holds;
mod identity_api;
mod listings;
mod local;
mod organizations;
mod plan;
mod problems;
mod proxy;
mod relayed;
mod services;
mod site_call;
mod usage;

use std::sync::Arc;

use tokio::sync::watch;

use self::holds::Holds;
pub use self::identity_api::IdentityApi;
pub use self::listings::Listed;
use self::local::Local;
pub use self::organizations::PeerSites;
pub use self::proxy::ProxyError;
use self::proxy::Slots;
use self::relayed::Relay;
pub use self::services::Zone;
use crate::catalog::{Catalog, Region, Unusable};
use crate::domain::access::{Caller, MissingRole};
use crate::domain::dns::Naming;
use crate::domain::peer::split_hub_id;
use crate::domain::text::is_plain_name;
use crate::identity::{self, Actor, Identities, Lane, Ticket};
use crate::peering::{self, Peer, Peers};
use crate::ports::{HoldStore, StoreError};
use crate::support::background;
use crate::telemetry::metrics::Metrics;
use crate::wire::catalog::{Explanation, ExplanationQuery};
use crate::wire::drift::Drift;

/// Our own regions and our peers'.
pub struct Regions {
    catalog: Arc<Catalog>,
    identities: Arc<Identities>,
    peers: Arc<Peers>,
    holds: Arc<Holds>,
    metrics: Arc<Metrics>,
    manifest_errors: watch::Receiver<Vec<String>>,
    naming: Option<Naming>,
    proxy_slots: Slots,
}

/// Why a request about a region failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no such region; GET /api/v1/regions lists them")]
    UnknownRegion,
    #[error("no such Organization; GET /api/v1/organizations lists yours")]
    UnknownOrganization,
    #[error("no such hold; it may have expired, and GET /api/v1/holds lists yours")]
    UnknownHold,
    #[error(
        "the namespace {0} belongs to no organization that you provision for; ask an operator to \
         list it in your Organization's spec.namespaces"
    )]
    ForeignNamespace(String),
    #[error("{0}")]
    TooManyHolds(String),
    #[error("the room or the holds kept changing meanwhile; try again")]
    HoldsContended,
    #[error("{0}")]
    InvalidRequest(String),
    #[error("{0}")]
    NoCluster(String),
    #[error("the services have no names in DNS; start regiond with --dns-domain")]
    NoDomain,
    #[error("the zone would be incomplete, since {0} is still being read; try again")]
    NotReadYet(String),
    #[error(transparent)]
    Proxy(#[from] ProxyError),
    #[error(transparent)]
    MissingRole(#[from] MissingRole),
    #[error(transparent)]
    Unusable(#[from] Unusable),
    #[error(transparent)]
    Identity(#[from] identity::Error),
    #[error(transparent)]
    Site(#[from] peering::Error),
}

impl Error {
    /// Whether something broke, rather than the request being refused.
    fn is_failure(&self) -> bool {
        match self {
            Self::Site(cause) => cause.status().is_none_or(|status| status >= 500),
            Self::Identity(cause) => cause.is_failure(),
            Self::Proxy(cause) => matches!(
                cause,
                ProxyError::Unreachable(_) | ProxyError::Stopping | ProxyError::TokenRefused(_)
            ),
            Self::Unusable(cause) => matches!(cause, Unusable::Unavailable { .. }),
            Self::HoldsContended => true,
            _ => false,
        }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Identity(error.into())
    }
}

impl Regions {
    pub fn new(
        catalog: Arc<Catalog>,
        identities: Arc<Identities>,
        peers: Arc<Peers>,
        holds: Arc<dyn HoldStore>,
        metrics: Arc<Metrics>,
        manifest_errors: watch::Receiver<Vec<String>>,
        naming: Option<Naming>,
    ) -> Self {
        let (holds, proxy_slots) = (Arc::new(Holds::new(holds)), Slots::default());
        Self { catalog, identities, peers, holds, metrics, manifest_errors, naming, proxy_slots }
    }

    /// In order of ID.
    pub fn all(&self, caller: &Caller) -> Vec<Arc<Region>> {
        let mut regions = self.catalog.all();
        regions.retain(|region| caller.sees(&region.meta));
        regions
    }

    /// A region that is hidden from the caller is answered exactly like one that does not exist.
    pub fn get(&self, caller: &Caller, id: &str) -> Result<Arc<Region>, Error> {
        let find = || self.catalog.get(id).filter(|region| caller.sees(&region.meta));
        if let Some(region) = find() {
            return Ok(region);
        }
        if let Some(outage) = self.outage(caller, id) {
            return Err(outage.into());
        }
        // An outage may have ended since the first look.
        find().ok_or(Error::UnknownRegion)
    }

    /// The identities of one region. A region that was removed or withdrawn still has its identities.
    pub fn identities(self: &Arc<Self>, actor: Actor, id: &str) -> Box<dyn IdentityApi> {
        let regions = self.clone();
        match self.peer_of(&actor.caller, id).filter(|(_, at_site)| is_plain_name(at_site)) {
            Some((peer, at_site)) => {
                Box::new(Relay { regions, peer, region: at_site.to_owned(), actor })
            }
            None => Box::new(Local { regions, region: id.to_owned(), actor }),
        }
    }

    /// Compares the records with the cloud, now.
    pub async fn drift(&self, caller: &Caller, id: &str) -> Result<Drift, Error> {
        let (region, _ticket) = (self.get(caller, id)?, self.admit_read(caller, id)?);
        Ok(self.identities.drift(&region).await?)
    }

    pub async fn explain(
        &self,
        caller: &Caller,
        id: &str,
        query: ExplanationQuery,
    ) -> Result<Vec<Explanation>, Error> {
        let (explainer, ticket) =
            (self.get(caller, id)?.explainer()?, self.admit_read(caller, id)?);
        Ok(background::compute(move || (explainer(query.kind, &query.name), ticket)).await.0)
    }

    /// Counts a read that takes real work. `region` is empty for one that covers them all.
    fn admit_read(&self, caller: &Caller, region: &str) -> Result<Ticket, identity::Error> {
        Ok(self.identities.admission.enter(Lane::Read, caller, region)?)
    }

    /// The Peer that a region's ID names, as far as `caller` can tell, and the site's own ID for the
    /// region. The site need not offer that region.
    fn peer_of<'a>(&self, caller: &Caller, id: &'a str) -> Option<(Arc<Peer>, &'a str)> {
        let (name, at_site) = split_hub_id(id).filter(|_| self.catalog.own(id).is_none())?;
        let peer = self.peers.get(name).filter(|peer| caller.belongs_to(&peer.audience()))?;
        Some((peer, at_site))
    }

    /// Those of the caller's Peers through which identities may have been made.
    fn peers_with_identities(&self, caller: &Caller) -> Vec<Arc<Peer>> {
        let mut peers = self.peers.all();
        peers.retain(|peer| {
            (peer.to_pin().is_some() || peer.outage().is_some())
                && caller.belongs_to(&peer.audience())
        });
        peers
    }

    /// Why a region is missing, if that is because its site cannot be reached.
    fn outage(&self, caller: &Caller, id: &str) -> Option<peering::Error> {
        self.peer_of(caller, id)?.0.outage()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::region::Feature;

    #[test]
    fn what_broke_is_audited_as_a_failure_and_what_was_not_allowed_is_not() {
        let failures: [Error; 5] = [
            ProxyError::TokenRefused("").into(),
            Unusable::Unavailable { id: String::new(), cause: String::new() }.into(),
            peering::Error::Unreachable(String::new()).into(),
            peering::Error::refused(502, "").into(),
            Error::HoldsContended,
        ];
        let refusals: [Error; 4] = [
            ProxyError::NotShared.into(),
            Unusable::Lacks { id: String::new(), noun: "", feature: Feature::Identities }.into(),
            peering::Error::refused(409, "").into(),
            identity::Error::Busy.into(),
        ];
        assert_eq!(failures.each_ref().map(Error::is_failure), [true; 5]);
        assert_eq!(refusals.each_ref().map(Error::is_failure), [false; 4]);
    }
}
