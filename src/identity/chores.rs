//! The work that nobody asks for: rollbacks, expiries and interrupted deletions.
//!
//! It is driven by records alone, so an empty or lost store causes no deletion.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::job::note_failure;
use super::{Actor, Change, Error, Identities, schedule};
use crate::api::ProvisioningStatus;
use crate::domain::identity::{Chore, Identity, Phase};

const SHORTEST_PERIOD: Duration = Duration::from_millis(100);
const LONGEST_PERIOD: Duration = Duration::from_secs(2);

impl Identities {
    /// Does chores as they fall due.
    pub async fn do_chores(self: &Arc<Self>) -> Infallible {
        let period = (self.limits.abandon_after / 4).clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
        let removed_regions = Mutex::default();
        let chore = |id| async { self.do_chore(id).await.is_ok() };
        schedule::run(period, || self.due(&removed_regions), chore).await
    }

    /// The identities that have a chore. While a region is starting, its chores wait.
    async fn due(&self, removed_regions: &Mutex<BTreeSet<String>>) -> Option<BTreeSet<String>> {
        let records = self.store.overview().await.ok().filter(|_| self.catalog.is_loaded())?;
        let (mut due, mut removed) = (BTreeSet::new(), BTreeSet::new());
        for record in records.iter() {
            let region = self.catalog.get(&record.region);
            let can_tell = match region.as_ref().map(|it| (it.cloud().is_ok(), it.status().0)) {
                Some((true, _)) => true,
                Some((false, ProvisioningStatus::Provisioning)) => false,
                // With no cloud nothing can be done, but a deletion should say what it waits for.
                _ => record.phase == Phase::Deprovisioning,
            };
            if can_tell && self.chore(record).is_some() {
                due.insert(record.id.clone());
            }
            if region.is_none() {
                removed.insert(record.region.clone());
            }
        }
        let mut reported = removed_regions.lock();
        for region in removed.difference(&reported) {
            tracing::warn!(region, "a removed Region still has identities; their records are kept");
        }
        *reported = removed;
        Some(due)
    }

    fn chore(&self, record: &Identity) -> Option<Chore> {
        record.chore(Timestamp::now(), self.limits.abandon_after)
    }

    async fn do_chore(self: &Arc<Self>, id: String) -> Result<(), Error> {
        let this = self.clone();
        self.detach(async move { this.exclusively(&id, this.do_chore_if_due(&id)).await }).await
    }

    /// The record is read again, as a request may have done the work while this waited its turn.
    async fn do_chore_if_due(&self, id: &str) -> Result<(), Error> {
        let Some(mut record) = self.store.get(id).await? else { return Ok(()) };
        let Some(chore) = self.chore(&record) else { return Ok(()) };
        let change = Change::new(chore.into(), &record.region, Some(id));
        let work = async {
            let mut job = match self.job(record.clone()).await {
                Err(error) if chore == Chore::FinishDeletion => {
                    note_failure(&*self.store, &mut record, &error).await;
                    return Err(error);
                }
                job => job?,
            };
            match chore {
                Chore::RollBack => job.roll_back().await,
                Chore::Expire => job.delete(true).await,
                Chore::FinishDeletion => job.delete(false).await,
                Chore::DropUndelivered => job.revoke(Vec::new()).await,
            }
        };
        self.audit(&Actor::daemon(), change, work.await)
    }
}
