//! One region, as its task last published it.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::{ApiServer, Explainer, Listing, Snapshot};
use crate::domain::capacity::Capacity;
use crate::domain::exclusion::Exclusion;
use crate::domain::health::{Health, State};
use crate::domain::placement::{Candidate, Supply};
use crate::domain::region::{Feature, Meta, Replicas};
use crate::domain::service::Exporter;
use crate::domain::units::whole_seconds;
use crate::ports::Cloud;
use crate::wire::catalog::RegionStatus;
use crate::wire::{self, ProvisioningStatus};

/// A region at one moment.
#[derive(Clone)]
pub struct Region {
    pub meta: Meta,
    pub origin: Origin,
    pub health: Health,
    pub api_server: ApiServer,
    /// `None` until the region has been read, and while it has no settings.
    pub listings: Option<Listings>,
    pub problems: Problems,
}

/// Which installation manages a region.
#[derive(Clone)]
pub enum Origin {
    Local {
        /// The generation of the resource that was last applied, in a cluster.
        generation: Option<i64>,
        /// Set while identities can be managed there. It does not depend on the last refresh.
        cloud: Option<Cloud>,
    },
    Peer(wire::peer::Origin),
}

/// What a region offers.
#[derive(Clone)]
pub struct Listings {
    pub snapshot: Arc<Snapshot>,
    pub capacity: Arc<Capacity>,
    pub observed: Observed,
    /// For how long after that they are served.
    pub max_stale: Duration,
}

/// When an inventory was read, by the wall clock and by a clock that cannot jump.
#[derive(Clone, Copy)]
pub struct Observed {
    pub time: Timestamp,
    pub(super) instant: Instant,
    /// Whether it was read by an earlier process, and the present one has yet to reach the region.
    pub is_from_earlier_run: bool,
}

/// What is wrong with a region.
#[derive(Clone, Default)]
pub struct Problems {
    /// What is wrong with the manifest or the Secret.
    pub declaration: Option<String>,
    /// Why the last refresh failed, or found that no identity could be created.
    pub refresh: Option<String>,
    pub warnings: Vec<String>,
}

