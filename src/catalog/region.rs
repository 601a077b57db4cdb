//! One region, as its task last published it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::Snapshot;
use super::packed::Packed;
use crate::api::{self, ProvisioningStatus};
use crate::domain::region::{Meta, RawInventory, Settings};
use crate::ports::Cloud;

/// A region at one moment.
#[derive(Clone)]
pub struct Region {
    pub meta: Meta,
    /// The generation of the resource that was last applied, in a cluster.
    pub generation: Option<i64>,
    pub(super) settings: Option<Arc<Settings>>,
    pub(super) cloud: Option<Cloud>,
    /// What the snapshot was built from.
    pub(super) inventory: Option<Packed<RawInventory>>,
    pub(super) snapshot: Option<Arc<Snapshot>>,
    /// When the snapshot's inventory was read, by the wall clock and by a clock that cannot jump.
    pub(super) observed: Option<(Timestamp, Instant)>,
    pub(super) max_stale: Duration,
    /// What is wrong with the manifest or the Secret.
    pub(super) declaration_error: Option<String>,
    /// Why the last refresh failed.
    pub(super) refresh_error: Option<String>,
    pub(super) declaration_warnings: Vec<String>,
}

/// A region cannot do what was asked at present.
#[derive(Clone, Debug, thiserror::Error)]
#[error("region {id} is unavailable: {cause}")]
pub struct Unusable {
    id: String,
    cause: String,
}

impl Region {
    pub(super) fn starting(meta: Meta, max_stale: Duration) -> Self {
        Self {
            meta,
            generation: None,
            settings: None,
            cloud: None,
            inventory: None,
            snapshot: None,
            observed: None,
            max_stale,
            declaration_error: None,
            refresh_error: None,
            declaration_warnings: Vec::new(),
        }
    }

    /// The listings, unless there are none or they are too old to trust.
    pub fn snapshot(&self) -> Result<&Snapshot, Unusable> {
        match (&self.snapshot, self.age()) {
            (Some(snapshot), Some(age)) if age <= self.max_stale => Ok(snapshot),
            _ => Err(self.unusable()),
        }
    }

    /// The cloud and the rules for it. They do not depend on the last refresh.
    pub fn cloud(&self) -> Result<(&Cloud, &Settings), Unusable> {
        self.cloud.as_ref().zip(self.settings.as_deref()).ok_or_else(|| self.unusable())
    }

    /// The time since the inventory was read.
    pub fn age(&self) -> Option<Duration> {
        self.observed.map(|(_, instant)| instant.elapsed())
    }

    /// The state, with the cause if it is an error. A region in error may still have listings.
    pub fn health(&self) -> (ProvisioningStatus, Option<String>) {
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
        let from_inventory = self.snapshot.iter().flat_map(|snapshot| &snapshot.warnings);
        self.declaration_warnings.iter().chain(from_inventory).cloned().collect()
    }

    pub(super) fn unusable(&self) -> Unusable {
        let cause = self.health().1.unwrap_or_else(|| "its first refresh has not finished".into());
        Unusable { id: self.meta.id.clone(), cause }
    }
}

impl From<&Region> for api::catalog::Region {
    fn from(region: &Region) -> Self {
        let (status, message) = region.health();
        let snapshot = region.snapshot().ok();
        Self {
            metadata: api::Metadata {
                description: region.meta.description.clone(),
                provisioning_status: Some(status),
                ..api::Metadata::new(&region.meta.id, &region.meta.name, region.meta.created)
            },
            spec: api::catalog::RegionSpec { r#type: api::ProviderType::OpenStack },
            status: api::catalog::RegionStatus {
                message,
                observed_time: region.observed.map(|(time, _)| api::whole_seconds(time)),
                flavors: snapshot.map(|snapshot| snapshot.flavors.items().len()),
                images: snapshot.map(|snapshot| snapshot.images.items().len()),
                excluded: snapshot.map(|snapshot| snapshot.exclusions.items().len()),
                warnings: region.warnings(),
            },
        }
    }
}
