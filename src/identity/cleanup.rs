//! The work that nobody asks for: rollbacks, expiries, and changes that were interrupted.
//!
//! It is driven by records alone, so an empty or lost store causes no deletion. A record that cannot
//! be read holds up only its own cleanup.
//!
//! It runs as three tasks, so that what is urgent never queues behind what is not. One ends the access
//! of expired identities, and one makes other changes of access. Both need only Keystone. The third
//! does all the rest, and may wait for any service.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join3;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::agenda::Agenda;
use super::job::note_failure;
use super::roll_back::Ending;
use super::{AccessChange, Actor, Change, Error, Identities};
use crate::domain::deletion::Consent;
use crate::domain::identity::{Cleanup, Identity, Phase};
use crate::domain::suspension::Selection;
use crate::support::periodic::Schedule;
use crate::support::unasked;
use crate::wire::ProvisioningStatus;

const SHORTEST_PERIOD: Duration = Duration::from_millis(100);
const LONGEST_PERIOD: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_mins(2);
const CONCURRENCY: usize = 128;
/// A deletion spends most of its time waiting.
const CLEANUPS_PER_REGION: usize = 32;
/// Each takes up to two of the calls that are kept for requests, so there are few.
const EXPIRIES_PER_REGION: usize = 2;
const ACCESS_CHANGES_PER_REGION: usize = 8;

/// What the tasks share.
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

        // A record says that its deletion is forced before the user is disabled. So only a success
        // in this process shows that the access has ended.
        let ended = &Mutex::new(BTreeSet::new());
        let expiry_of = |record: &Identity, now| {
            let is_due = record.has_expired(now) && !self.forced.is_in_use(&record.id);
            is_due.then_some(record.created)
        };
        let unended = || async {
            let mut due = self.due(&seen, expiry_of).await?;
            let (mut ended, mut still_there) = (ended.lock(), BTreeSet::new());
            due.retain(|(_, key)| ended.take(key).map(|key| still_there.insert(key)).is_none());
            *ended = still_there;
            Some(due)
        };
        let expire = |key: (String, Timestamp)| async move {
            let outcome = self.end_expired_access(key.0.clone()).await;
            ended.lock().extend((outcome.as_ref().ok() == Some(&true)).then_some(key));
            outcome.is_ok()
        };
        let expiries = schedule("expiry", EXPIRIES_PER_REGION).run(&self.metrics, unended, expire);

        let change = |(id, _): (String, _)| async move {
            let this = self.clone();
            self.detach(async move { this.take_access_step(&id).await }).await.is_ok()
        };
        let steps = || self.due(&seen, Identity::access_step);
        let access =
            schedule("access", ACCESS_CHANGES_PER_REGION).run(&self.metrics, steps, change);
        join3(cleanups, expiries, access).await.0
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

    /// Returns `false` if the `ttl` turns out to have been extended. The deletion that follows
    /// writes the audit line of a success.
    async fn end_expired_access(self: &Arc<Self>, id: String) -> Result<bool, Error> {
        let this = self.clone();
        self.detach(async move {
            let expired = async || {
                Ok::<_, Error>(
                    this.store
                        .get(&id)
                        .await?
                        .filter(|record| record.has_expired(Timestamp::now())),
                )
            };
            let Some(record) = expired().await? else { return Ok(false) };
            let Err(error) = this.force(&record, Consent::default()).await else {
                return Ok(expired().await?.is_some());
            };
            if let Ok(Some(mut latest)) = expired().await {
                note_failure(&*this.store, &mut latest, &error).await;
            }
            let change = Change::new(Cleanup::Expire.into(), &record.region, Some(&id));
            this.audit(&Actor::daemon(), change, Err(error))
        })
        .await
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
