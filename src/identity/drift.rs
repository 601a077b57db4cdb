//! Finding where the records and the cloud disagree.
//!
//! A survey is not atomic, so it only raises suspicions, and each is confirmed by a direct lookup.
//! The drift check reports and never deletes: after a lost store, every live cluster looks like an orphan.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;

use jiff::Timestamp;

use super::job::Job;
use super::{Actor, Change, Error, Identities, Lane};
use crate::catalog::Region;
use crate::domain::deletion::Consent;
use crate::domain::identity::{Identity, Part};
use crate::domain::units::whole_seconds;
use crate::ports::{Cloud, KeystoneObjects, TaggedResource};
use crate::support::periodic::Schedule;
use crate::support::unasked;
use crate::wire::drift::{Drift, Orphan, OrphanDeletion, Unchecked};

const CONCURRENT_CHECKS: usize = 8;

/// What a domain holds.
#[derive(Default)]
struct Survey {
    /// Our identities, by ID.
    ours: BTreeMap<String, KeystoneObjects>,
    /// What the records of its orphans would have in common.
    template: Identity,
    other_installations: BTreeSet<String>,
    removed_regions: BTreeSet<String>,
}

/// The record that an identity would have if it were an orphan.
fn as_orphan(template: &Identity, id: String, objects: KeystoneObjects) -> Identity {
    Identity {
        name: id.clone(),
        id,
        project_id: objects.project.map(|it| it.id),
        user_id: objects.user.map(|it| it.id),
        ..template.clone()
    }
}

impl Identities {
    /// Checks every region for drift at the set interval.
    pub async fn check_drift_periodically(&self) -> Infallible {
        let interval = self.limits.drift_check_interval;
        let due = || async {
            Some(self.catalog.clouds().iter().map(|region| ((), region.meta.id.clone())).collect())
        };
        let check = |id: String| async move {
            let Some(region) = self.catalog.own(&id) else { return true };
            let drift = unasked::scope(self.drift(&region)).await;
            drift.inspect_err(|error| tracing::warn!(region = id, %error, "audit failed")).is_ok()
        };
        // The first comes soon, but leaves the first moments of a process to the listings.
        let schedule = Schedule::every(interval, "drift_check").first_after(interval / 30);
        schedule.concurrency(CONCURRENT_CHECKS).run(&self.metrics, due, check).await
    }

    /// Checks one region for drift now, and updates the status of its identities.
    pub async fn drift(&self, region: &Region) -> Result<Drift, Error> {
        let records = self.store.list(&region.meta.id).await?;
        let Survey { mut ours, template, other_installations, removed_regions } =
            self.survey(region).await?;

        let seen = records.iter().map(|it| ours.remove(&it.id).unwrap_or_default()).collect();
        let (damaged, unchecked) = self.find_damage(records, seen).await;
        let mut orphans = Vec::new();
        for (id, objects) in ours {
            let suspect = as_orphan(&template, id, objects);
            orphans.extend(self.confirm_orphan(suspect).await?.map(|(_, orphan)| orphan));
        }
        if let Some(Unchecked { id, message }) = unchecked.first() {
            tracing::warn!(
                identity = id,
                error = message,
                all = unchecked.len(),
                "identity not audited"
            );
        }
        if !orphans.is_empty() || !damaged.is_empty() {
            let (orphans, damaged) = (orphans.len(), damaged.len());
            tracing::warn!(region = region.meta.id, orphans, damaged, "records and cloud disagree");
        }

        let drift = Drift {
            observed_time: whole_seconds(Timestamp::now()),
            installation: self.store.installation().to_owned(),
            store_warning: self.store.warning().map(str::to_owned),
            orphans,
            damaged,
            unchecked,
            other_installations: other_installations.into_iter().collect(),
            removed_regions: removed_regions.into_iter().collect(),
        };
        let mut drift_reports = self.drift_reports.lock();
        drift_reports.retain(|id, _| self.catalog.get(id).is_some());
        drift_reports.insert(region.meta.id.clone(), drift.clone());
        Ok(drift)
    }

