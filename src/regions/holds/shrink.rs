//! Shrinking holds as their servers appear, and removing those that have ended.

use std::convert::Infallible;
use std::time::Duration;

use jiff::Timestamp;

use super::describe;
use crate::domain::hold::{Hold, Part};
use crate::domain::identity::Phase;
use crate::identity::{Actor, Change, Verdict};
use crate::regions::{Error, Regions};
use crate::support::periodic::Schedule;
use crate::support::unasked;

const INTERVAL: Duration = Duration::from_secs(15);
const CONCURRENCY: usize = 16;
const READINGS_PER_REGION: usize = 4;

impl Regions {
    pub async fn shrink_holds_periodically(&self) -> Infallible {
        let due = || async {
            let (book, now) = (self.holds.store.peek().ok()?, Timestamp::now());
            let due =
                book.holds.iter().filter(|it| it.expires <= now || awaited(it).next().is_some());
            let region = |hold: &Hold| hold.parts.first().map(|part| part.region.clone());
            Some(due.map(|hold| (region(hold), hold.id.clone())).collect())
        };
        let shrink = |id: String| async move {
            let outcome = unasked::scope(self.shrink(&id)).await;
            outcome
                .inspect_err(|error| tracing::warn!(hold = id, %error, "a hold was not updated"))
                .is_ok()
        };
        let schedule =
            Schedule::every(INTERVAL.min(self.identities.meter.timing.interval), "holds");
        let schedule = schedule.concurrency(CONCURRENCY).per_group(READINGS_PER_REGION);
        schedule.run(&self.metrics, due, shrink).await
    }

    async fn shrink(&self, id: &str) -> Result<(), Error> {
        let book = self.holds.store.peek()?;
        let Some(hold) = book.holds.iter().find(|hold| hold.id == id) else { return Ok(()) };
        if hold.expires <= Timestamp::now() {
            return self.holds.remove(id).await;
        }
        for part in awaited(hold) {
            let Some(count) = self.arrivals(hold, part).await? else { return self.end(hold).await };
            if count > part.servers - part.remaining() {
                let now = Timestamp::now();
                let note = |holds: &mut Vec<Hold>| {
                    let parts =
                        holds.iter_mut().filter(|it| it.id == id).flat_map(|it| &mut it.parts);
                    parts
                        .filter(|it| it.region == part.region)
                        .for_each(|it| it.note_arrivals(count, now));
                };
                self.holds.amend(note).await?;
            }
        }
        Ok(())
    }

    /// How many of a part's servers have appeared. `None` if its identity or its site's hold is gone.
    async fn arrivals(&self, hold: &Hold, part: &Part) -> Result<Option<u32>, Error> {
        if let Some(id) = &part.at_site {
            // Without its Peer, nothing can be told until it expires.
            let Some(site) = self.site_of(&part.region) else { return Ok(Some(0)) };
            return Ok(site.remaining(id).await?.map(|left| part.servers.saturating_sub(left)));
        }
        let record = self.identities.find(hold.identity.as_deref().unwrap_or_default()).await?;
        Ok(match record.filter(|it| it.phase != Phase::Deprovisioning) {
            Some(record) if record.phase == Phase::Provisioned && record.region == part.region => {
                Some(part.count_among(&self.identities.servers(record, part.since).await?))
            }
            // A claim may yet be applied.
            None if hold.claim.is_none() => None,
            _ => Some(0),
        })
    }

    /// A hold is all or nothing, so one that has lost a part gives back the others.
    async fn end(&self, hold: &Hold) -> Result<(), Error> {
        let (actor, mut change) = (Actor::daemon(), Change::new("release_hold", "", None));
        self.release_at_sites(&actor, &hold.parts).await?;
        self.holds.remove(&hold.id).await?;
        describe(hold, &mut change);
        change.record(&self.metrics, &actor, Verdict::Success, None::<&Error>);
        Ok(())
    }
}

/// The parts that can change before the hold expires.
fn awaited(hold: &Hold) -> impl Iterator<Item = &Part> {
    let may_change = |part: &&Part| hold.identity.is_some() || part.at_site.is_some();
    hold.parts.iter().filter(|part| part.remaining() > 0).filter(may_change)
}
