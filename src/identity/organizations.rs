//! Keeping an organization within its limits.
//!
//! Whatever adds to an organization takes the organization's turn, counts afresh, and writes before
//! it lets go. So requests that race, on any replicas, are judged one after another.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Error, Identities};
use crate::domain::access::Caller;
use crate::domain::limits::{Allotment, Limits};
use crate::domain::organization::{Directory, OrganizationError};
use crate::domain::units::later;

/// A key that lapses within this time may make a new identity, which must then be counted.
const LONGEST_CHANGE: Duration = Duration::from_mins(10);

impl Identities {
    pub fn directory(&self) -> Arc<Directory> {
        self.organizations.borrow().clone()
    }

    /// A hub's organizations are the hub's to limit, so here they have none.
    pub fn limits_of(
        &self,
        organization: Option<&str>,
        hub: Option<&str>,
    ) -> Result<Limits, Error> {
        let Some(name) = organization.filter(|_| hub.is_none()) else {
            return Ok(Limits::default());
        };
        Ok(self.directory().limits(name)?.cloned().unwrap_or_default())
    }

    /// Runs `work`, if the organization has room for `wanted`. `work` must make it count.
    pub async fn within_limits<T>(
        &self,
        organization: Option<&str>,
        limits: &Limits,
        wanted: &Allotment,
        work: impl Future<Output = T>,
    ) -> Result<T, Error> {
        let Some(name) = organization.filter(|_| *limits != Limits::default()) else {
            return Ok(work.await);
        };
        let checked = async {
            self.check_limits(name, limits, wanted).await?;
            Ok(work.await)
        };
        self.turns.change(&format!("organization {name}"), checked).await
    }

    /// Whether an organization has room for `wanted` at this moment.
    pub async fn check_limits(
        &self,
        name: &str,
        limits: &Limits,
        wanted: &Allotment,
    ) -> Result<(), Error> {
        if *limits == Limits::default() {
            return Ok(());
        }
        let mut all = self.allotments(name, None).await?;
        if limits.gpus.is_some() {
            all.extend(self.held_by(name).await?);
            all.extend(self.pools_of(name).await?);
        }
        Ok(limits.check(name, &all, wanted).map_err(OrganizationError::LimitReached)?)
    }

    /// What one of our organizations has at this moment, at our sites too. `reader` is a caller who
    /// only wants to see that. If it is a hub, the organization is that hub's.
    pub async fn allotments(
        &self,
        name: &str,
        reader: Option<&Caller>,
    ) -> Result<Vec<Allotment>, Error> {
        let hub = reader.and_then(Caller::hub);
        let records = self.store.list_organization(name).await?;
        let soon = later(Timestamp::now(), LONGEST_CHANGE);
        let own =
            records.iter().filter(|record| record.peer.as_deref() == hub).map(|record| Allotment {
                key: record
                    .idempotency
                    .as_ref()
                    .filter(|_| record.holds_key_at(soon))
                    .map(|it| it.key.clone()),
                ..Allotment::of(record)
            });
        let mut all = Vec::from_iter(own);
        if let (Some(sites), None) = (&self.sites, hub) {
            let unknown = |cause| OrganizationError::Unreadable { name: name.to_owned(), cause };
            all.extend(sites.allotments(name, reader).await.map_err(unknown)?);
        }
        Ok(all)
    }

    /// What one of our organizations holds at this moment, at our sites too.
    pub async fn held_by(&self, name: &str) -> Result<Vec<Allotment>, Error> {
        let Some(holds) = &self.holds else { return Ok(Vec::new()) };
        Ok(holds.get().await?.allotments(name, Timestamp::now()))
    }

    /// What its HTCondor pools take at this moment.
    pub async fn pools_of(&self, name: &str) -> Result<Vec<Allotment>, Error> {
        let Some(pools) = &self.pools else { return Ok(Vec::new()) };
        let own = pools.allotments().await?.into_iter().filter(|(owner, _)| owner == name);
        Ok(own.map(|(_, allotment)| allotment).collect())
    }

    /// Whether `caller` may give an identity to this organization, or take it from any.
    pub fn check_assignment(
        &self,
        caller: &Caller,
        organization: Option<&str>,
    ) -> Result<(), Error> {
        if !caller.may_assign() {
            return Err(Error::AdminOnly("move an identity to another organization"));
        }
        Ok(organization
            .into_iter()
            .try_for_each(|name| self.directory().check_choice(caller, name))?)
    }
}
