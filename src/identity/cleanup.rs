//! The work that nobody asks for: rollbacks, expiries, and changes that were interrupted.
//!
//! It is driven by records alone, so an empty or lost store causes no deletion. A record that cannot
//! be read holds up only its own cleanup.
//!
//! It runs as two tasks. One ends and changes access, and needs only Keystone. The other does all the
//! rest. So an identity loses its access on time, however many deletions are waiting for Nova.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::agenda::Agenda;
use super::job::note_failure;
use super::roll_back::Ending;
use super::{AccessChange, Actor, Change, Error, Identities};
use crate::domain::deletion::Consent;
use crate::domain::identity::{Cleanup, Identity, Phase};
use crate::domain::suspension::{AccessStep, Selection};
use crate::support::periodic::Schedule;
use crate::support::unasked;
use crate::wire::ProvisioningStatus;

const SHORTEST_PERIOD: Duration = Duration::from_millis(100);
const LONGEST_PERIOD: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_mins(2);
const CONCURRENCY: usize = 128;
/// A deletion spends most of its time waiting.
const CLEANUPS_PER_REGION: usize = 32;
const ACCESS_CHANGES_PER_REGION: usize = 2;

/// Work on an identity's access.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum AccessWork {
    Expire,
    Step(AccessStep),
}

/// What the two tasks share.
#[derive(Default)]
struct Seen {
    agenda: Option<Agenda>,
    removed_regions: BTreeSet<String>,
}

impl Identities {
    /// Does that work as it falls due.
    pub async fn clean_up_when_due(self: &Arc<Self>) -> Infallible {
        let period = (self.limits.abandon_after / 4).clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
        let schedule = |name, per_region| {
            Schedule::every(period, name)
                .backing_off_to(LONGEST_RETRY)
                .concurrency(CONCURRENCY)
                .per_group(per_region)
        };
        let seen = Mutex::default();

        // The work is part of each key. So when more is due or allowed, a failure is retried at once.
        let cleanup_of = |record: &Identity, now| {
            let cleanup = self.cleanup(record).filter(|cleanup| *cleanup != Cleanup::Expire)?;
            (!self.forced.is_in_use(&record.id)).then(|| (cleanup, record.consent(now)))
        };
        let clean_up = |(id, _)| unasked::scope(async { self.clean_up(id).await.is_ok() });
        let cleanups = schedule("cleanup", CLEANUPS_PER_REGION).run(
            &self.metrics,
            || self.due(&seen, cleanup_of),
            clean_up,
        );

        let access_of = |record: &Identity, now| match self.cleanup(record) {
            Some(Cleanup::Expire) => Some(AccessWork::Expire),
            _ => record.access_step(now).map(AccessWork::Step),
        };
        let change = |(id, work)| async move { self.work_on_access(id, work).await.is_ok() };
        let access = schedule("access", ACCESS_CHANGES_PER_REGION).run(
            &self.metrics,
            || self.due(&seen, access_of),
            change,
        );
        join(cleanups, access).await.0
    }

    /// The identities that have work, by region. While a region is starting, its work waits.
    async fn due<Work: Ord>(
        &self,
        seen: &Mutex<Seen>,
        work_of: impl Fn(&Identity, Timestamp) -> Option<Work>,
    ) -> Option<BTreeSet<(String, (String, Work))>> {
        let overview = self.store.overview().await.ok().filter(|_| self.catalog.is_loaded())?;
        let (mut seen, now) = (seen.lock(), Timestamp::now());
        let removed: BTreeSet<_> =
            overview.regions().filter(|id| self.catalog.get(id).is_none()).cloned().collect();
        for region in removed.difference(&seen.removed_regions) {
            tracing::warn!(region, "a removed Region still has identities; their records are kept");
        }
        seen.removed_regions = removed;

        seen.agenda.take_if(|agenda| !agenda.is_current(&overview, now));
        let agenda = seen
            .agenda
            .get_or_insert_with(|| Agenda::new(overview, now, self.limits.abandon_after));
        let due = agenda.records.iter().filter(|record| self.can_work_on(record));
        Some(
            due.filter_map(|record| {
                Some((record.region.clone(), (record.id.clone(), work_of(record, now)?)))
            })
            .collect(),
        )
    }

    fn can_work_on(&self, record: &Identity) -> bool {
        match self.catalog.get(&record.region) {
            Some(region) if region.cloud().is_ok() => true,
            Some(region) if region.status().0 == ProvisioningStatus::Provisioning => false,
            // With no cloud nothing can be done, but a deletion should say what it waits for.
            _ => record.phase == Phase::Deprovisioning,
        }
    }

    fn cleanup(&self, record: &Identity) -> Option<Cleanup> {
        record.cleanup(Timestamp::now(), self.limits.abandon_after)
    }

    async fn work_on_access(self: &Arc<Self>, id: String, work: AccessWork) -> Result<(), Error> {
        let this = self.clone();
        self.detach(async move {
            match work {
                AccessWork::Expire => this.end_expired_access(&id).await,
                AccessWork::Step(_) => this.take_access_step(&id).await,
            }
        })
        .await
    }

    /// The deletion that follows writes the audit line of a success.
    async fn end_expired_access(&self, id: &str) -> Result<(), Error> {
        let record = self.store.get(id).await?;
        let Some(record) = record.filter(|record| self.cleanup(record) == Some(Cleanup::Expire))
        else {
            return Ok(());
        };
        let Err(error) = self.force(&record, Consent::default()).await else { return Ok(()) };
        if let Ok(Some(mut latest)) = self.store.get(id).await {
            note_failure(&*self.store, &mut latest, &error).await;
        }
        let change = Change::new(Cleanup::Expire.into(), &record.region, Some(id));
        self.audit(&Actor::daemon(), change, Err(error))
    }

    async fn clean_up(self: &Arc<Self>, id: String) -> Result<(), Error> {
        let this = self.clone();
        self.detach(async move {
            let Some(record) = this.store.get(&id).await? else { return Ok(()) };
            let Some(cleanup) = this.cleanup(&record) else { return Ok(()) };
            let action =
                if record.has_expired(Timestamp::now()) { Cleanup::Expire } else { cleanup };
            let mut change = Change::new(action.into(), &record.region, Some(&id));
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
