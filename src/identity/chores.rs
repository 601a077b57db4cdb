//! The work that nobody asks for: rollbacks, expiries and interrupted deletions.
//!
//! It is driven by records alone, so an empty or lost store causes no deletion.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::time::Instant;

use super::{Actor, Change, Error, Identities};
use crate::domain::identity::{Chore, Identity};

const LONGEST_RETRY: Duration = Duration::from_mins(2);

/// Where the chore of one identity stands.
enum Turn {
    Running { delay: Duration },
    Failed { retry_at: Instant, delay: Duration },
}

impl Identities {
    /// Does chores as they fall due. Each runs by itself, so a slow cloud holds up no other.
    pub async fn do_chores(self: &Arc<Self>) -> Infallible {
        let period = (self.limits.abandon_after / 4)
            .clamp(Duration::from_millis(100), Duration::from_secs(2));
        let mut ticks = tokio::time::interval(period);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut turns: HashMap<String, Turn> = HashMap::new();
        let mut running = FuturesUnordered::new();
        let mut removed_regions = BTreeSet::new();
        loop {
            tokio::select! {
                _ = ticks.tick() => {
                    self.creations.retain_recent();
                    let Some(due) = self.due(&mut removed_regions).await else { continue };
                    turns.retain(|id, turn| matches!(turn, Turn::Running { .. }) || due.contains(id));
                    for id in due {
                        let delay = match turns.get(&id) {
                            None => period,
                            Some(Turn::Failed { retry_at, delay }) if *retry_at <= Instant::now() => {
                                LONGEST_RETRY.min(*delay * 2)
                            }
                            Some(_) => continue,
                        };
                        turns.insert(id.clone(), Turn::Running { delay });
                        running.push(async move { (self.do_chore(id.clone()).await, id) });
                    }
                }
                Some((outcome, id)) = running.next() => {
                    if let (Some(Turn::Running { delay }), Err(_)) = (turns.remove(&id), outcome) {
                        turns.insert(id, Turn::Failed { retry_at: Instant::now() + delay, delay });
                    }
                }
            }
        }
    }

    /// The identities that have a chore and a cloud to do it in.
    async fn due(&self, removed_regions: &mut BTreeSet<String>) -> Option<BTreeSet<String>> {
        let listed = self.store.list(None).await;
        let records = listed.inspect_err(|error| tracing::warn!(%error, "chores delayed")).ok()?;
        let (mut due, mut removed) = (BTreeSet::new(), BTreeSet::new());
        for record in records {
            match self.catalog.get(&record.region) {
                Some(region) if region.cloud().is_ok() && self.chore(&record).is_some() => {
                    due.insert(record.id);
                }
                None if self.catalog.is_loaded() => {
                    removed.insert(record.region);
                }
                _ => {}
            }
        }
        for region in removed.difference(removed_regions) {
            tracing::warn!(region, "a removed Region still has identities; their records are kept");
        }
        *removed_regions = removed;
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
        let Some(record) = self.store.get(id).await? else { return Ok(()) };
        let Some(chore) = self.chore(&record) else { return Ok(()) };
        let change = Change::new(chore.into(), &record.region, Some(id));
        let work = async {
            let mut job = self.job(record)?;
            match chore {
                Chore::RollBack => job.roll_back().await,
                Chore::Expire => job.delete(true).await,
                Chore::FinishDeletion => job.delete(false).await,
                Chore::DropUndelivered => job.drop_unrecorded_credentials().await,
            }
        };
        self.audit(&Actor::daemon(), change, work.await)
    }
}