    /// What [`Identities::delete_orphan`] would do.
    pub async fn preview_orphan(
        self: &Arc<Self>,
        actor: &Actor,
        region: Arc<Region>,
        id: &str,
        consent: Consent,
    ) -> Result<OrphanDeletion, Error> {
        let ticket = self.admission.enter(Lane::Change, &actor.caller, &region.meta.id)?;
        let (this, suspect) = (self.clone(), self.suspect(&region, id).await?);
        self.detach(async move {
            let (_ticket, id) = (ticket, suspect.id.clone());
            let preview = async {
                let (job, orphan) =
                    this.confirm_orphan(suspect).await?.ok_or(Error::UnknownOrphan)?;
                Ok(OrphanDeletion { orphan, report: job.preview(consent).await? })
            };
            this.turns.change(&id, preview).await
        })
        .await
    }

    /// Deletes one orphan as if it had a record. It gets one, so an interrupted deletion finishes.
    pub async fn delete_orphan(
        self: &Arc<Self>,
        actor: &Actor,
        region: Arc<Region>,
        id: &str,
        consent: Consent,
    ) -> Result<OrphanDeletion, Error> {
        let (change, id) = (Change::new("delete_orphan", &region.meta.id, Some(id)), id.to_owned());
        self.audited(actor, Lane::Change, change, move |this, actor, change| {
            Box::pin(async move {
                let suspect = this.suspect(&region, &id).await?;
                let delete = async {
                    let (mut job, orphan) =
                        this.confirm_orphan(suspect).await?.ok_or(Error::UnknownOrphan)?;
                    job.record.owner.clone_from(&actor.caller.name);
                    job.delete(consent, &mut change.report).await?;
                    Ok(OrphanDeletion { orphan, report: change.report.clone() })
                };
                this.turns.change(&id, delete).await
            })
        })
        .await
    }

    /// What may be an orphan. Looking for it takes no lock.
    async fn suspect(&self, region: &Region, id: &str) -> Result<Identity, Error> {
        let Survey { mut ours, template, .. } = self.survey(region).await?;
        let objects = ours.remove(id).ok_or(Error::UnknownOrphan)?;
        Ok(as_orphan(&template, id.to_owned(), objects))
    }

    async fn survey(&self, region: &Region) -> Result<Survey, Error> {
        let Cloud { tenancy, settings } = region.cloud()?;
        let (realm, resources) = (tenancy.realm().await?, tenancy.survey().await?);
        let template = Identity {
            region: region.meta.id.clone(),
            created: Timestamp::now(),
            quotas: settings.identities.quotas.defaults,
            realm,
            roles: settings.identities.roles.iter().map(|role| role.name.clone()).collect(),
            ..Identity::default()
        };
        let mut survey = Survey { template, ..Survey::default() };
        for TaggedResource { mark, part, found } in resources {
            if mark.installation != self.store.installation() {
                survey.other_installations.insert(mark.installation);
                continue;
            }
            // Regions can share a domain, but only its own can see inside a project.
            if mark.region != region.meta.id {
                let is_removed = self.catalog.get(&mark.region).is_none();
                survey.removed_regions.extend(is_removed.then_some(mark.region));
                continue;
            }
            let objects = survey.ours.entry(mark.identity).or_default();
            match part {
                Part::Project => objects.project = Some(found),
                Part::User => objects.user = Some(found),
            }
        }
        Ok(survey)
    }

    /// A record is stored before its project and removed after it. So a project that is seen,
    /// then has no record, and then is still there, is no creation or deletion in progress.
    async fn confirm_orphan(&self, suspect: Identity) -> Result<Option<(Job, Orphan)>, Error> {
        if self.store.get(&suspect.id).await?.is_some() {
            return Ok(None);
        }
        let job = self.job(suspect).await?;
        let KeystoneObjects { project, user } = job.locate().await?;
        let (project_id, user_id) = (project.map(|it| it.id), user.map(|it| it.id));
        let exists = project_id.is_some() || user_id.is_some();
        let orphan = Orphan { id: job.record.id.clone(), project_id, user_id };
        Ok(exists.then_some((job, orphan)))
    }
}
