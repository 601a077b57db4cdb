//! One region, as its task last published it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::link::{Link, Reading};
use super::{Listing, Snapshot};
use crate::domain::capacity::Capacity;
use crate::domain::exclusion::Exclusion;
use crate::domain::health::Health;
use crate::domain::image::SignatureHistory;
use crate::domain::placement::{Candidate, Supply};
use crate::domain::region::{Meta, Provider, Rules, Settings};
use crate::domain::units::whole_seconds;
use crate::ports::Cloud;
use crate::wire::catalog::RegionStatus;
use crate::wire::peer::Origin;
use crate::wire::{self, ProvisioningStatus};

/// A region at one moment.
#[derive(Clone)]
pub struct Region {
    pub meta: Meta,
    /// The generation of the resource that was last applied, in a cluster.
    pub generation: Option<i64>,
    pub health: Health,
    /// Set for a region that a peer serves.
    pub origin: Option<Origin>,
    pub rules: Option<Rules>,
    pub link: Option<Link>,
    /// What the snapshot was built from.
    pub reading: Option<Reading>,
    pub snapshot: Option<Arc<Snapshot>>,
    pub signatures: Arc<SignatureHistory>,
    /// It goes with the snapshot, and means nothing without one.
    pub capacity: Arc<Capacity>,
    /// When the snapshot's inventory was read, by the wall clock and by a clock that cannot jump.
    pub observed: Option<(Timestamp, Instant)>,
    pub max_stale: Duration,
    /// What is wrong with the manifest or the Secret.
    pub declaration_error: Option<String>,
    /// Why the last refresh failed, or found that no identity could be created.
    pub refresh_error: Option<String>,
    pub declaration_warnings: Vec<String>,
}

