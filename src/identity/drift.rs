//! Finding where the records and the cloud disagree.
//!
//! A survey is not atomic, so it only raises suspicions, and each is confirmed by a direct lookup.
//! The audit reports and never deletes: after a lost store, every live cluster looks like an orphan.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;

use futures::StreamExt;
use jiff::Timestamp;

use super::job::Job;
use super::{Actor, Change, Error, Identities};
use crate::api::identity::{Damaged, Drift, Orphan, OrphanDeletion};
use crate::catalog::Region;
use crate::domain::deletion::Consent;
use crate::domain::identity::{Identity, Part, Phase};
use crate::domain::units::whole_seconds;
use crate::ports::{Footprint, Sighting};

const CONCURRENT_AUDITS: usize = 8;

/// What a domain holds.
#[derive(Default)]
struct Survey {
    /// Our identities, each as the record that it would have if it were an orphan.
    ours: BTreeMap<String, Identity>,
    other_installations: BTreeSet<String>,
    removed_regions: BTreeSet<String>,
}

impl Identities {
    /// Audits every region at the set interval.
    pub async fn audit_periodically(&self) -> Infallible {
        // The first comes soon, but leaves the first moments of a process to the listings.
        tokio::time::sleep(self.limits.audit_interval / 30).await;
        loop {
            let audit = |region: Arc<Region>| async move {
                if let Err(error) = self.drift(&region).await {
                    tracing::warn!(region = region.meta.id, %error, "audit failed");
                }
            };
            let regions = futures::stream::iter(self.catalog.clouds());
            regions.for_each_concurrent(CONCURRENT_AUDITS, audit).await;
            tokio::time::sleep(self.limits.audit_interval).await;
        }
    }

    /// Audits one region now, and updates the status of its identities.
    pub async fn drift(&self, region: &Region) -> Result<Drift, Error> {
        let records = self.store.list(&region.meta.id).await?;
        let Survey { mut ours, other_installations, removed_regions } = self.survey(region).await?;

        let mut damaged = Vec::new();
        for record in records {
            let seen = ours.remove(&record.id);
            let is_whole = seen.is_some_and(|it| it.project_id.is_some() && it.user_id.is_some());
            if record.phase != Phase::Provisioned || is_whole && record.missing.is_empty() {
                continue;
            }
            match self.exclusively(&record.id, self.inspect(&record.id)).await {
                Ok(missing) if missing.is_empty() => {}
                Ok(missing) => damaged.push(Damaged { id: record.id, missing }),
                Err(error) => tracing::warn!(identity = record.id, %error, "identity not audited"),
            }
        }
        let mut orphans = Vec::new();
        for suspect in ours.into_values() {
            orphans.extend(self.confirm_orphan(suspect).await?.map(|(_, orphan)| orphan));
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
            other_installations: other_installations.into_iter().collect(),
            removed_regions: removed_regions.into_iter().collect(),
        };
        let mut audits = self.audits.lock();
        audits.retain(|id, _| self.catalog.get(id).is_some());
        audits.insert(region.meta.id.clone(), drift.clone());
        Ok(drift)
    }

    /// What [`Identities::delete_orphan`] would do.
    pub async fn preview_orphan(
        self: &Arc<Self>,
        region: Arc<Region>,
        id: String,
        consent: Consent,
    ) -> Result<OrphanDeletion, Error> {
        let this = self.clone();
        self.detach(async move {
            let preview = async {
                let (job, orphan) = this.orphan_job(&region, &id).await?;
                Ok(OrphanDeletion { orphan, report: job.preview(consent).await? })
            };
            this.exclusively(&id, preview).await
        })
        .await
    }

    /// Deletes one orphan as if it had a record. It gets one, so an interrupted deletion finishes.
    pub async fn delete_orphan(
        self: &Arc<Self>,
        actor: Actor,
        region: Arc<Region>,
        id: String,
        consent: Consent,
    ) -> Result<OrphanDeletion, Error> {
        let this = self.clone();
        self.detach(async move {
            let mut change = Change::new("delete_orphan", &region.meta.id, Some(&id));
            let delete = async {
                let (mut job, orphan) = this.orphan_job(&region, &id).await?;
                job.record.owner.clone_from(&actor.caller.name);
                job.delete(consent, &mut change.report).await?;
                Ok(OrphanDeletion { orphan, report: change.report.clone() })
            };
            let outcome = this.exclusively(&id, delete).await;
            this.audit(&actor, change, outcome)
        })
        .await
    }

    async fn orphan_job(&self, region: &Region, id: &str) -> Result<(Job, Orphan), Error> {
        let suspect = self.survey(region).await?.ours.remove(id).ok_or(Error::UnknownOrphan)?;
        self.confirm_orphan(suspect).await?.ok_or(Error::UnknownOrphan)
    }

    async fn survey(&self, region: &Region) -> Result<Survey, Error> {
        let (cloud, settings) = region.cloud()?;
        let (mut survey, realm) = (Survey::default(), cloud.tenancy.realm().await?);
        for Sighting { mark, part, id } in cloud.tenancy.survey().await? {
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
            let record = survey.ours.entry(mark.identity.clone()).or_insert_with(|| Identity {
                name: mark.identity.clone(),
                id: mark.identity,
                region: region.meta.id.clone(),
                created: Timestamp::now(),
                quotas: settings.identities.quotas.defaults,
                realm: realm.clone(),
                roles: settings.identities.roles.iter().map(|role| role.name.clone()).collect(),
                ..Identity::default()
            });
            match part {
                Part::Project => record.project_id = Some(id),
                Part::User => record.user_id = Some(id),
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
        let Footprint { project, user } = job.locate().await?;
        let (project_id, user_id) = (project.map(|it| it.id), user.map(|it| it.id));
        let exists = project_id.is_some() || user_id.is_some();
        let orphan = Orphan { id: job.record.id.clone(), project_id, user_id };
        Ok(exists.then_some((job, orphan)))
    }

    /// Looks up an identity's parts, and records which are gone.
    async fn inspect(&self, id: &str) -> Result<Vec<Part>, Error> {
        let in_use = self.store.get(id).await?.filter(|record| record.phase == Phase::Provisioned);
        let Some(record) = in_use else { return Ok(Vec::new()) };
        let mut job = self.job(record).await?;
        let Footprint { project, user } = job.locate().await?;
        let parts = [(Part::Project, project), (Part::User, user)].into_iter();
        let missing: Vec<Part> = parts.filter(|it| it.1.is_none()).map(|it| it.0).collect();
        if job.record.missing != missing {
            job.record.missing = missing;
            job.save().await?;
        }
        Ok(job.record.missing)
    }
}
