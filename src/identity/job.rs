//! One turn of work on one identity, with nobody else working on it.

use std::sync::Arc;

use super::locks::LONGEST_WAIT;
use super::{Actor, Error, Identities};
use crate::domain::identity::{Identity, Mark, Part};
use crate::domain::region::IdentityPolicy;
use crate::ports::{CloudError, Footprint, Found, Store, Tenancy};

/// A record, with the cloud that it belongs to.
pub struct Job {
    pub record: Identity,
    pub mark: Mark,
    pub tenancy: Arc<dyn Tenancy>,
    pub policy: IdentityPolicy,
    pub store: Arc<dyn Store>,
}

impl Identities {
    /// Runs `work` while no other change to the identity runs. It must read the record afresh.
    pub(super) async fn exclusively<T>(
        &self,
        id: &str,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let _turn = self.locks.acquire(id).await?;
        let shared = tokio::time::timeout(LONGEST_WAIT, self.store.lock(id)).await;
        let Some(lock) = shared.map_err(|_| Error::Busy)?? else { return work.await };
        // Work cut short here is like work cut short by a crash: the record says how to go on.
        let outcome = tokio::select! {
            biased;
            () = lock.lost() => return Err(Error::Busy),
            outcome = work => outcome,
        };
        lock.release().await;
        outcome
    }

    /// The job of an identity that `actor` manages.
    pub(super) async fn job_for(
        &self,
        actor: &Actor,
        region: &str,
        id: &str,
    ) -> Result<Job, Error> {
        self.job(self.get(&actor.caller, region, id).await?).await
    }

    /// Pairs a record with its cloud, provided that the Region still manages that cloud.
    pub(super) async fn job(&self, record: Identity) -> Result<Job, Error> {
        let removed = || Error::RegionRemoved(record.region.clone());
        let region = self.catalog.own(&record.region).ok_or_else(removed)?;
        let (cloud, settings) = region.cloud()?;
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
            policy: settings.identities.clone(),
            store: self.store.clone(),
        })
    }
}

impl Job {
    pub async fn locate(&self) -> Result<Footprint, CloudError> {
        let (project, user) = tokio::join!(self.find(Part::Project), self.find(Part::User));
        Ok(Footprint { project: project?, user: user? })
    }

    pub async fn find(&self, part: Part) -> Result<Option<Found>, CloudError> {
        let recorded = match part {
            Part::Project => &self.record.project_id,
            Part::User => &self.record.user_id,
        };
        self.tenancy.find(part, &self.mark, recorded.as_deref()).await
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