/// A region cannot do what was asked.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unusable {
    #[error("region {id} is unavailable: {cause}")]
    Unavailable { id: String, cause: String },
    #[error("region {id} is a Kubernetes cluster, and that provider has no {what}")]
    NotACloud { id: String, what: &'static str },
    #[error("region {id} comes from a peer; for {what}, go to its own site")]
    NotHere { id: String, what: &'static str },
}

impl Region {
    pub fn starting(meta: Meta, max_stale: Duration) -> Self {
        Self {
            meta,
            generation: None,
            health: Health::default(),
            origin: None,
            rules: None,
            link: None,
            reading: None,
            snapshot: None,
            signatures: Arc::default(),
            capacity: Arc::default(),
            observed: None,
            max_stale,
            declaration_error: None,
            refresh_error: None,
            declaration_warnings: Vec::new(),
        }
    }

    /// A site's region. The site judges how old its listings may be, and the hub when they lapse.
    pub fn peered(
        meta: Meta,
        origin: Origin,
        status: RegionStatus,
        contents: Option<(Arc<Snapshot>, Arc<Capacity>)>,
    ) -> Self {
        let time = status.observed_time.unwrap_or_else(Timestamp::now);
        let age = Timestamp::now().duration_since(time).try_into().unwrap_or_default();
        let observed = (time, Instant::now().checked_sub(age).unwrap_or_else(Instant::now));
        let (snapshot, capacity) = contents.unzip();
        Self {
            health: status.health,
            origin: Some(origin),
            observed: snapshot.is_some().then_some(observed),
            snapshot,
            capacity: capacity.unwrap_or_default(),
            refresh_error: status.message,
            declaration_warnings: status.warnings,
            ..Self::starting(meta, Duration::MAX)
        }
    }

    /// The listings, unless there are none or they are too old to trust.
    pub fn snapshot(&self) -> Result<&Snapshot, Unusable> {
        match (&self.snapshot, self.age()) {
            (Some(snapshot), Some(age)) if age <= self.max_stale => Ok(snapshot),
            _ => Err(self.unusable()),
        }
    }

    pub fn capacity(&self) -> Result<&Capacity, Unusable> {
        self.snapshot().map(|_| &*self.capacity)
    }

    /// The cloud and the rules for it. They do not depend on the last refresh.
    pub fn cloud(&self) -> Result<(&Cloud, &Arc<Settings>), Unusable> {
        self.require_own("audits and Identity manifests")?;
        self.require_cloud("identities")?;
        match (&self.link, &self.rules) {
            (Some(Link::Cloud(cloud)), Some(Rules::OpenStack(settings))) => Ok((cloud, settings)),
            _ => Err(self.unusable()),
        }
    }

    /// Fails for a provider that is no cloud, and so has no `what`.
    pub fn require_cloud(&self, what: &'static str) -> Result<(), Unusable> {
        match self.meta.provider {
            Provider::OpenStack => Ok(()),
            Provider::Kubernetes => Err(Unusable::NotACloud { id: self.meta.id.clone(), what }),
        }
    }

    /// Fails for a peer's region, whose site alone has `what`.
    pub fn require_own(&self, what: &'static str) -> Result<(), Unusable> {
        match self.origin {
            None => Ok(()),
            Some(_) => Err(Unusable::NotHere { id: self.meta.id.clone(), what }),
        }
    }

    /// What is hidden, unless a site keeps that to itself.
    pub fn exclusions(&self) -> Result<&Listing<Exclusion>, Unusable> {
        if !self.meta.sharing.exclusions {
            self.require_own("what it hides")?;
        }
        Ok(&self.snapshot()?.exclusions)
    }

    /// The region, as a plan sees it.
    pub fn candidate(&self) -> Candidate<'_> {
        let supply = match (self.snapshot(), self.meta.provider) {
            _ if self.meta.deleting => Err("it is being deleted".to_owned()),
            (Err(error), _) => Err(error.to_string()),
            (Ok(_), Provider::Kubernetes) => Ok(Supply::Cluster(&self.capacity)),
            (Ok(snapshot), Provider::OpenStack) => Ok(Supply::Cloud {
                flavors: snapshot.flavors.items(),
                images: &snapshot.newest_images,
                capacity: &self.capacity,
            }),
        };
        Candidate { id: &self.meta.id, taints: &self.meta.taints, health: &self.health, supply }
    }

    /// The time since the inventory was read.
    pub fn age(&self) -> Option<Duration> {
        self.observed.map(|(_, instant)| instant.elapsed())
    }

    /// The state, with the cause if it is an error. A region in error may still have listings.
    pub fn status(&self) -> (ProvisioningStatus, Option<String>) {
        let errors = [&self.declaration_error, &self.refresh_error].into_iter().flatten().cloned();
        match (errors.reduce(|first, second| format!("{first}; also, {second}")), self.age()) {
            (Some(error), _) => (ProvisioningStatus::Error, Some(error)),
            (None, None) => (ProvisioningStatus::Provisioning, None),
            (None, Some(age)) if age <= self.max_stale => (ProvisioningStatus::Provisioned, None),
            (None, Some(_)) => {
                let message = "no refresh has finished within --max-stale";
                (ProvisioningStatus::Error, Some(message.to_owned()))
            }
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let from_inventory =
            self.snapshot.iter().flat_map(|it| it.warnings.iter().chain(&it.unbootable));
        self.declaration_warnings.iter().chain(from_inventory).cloned().collect()
    }

    pub fn unusable(&self) -> Unusable {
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
                origin: region.origin.clone(),
            },
            status: RegionStatus {
                message,
                observed_time: region.observed.map(|(time, _)| whole_seconds(time)),
                flavors: snapshot.map(|snapshot| snapshot.flavors.items().len()),
                images: snapshot
                    .filter(|_| region.meta.provider == Provider::OpenStack)
                    .map(|snapshot| snapshot.images.items().len()),
                excluded: region.exclusions().ok().map(|hidden| hidden.items().len()),
                health: region.health.clone(),
                taints: region.meta.taints.iter().cloned().chain(region.health.taint()).collect(),
                cluster: snapshot.and_then(|_| region.capacity.cluster.clone()),
                warnings: region.warnings(),
            },
        }
    }
}
