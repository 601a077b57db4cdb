//! The work that nobody asks for: rollbacks, expiries, and changes that were interrupted.
//!
//! It is driven by records alone, so an empty or lost store causes no deletion. A record that
//! cannot be read holds up only its own cleanups.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::roll_back::Ending;
use super::{AccessChange, Actor, Change, Error, Identities};
use crate::domain::deletion::Consent;
use crate::domain::identity::{Cleanup, Identity, Phase};
use crate::domain::suspension::{AccessStep, Selection};
use crate::support::periodic::Schedule;
use crate::wire::ProvisioningStatus;

/// An identity's ID and its work. When more is due or allowed, a failure is retried at once.
type Due = (String, Work);

/// The two kinds run apart, so that no change of access waits behind a deletion.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    Life(Cleanup, Consent),
    Access(AccessStep),
}

const SHORTEST_PERIOD: Duration = Duration::from_millis(100);
const LONGEST_PERIOD: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_mins(2);
/// Most of them only wait for a cloud, which has bounds of its own.
const CONCURRENT_CLEANUPS: usize = 512;

impl Identities {
    /// Does cleanups as they fall due.
    pub async fn clean_up_when_due(self: &Arc<Self>) -> Infallible {
        let period = (self.limits.abandon_after / 4).clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
        let removed_regions = Mutex::default();
        let cleanup = |(id, work): Due| async move {
            let this = self.clone();
            let outcome = match work {
                Work::Life(..) => self.clean_up(id).await,
                Work::Access(_) => {
                    self.detach(async move { this.take_access_step(&id).await }).await
                }
            };
            outcome.is_ok()
        };
        let schedule = Schedule::every(period, "cleanup")
            .backing_off_to(LONGEST_RETRY)
            .concurrency(CONCURRENT_CLEANUPS);
        schedule.run(&self.metrics, || self.due(&removed_regions), cleanup).await
    }

    /// The identities that have a cleanup. While a region is starting, its cleanups wait.
    async fn due(&self, removed_regions: &Mutex<BTreeSet<String>>) -> Option<BTreeSet<Due>> {
        let overview = self.store.overview().await.ok().filter(|_| self.catalog.is_loaded())?;
        let (mut due, mut removed) = (BTreeSet::new(), BTreeSet::new());
        for record in overview.readable() {
            let region = self.catalog.get(&record.region);
            let can_tell = match region.as_ref().map(|it| (it.cloud().is_ok(), it.status().0)) {
                Some((true, _)) => true,
                Some((false, ProvisioningStatus::Provisioning)) => false,
                // With no cloud nothing can be done, but a deletion should say what it waits for.
                _ => record.phase == Phase::Deprovisioning,
            };
            let now = Timestamp::now();
            let life = self.cleanup(record).filter(|_| !self.forced.is_in_use(&record.id));
            let life = life.map(|cleanup| Work::Life(cleanup, record.consent(now)));
            let work = life.into_iter().chain(record.access_step(now).map(Work::Access));
            due.extend(work.filter(|_| can_tell).map(|work| (record.id.clone(), work)));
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

    fn cleanup(&self, record: &Identity) -> Option<Cleanup> {
        record.cleanup(Timestamp::now(), self.limits.abandon_after)
    }

    async fn clean_up(self: &Arc<Self>, id: String) -> Result<(), Error> {
        let this = self.clone();
        self.detach(async move {
            let Some(record) = this.store.get(&id).await? else { return Ok(()) };
            let Some(cleanup) = this.cleanup(&record) else { return Ok(()) };
            let mut change = Change::new(cleanup.into(), &record.region, Some(&id));
            let outcome = match cleanup {
                Cleanup::Expire | Cleanup::FinishDeletion => {
                    this.run_deletion(record, None, &mut change.report).await
                }
                Cleanup::RollBack | Cleanup::Recover | Cleanup::RestoreQuotas => {
                    this.turns.change(&id, this.end_attempt(&id, cleanup, &mut change)).await
                }
            };
            match outcome {
                Ok(false) => Ok(()),
                outcome => this.audit(&Actor::daemon(), change, outcome.map(drop)),
            }
        })
        .await
    }

    /// Ends a creation or a change that nobody retried. Returns `false` if a request did the
    /// work while this waited its turn.
    async fn end_attempt(
        &self,
        id: &str,
        cleanup: Cleanup,
        change: &mut Change,
    ) -> Result<bool, Error> {
        let record =
            self.store.get(id).await?.filter(|record| self.cleanup(record) == Some(cleanup));
        let Some(record) = record else { return Ok(false) };
        if cleanup == Cleanup::Recover {
            let nothing = AccessChange::Revoke(Selection::default());
            return self.apply_to_access(id, &nothing).await.map(|_| true);
        }
        let mut job = self.job(record).await?;
        if cleanup == Cleanup::RestoreQuotas {
            return self.restore_quotas(&job).await.map(|()| true);
        }
        match job.roll_back(&mut change.report).await {
            Ok(Ending::Undone) => {}
            Ok(Ending::Finished) => change.action = Cleanup::Recover.into(),
            Err(error) => {
                job.note_failure(&error).await;
                return Err(error);
            }
        }
        Ok(true)
    }
}