/// A region cannot do what was asked.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unusable {
    #[error("region {id} is unavailable: {cause}")]
    Unavailable { id: String, cause: String },
    #[error("region {id} is {noun}, and that provider has no {feature}")]
    Lacks { id: String, noun: &'static str, feature: Feature },
    #[error("region {id} comes from a peer; for {what}, go to its own site")]
    NotHere { id: String, what: &'static str },
}

impl Observed {
    pub fn now() -> Self {
        Self { time: Timestamp::now(), instant: Instant::now(), is_from_earlier_run: false }
    }

    pub fn at(time: Timestamp) -> Self {
        let age = Timestamp::now().duration_since(time).try_into().unwrap_or_default();
        Self {
            time,
            instant: Instant::now().checked_sub(age).unwrap_or_else(Instant::now),
            is_from_earlier_run: false,
        }
    }
}

impl Listings {
    /// A site's listings, which are served for `time_left` from now however old they are.
    pub fn lasting(
        time_left: Duration,
        snapshot: Arc<Snapshot>,
        capacity: Arc<Capacity>,
        observed: Observed,
    ) -> Self {
        Self {
            snapshot,
            capacity,
            observed,
            max_stale: observed.instant.elapsed().saturating_add(time_left),
        }
    }

    /// How much longer they are served, unless a refresh succeeds. `None` once they are too old.
    pub fn time_left(&self) -> Option<Duration> {
        self.max_stale.checked_sub(self.observed.instant.elapsed())
    }
}

impl Region {
    pub fn starting(meta: Meta) -> Self {
        Self {
            meta,
            origin: Origin::Local { generation: None, cloud: None },
            health: Health::default(),
            api_server: ApiServer::default(),
            listings: None,
            problems: Problems::default(),
        }
    }

    /// A site's region. The site judges how old its listings may be, and the hub when they lapse.
    pub fn peered(
        meta: Meta,
        origin: wire::peer::Origin,
        status: RegionStatus,
        api_server: ApiServer,
        listings: Option<Listings>,
    ) -> Self {
        Self {
            meta,
            origin: Origin::Peer(origin),
            health: status.health,
            api_server,
            listings,
            problems: Problems {
                declaration: None,
                refresh: status.message,
                warnings: status.warnings,
            },
        }
    }

    /// Where it comes from, if a peer serves it.
    pub fn peer(&self) -> Option<&wire::peer::Origin> {
        match &self.origin {
            Origin::Local { .. } => None,
            Origin::Peer(origin) => Some(origin),
        }
    }

    pub fn generation(&self) -> Option<i64> {
        match self.origin {
            Origin::Local { generation, .. } => generation,
            Origin::Peer(_) => None,
        }
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.meta.capabilities.has(feature)
    }

    pub fn require(&self, feature: Feature) -> Result<(), Unusable> {
        let noun = self.meta.capabilities.noun;
        let lacks = || Unusable::Lacks { id: self.meta.id.clone(), noun, feature };
        self.has(feature).then_some(()).ok_or_else(lacks)
    }

    /// Fails for a peer's region, whose site alone has `what`.
    fn require_local(&self, what: &'static str) -> Result<(), Unusable> {
        match self.origin {
            Origin::Local { .. } => Ok(()),
            Origin::Peer(_) => Err(Unusable::NotHere { id: self.meta.id.clone(), what }),
        }
    }

    /// The listings, unless there are none or they are too old to trust.
    fn fresh(&self) -> Result<&Listings, Unusable> {
        let fresh = self.listings.as_ref().filter(|listings| listings.time_left().is_some());
        fresh.ok_or_else(|| self.unavailable())
    }

    pub fn snapshot(&self) -> Result<&Snapshot, Unusable> {
        Ok(&self.fresh()?.snapshot)
    }

    pub fn capacity(&self) -> Result<&Capacity, Unusable> {
        Ok(&self.fresh()?.capacity)
    }

    pub fn cloud(&self) -> Result<&Cloud, Unusable> {
        self.require_local("audits and Identity manifests")?;
        self.require(Feature::Identities)?;
        match &self.origin {
            Origin::Local { cloud: Some(cloud), .. } => Ok(cloud),
            _ => Err(self.unavailable()),
        }
    }

    /// What is hidden, unless a site keeps that to itself.
    pub fn exclusions(&self) -> Result<&Listing<Exclusion>, Unusable> {
        if !self.meta.sharing.exclusions {
            self.require_local("what it hides")?;
        }
        Ok(&self.snapshot()?.exclusions)
    }

    /// What explains why a flavor or an image is advertised, or is not.
    pub fn explainer(&self) -> Result<Explainer, Unusable> {
        self.require_local("explanations")?;
        self.require(Feature::Explanations)?;
        self.snapshot()?.explainer.clone().ok_or_else(|| self.unavailable())
    }

    /// The region, as a plan sees it.
    pub fn candidate(&self) -> Candidate<'_> {
        let supply = match (self.fresh(), self.meta.capabilities.replicas) {
            _ if self.meta.deleting => Err("it is being deleted".to_owned()),
            (Err(error), _) => Err(error.to_string()),
            (Ok(Listings { capacity, .. }), Replicas::Pods) => Ok(Supply::Cluster(capacity)),
            (Ok(Listings { snapshot, capacity, .. }), Replicas::Servers) => Ok(Supply::Cloud {
                flavors: snapshot.flavors.items(),
                images: &snapshot.newest_images,
                capacity,
            }),
        };
        Candidate { id: &self.meta.id, taints: &self.meta.taints, health: &self.health, supply }
    }

    /// The Services that it last exported, however long ago.
    pub fn exporter(&self) -> Option<Exporter> {
        let exports = self.last_snapshot()?.exports.clone()?;
        let is_up =
            self.health.state == State::Ready && self.fresh().is_ok() && exports.problem.is_none();
        Some(Exporter { region: self.meta.id.clone(), is_up, exports })
    }

    /// Whether its Services have yet to be read. One that is starting may not know that it exports any.
    pub fn awaits_exports(&self) -> bool {
        let is_unread = self.api_server.exports_services && self.exporter().is_none();
        self.has(Feature::ApiServer)
            && match self.status().0 {
                ProvisioningStatus::Provisioning => true,
                ProvisioningStatus::Provisioned => is_unread,
                _ => false,
            }
    }

    /// The region, as the API shows it to a client at that address.
    pub fn shown_to(&self, client: Option<IpAddr>) -> wire::catalog::Region {
        let mut shown = wire::catalog::Region::from(self);
        shown.spec.api_endpoint = self.api_server.addresses.for_client(client).map(str::to_owned);
        shown
    }

    /// The time since the inventory was read.
    pub fn age(&self) -> Option<Duration> {
        self.listings.as_ref().map(|listings| listings.observed.instant.elapsed())
    }

    /// The state, with the cause if it is an error. In any state it may have listings.
    pub fn status(&self) -> (ProvisioningStatus, Option<String>) {
        let errors = [&self.problems.declaration, &self.problems.refresh].into_iter().flatten();
        let error = errors.cloned().reduce(|first, second| format!("{first}; also, {second}"));
        let live = self.listings.as_ref().filter(|listings| !listings.observed.is_from_earlier_run);
        match (error, live.map(Listings::time_left)) {
            (Some(error), _) => (ProvisioningStatus::Error, Some(error)),
            (None, None) => (ProvisioningStatus::Provisioning, None),
            (None, Some(Some(_))) => (ProvisioningStatus::Provisioned, None),
            (None, Some(None)) => {
                let message = "no refresh has finished within --max-stale";
                (ProvisioningStatus::Error, Some(message.to_owned()))
            }
        }
    }

    /// The last snapshot, however old.
    pub(super) fn last_snapshot(&self) -> Option<&Snapshot> {
        self.listings.as_ref().map(|listings| &*listings.snapshot)
    }

    fn warnings(&self) -> Vec<String> {
        let snapshot = self.last_snapshot().into_iter();
        let of_inventory =
            snapshot.flat_map(|snapshot| snapshot.warnings.iter().chain(&snapshot.unbootable));
        self.problems.warnings.iter().chain(of_inventory).cloned().collect()
    }

    fn unavailable(&self) -> Unusable {
        let cause = self.status().1.unwrap_or_else(|| "its first refresh has not finished".into());
        Unusable::Unavailable { id: self.meta.id.clone(), cause }
    }
}

impl From<&Region> for wire::catalog::Region {
    fn from(region: &Region) -> Self {
        let (status, message) = region.status();
        let snapshot = region.snapshot().ok();
        Self {
            metadata: wire::Metadata {
                description: region.meta.description.clone(),
                provisioning_status: Some(status),
                ..wire::Metadata::new(&region.meta.id, &region.meta.name, region.meta.created)
            },
            spec: wire::catalog::RegionSpec {
                r#type: region.meta.provider,
                api_endpoint: None,
                origin: region.peer().cloned(),
            },
            status: RegionStatus {
                message,
                observed_time: region
                    .listings
                    .as_ref()
                    .map(|listings| whole_seconds(listings.observed.time)),
                flavors: snapshot.map(|snapshot| snapshot.flavors.items().len()),
                images: snapshot
                    .filter(|_| region.has(Feature::Images))
                    .map(|snapshot| snapshot.images.items().len()),
                excluded: region.exclusions().ok().map(|hidden| hidden.items().len()),
                health: region.health.clone(),
                taints: region.meta.taints.iter().cloned().chain(region.health.taint()).collect(),
                cluster: region.capacity().ok().and_then(|capacity| capacity.cluster.clone()),
                warnings: region.warnings(),
            },
        }
    }
}
