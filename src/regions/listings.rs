//! What a region lists. Nothing here waits for a cloud.

use std::sync::Arc;
use std::time::Duration;

use super::{Error, Regions};
use crate::catalog::{Body, Snapshot};
use crate::domain::access::{Caller, Role};
use crate::domain::flavor::FlavorFilter;
use crate::domain::image::{ImageFilter, canonical_architecture};
use crate::domain::region::Feature;
use crate::domain::version;
use crate::support::background::Priority;
use crate::wire::catalog::{CapacityQuery, FlavorQuery, ImageQuery};

/// A reply that a client may cache.
pub struct Listed {
    pub body: Body,
    /// The time since it was read from the cloud, if it was.
    pub age: Option<Duration>,
}

impl Listed {
    /// Something that is true as of now.
    pub fn of(value: &impl serde::Serialize) -> Self {
        Self { body: Body::of(value), age: None }
    }
}

impl Regions {
    pub fn flavors(&self, caller: &Caller, id: &str, query: FlavorQuery) -> Result<Listed, Error> {
        let (region, filter) = (self.get(caller, id)?, FlavorFilter::from(query));
        let flavors = &region.snapshot()?.flavors;
        let body = match filter == FlavorFilter::default() {
            true => flavors.body(),
            false => flavors.filtered(|flavor| filter.matches(flavor)),
        };
        Ok(Listed { body, age: region.age() })
    }

    pub fn images(&self, caller: &Caller, id: &str, query: ImageQuery) -> Result<Listed, Error> {
        let region = self.get(caller, id)?;
        region.require(Feature::Images)?;
        let snapshot = region.snapshot()?;
        let filter = image_filter(query, snapshot)?;
        let body = match filter == ImageFilter::default() {
            true => snapshot.images.body(),
            false => snapshot.images.filtered(|profile| filter.matches(profile)),
        };
        Ok(Listed { body, age: region.age() })
    }

    pub fn networks(&self, caller: &Caller, id: &str) -> Result<Listed, Error> {
        let region = self.get(caller, id)?;
        Ok(Listed { body: region.snapshot()?.networks.body(), age: region.age() })
    }

    pub async fn capacity(
        &self,
        caller: &Caller,
        id: &str,
        query: CapacityQuery,
    ) -> Result<Listed, Error> {
        let region = self.get(caller, id)?;
        let _ticket = (!self.holds.are_none()).then(|| self.admit_read(caller, id)).transpose()?;
        let regions = self.less_holds(vec![region], Priority::Normal).await;
        let region = regions.first().ok_or(Error::UnknownRegion)?;
        let mut capacity = region.capacity()?.clone();
        if !query.pools {
            capacity.pools = Arc::default();
            capacity.targets = Arc::default();
        }
        Ok(Listed { body: Body::of(&capacity), age: region.age() })
    }

    /// These are for admins, and for a hub if the Region shares them.
    pub fn exclusions(&self, caller: &Caller, id: &str) -> Result<Listed, Error> {
        let is_shared = caller.via.is_some() && self.get(caller, id)?.meta.sharing.exclusions;
        if !is_shared {
            caller.require(Role::Admin)?;
        }
        let region = self.get(caller, id)?;
        Ok(Listed { body: region.exclusions()?.body(), age: region.age() })
    }
}

fn image_filter(query: ImageQuery, snapshot: &Snapshot) -> Result<ImageFilter<'_>, Error> {
    let kubernetes = query
        .kubernetes
        .as_deref()
        .map(version::check)
        .transpose()
        .map_err(|error| Error::InvalidRequest(error.to_string()))?;
    let flavors = snapshot.flavors.items();
    let flavor = query.flavor.map(|wanted| {
        let by_id = flavors.iter().find(|flavor| flavor.id == wanted);
        by_id.or_else(|| flavors.iter().find(|flavor| flavor.name == wanted)).ok_or_else(|| {
            Error::InvalidRequest(
                "flavor must be the ID or name of a flavor that this region lists".to_owned(),
            )
        })
    });
    Ok(ImageFilter {
        kubernetes,
        gpu_vendor: query.gpu_vendor,
        architecture: query.architecture.as_deref().map(canonical_architecture),
        flavor: flavor.transpose()?,
    })
}
