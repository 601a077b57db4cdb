//! Reading every identity's servers at the set interval, for its usage and for its GPU quota.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use futures::future::join;

use super::job::Job;
use super::{Error, Identities};
use crate::domain::identity::{Identity, Part, Phase};
use crate::ports::{ProjectAccess, StoreError};
use crate::support::periodic::Schedule;
use crate::support::unasked;
use crate::usage::{self, Occasion};
use crate::wire::ProvisioningStatus;

const CONCURRENCY: usize = 32;
const READINGS_PER_REGION: usize = 4;
const PRUNING_INTERVAL: Duration = Duration::from_hours(1);

impl Identities {
    pub async fn meter_periodically(&self) -> Infallible {
        let interval = self.meter.timing.interval;
        let due = || async {
            let overview = self.store.overview().await.ok()?;
            let is_starting = |id: &str| {
                self.catalog
                    .get(id)
                    .is_some_and(|it| it.status().0 == ProvisioningStatus::Provisioning)
            };
            let starting = BTreeSet::from_iter(overview.regions().filter(|id| is_starting(id)));
            let due = overview
                .readable()
                .iter()
                .filter(|it| has_servers(it) && !starting.contains(&it.region));
            Some(due.map(|it| (it.region.clone(), (it.created, it.id.clone()))).collect())
        };
        let poll = |(created, id): (_, String)| async move {
            let Ok(overview) = self.store.overview().await else { return false };
            let all = overview.readable();
            let Ok(place) = all.binary_search_by(|it| it.order().cmp(&(created, &id))) else {
                return true;
            };
            unasked::scope(self.poll(&all[place])).await
        };
        let schedule = Schedule::every(interval, "usage").first_after(interval / 10);
        let polls = schedule.concurrency(CONCURRENCY).per_group(READINGS_PER_REGION).run(
            &self.metrics,
            due,
            poll,
        );

        let prune = || async {
            let outcome =
                async { self.meter.prune(self.store.overview().await?.whole(|_| true)?).await }
                    .await;
            outcome.inspect_err(|error| tracing::warn!(%error, "old usage was not removed")).is_ok()
        };
        let schedule = Schedule::every(PRUNING_INTERVAL.min(interval * 12), "usage_pruning");
        join(polls, schedule.first_after(interval).repeat(&self.metrics, prune)).await.0
    }

    /// Returns whether it succeeded.
    async fn poll(&self, record: &Identity) -> bool {
        let error = match self.read_servers(record).await {
            Ok(()) => return true,
            // A change has read them meanwhile.
            Err(Error::Store(StoreError::Conflict) | Error::UnknownIdentity) => return true,
            Err(error) => error,
        };
        // A deletion takes the project away first, and has then made the last reading itself.
        let is_leaving = |latest: Option<Identity>| {
            latest.is_none_or(|it| it.phase == Phase::Deprovisioning && it.failure.is_none())
        };
        if !self.store.get(&record.id).await.is_ok_and(is_leaving)
            && let Err(cause) = self.meter.note_failure(record, error.to_string()).await
        {
            tracing::warn!(identity = record.id, %error, %cause, "usage was not read");
        }
        false
    }

    async fn read_servers(&self, record: &Identity) -> Result<(), Error> {
        if record.missing.contains(&Part::Project) {
            return Err(Error::Gone(Part::Project));
        }
        let job = self.job(record.clone()).await?;
        let cloud = job.tenancy.server_records(record.project_id.as_deref().unwrap_or_default());
        let in_use = self.meter.read(record, &*cloud, Occasion::Poll).await?;
        if in_use == record.gpus.in_use {
            return Ok(());
        }
        // A change of its quota makes a reading of its own, which may be newer than this one.
        let note = |latest: &mut Identity| {
            if latest.gpus.quota == record.gpus.quota {
                latest.gpus.in_use = in_use;
            }
            Ok(())
        };
        // A deletion can be blocked for long, and its servers count until they are gone.
        self.edit_any_record(&record.id, note).await.map(drop)
    }
}

fn has_servers(record: &Identity) -> bool {
    record.project_id.is_some() && record.phase != Phase::Provisioning
}

impl Job {
    /// The last reading, while the project still exists. A refusal is no reason to strand it.
    pub async fn read_last_usage(&self, access: &dyn ProjectAccess) -> Result<(), Error> {
        let Some(cloud) = access.server_records() else { return Ok(()) };
        match self.meter.read(&self.record, &*cloud, Occasion::Change).await {
            Err(usage::Error::Cloud(cause)) if cause.is_refusal() => {
                Ok(self.meter.note_failure(&self.record, cause.to_string()).await?)
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }
}
