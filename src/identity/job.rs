//! One turn of work on one identity, with nobody else working on it.

use std::sync::Arc;

use super::turns::Turns;
use super::{Error, Identities};
use crate::catalog::Region;
use crate::domain::identity::{Identity, Mark, Part};
use crate::ports::{CloudError, Found, KeystoneObjects, Store, Tenancy, TenancySettings};
use crate::usage::Meter;

/// A record, with the cloud that it belongs to.
pub struct Job {
    pub record: Identity,
    pub mark: Mark,
    pub region: Arc<Region>,
    pub meter: Arc<Meter>,
    pub tenancy: Arc<dyn Tenancy>,
    pub settings: Arc<TenancySettings>,
    pub store: Arc<dyn Store>,
    pub turns: Arc<Turns>,
}

impl Identities {
    /// The job of an identity, as its record is now.
    pub(super) async fn fresh_job(&self, id: &str) -> Result<Job, Error> {
        self.job(self.store.get(id).await?.ok_or(Error::UnknownIdentity)?).await
    }

    /// Pairs a record with its cloud, provided that the Region still manages that cloud.
    pub(super) async fn job(&self, record: Identity) -> Result<Job, Error> {
        let region = self.region_of(&record)?;
        let cloud = region.cloud()?;
        let mark = Mark {
            installation: self.store.installation().to_owned(),
            region: record.region.clone(),
            identity: record.id.clone(),
        };
        if !cloud.tenancy.holds(&mark, &record).await? {
            let managing = cloud.tenancy.realm().await?;
            return Err(Error::RegionMoved { made_in: record.realm, managing });
        }
        Ok(Job {
            mark,
            record,
            tenancy: cloud.tenancy.clone(),
            settings: cloud.settings.clone(),
            turns: self.turns.clone(),
            store: self.store.clone(),
            meter: self.meter.clone(),
            region,
        })
    }

    pub(super) fn region_of(&self, record: &Identity) -> Result<Arc<Region>, Error> {
        self.catalog.own(&record.region).ok_or_else(|| Error::RegionRemoved(record.region.clone()))
    }
}

impl Job {
    pub async fn locate(&self) -> Result<KeystoneObjects, CloudError> {
        let (project, user) = tokio::join!(self.find(Part::Project), self.find(Part::User));
        Ok(KeystoneObjects { project: project?, user: user? })
    }

    pub async fn find(&self, part: Part) -> Result<Option<Found>, CloudError> {
        let recorded = match part {
            Part::Project => &self.record.project_id,
            Part::User => &self.record.user_id,
        };
        match self.tenancy.find(part, &self.mark, recorded.as_deref()).await {
            // It has not got our mark yet.
            Err(CloudError::Refused(_)) if self.record.adopting && part == Part::Project => {
                Ok(None)
            }
            found => found,
        }
    }

    /// Notes in the record what is gone or disabled, without storing it.
    pub fn observe(&mut self, part: Part, found: Option<&Found>) {
        // Someone has ended the suspension: a cloud admin, or we did after this record's backup.
        let was_disabled = self.record.disabled.contains(&part) && self.record.revocation.is_none();
        if part == Part::User && was_disabled && found.is_some_and(|found| found.enabled) {
            self.record.suspension = None;
        }
        let note = |parts: &mut Vec<Part>, holds: bool| {
            parts.retain(|other| *other != part);
            parts.extend(holds.then_some(part));
            parts.sort();
        };
        note(&mut self.record.missing, found.is_none());
        note(&mut self.record.disabled, found.is_some_and(|found| !found.enabled));
    }

    /// Looks up both parts, and stores what has changed about them.
    pub async fn inspect(&mut self) -> Result<KeystoneObjects, Error> {
        let (before, objects) = (self.record.clone(), self.locate().await?);
        self.observe(Part::Project, objects.project.as_ref());
        self.observe(Part::User, objects.user.as_ref());
        self.save_if_changed(&before).await.map(|()| objects)
    }

    pub async fn save_if_changed(&mut self, before: &Identity) -> Result<(), Error> {
        if self.record == *before { Ok(()) } else { self.save().await }
    }

    pub async fn note_failure(&mut self, error: &Error) {
        note_failure(&*self.store, &mut self.record, error).await;
    }

    /// Stores the record as it stands. An orphan's has no version, as it was never stored.
    pub async fn save(&mut self) -> Result<(), Error> {
        if self.record.version.is_empty() {
            self.record = self.store.insert(self.record.clone()).await?;
        } else {
            self.store.update(&mut self.record).await?;
        }
        Ok(())
    }
}

/// Puts an error into a stored identity's status. The error matters more than a failure to do so.
pub async fn note_failure(store: &dyn Store, record: &mut Identity, error: &Error) {
    let failure = Some(error.to_string());
    // After a store error, the copy in hand may be ahead of the stored one.
    if record.failure != failure && !matches!(error, Error::Store(_)) {
        record.failure = failure;
        if let Err(error) = store.update(record).await {
            tracing::warn!(identity = record.id, %error, "failure not recorded");
        }
    }
}
