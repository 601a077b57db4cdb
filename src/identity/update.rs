//! Changing an identity's name, organization, tags, `ttl` and quotas.
//!
//! The cloud goes first, so the record never reports what the cloud does not hold.

use std::sync::Arc;

use jiff::Timestamp;

use super::credentials::check_in_use;
use super::job::Job;
use super::{Actor, Amendment, Change, Error, Identities, Lane, gpus};
use crate::domain::access::Caller;
use crate::domain::gpu_quota::{GpuQuota, IdentityGpus};
use crate::domain::identity::{Identity, Part};
use crate::domain::limits::Allotment;
use crate::domain::quota::Quotas;
use crate::ports::Found;
use crate::usage::Occasion;

impl Identities {
    pub async fn update(
        self: &Arc<Self>,
        actor: &Actor,
        region: &str,
        id: &str,
        amendment: Amendment,
    ) -> Result<Identity, Error> {
        let (change, caller) = (Change::new("update", region, Some(id)), actor.caller.clone());
        self.audited_on(actor, Lane::Change, change, |this, seen, _| {
            Box::pin(async move {
                check_in_use(&seen)?;
                // Setting the same quotas again undoes drift, and contradicts no manifest.
                let repair = Amendment { quotas: Some(Quotas::default()), ..Amendment::default() };
                if seen.declared && amendment != repair {
                    return Err(Error::SetByManifest);
                }
                match amendment.tags.is_none()
                    && amendment.quotas.is_none()
                    && amendment.organization.is_none()
                {
                    true => this.store_amendment(&seen.id, &amendment).await,
                    false => {
                        this.turns.change(&seen.id, this.amend(&caller, &seen.id, &amendment)).await
                    }
                }
            })
        })
        .await
    }

    /// The caller has the identity's turn.
    pub(super) async fn amend(
        &self,
        caller: &Caller,
        id: &str,
        amendment: &Amendment,
    ) -> Result<Identity, Error> {
        let job = self.fresh_job(id).await?;
        check_in_use(&job.record)?;
        job.settings.identities.quotas.check(amendment.quotas.unwrap_or_default())?;
        let organization =
            amendment.organization.as_ref().unwrap_or(&job.record.organization).as_deref();
        let is_moving = organization != job.record.organization.as_deref();
        if is_moving {
            self.check_assignment(caller, organization)?;
        } else if amendment.gpus.is_none() {
            return self.carry_out(&job, amendment, job.record.gpus.quota.as_ref()).await;
        }
        let limits = self.limits_of(organization, job.record.peer.as_deref())?;
        let quota = match gpus::stated(
            &limits,
            amendment.gpus.clone().or(job.record.gpus.quota.clone()),
        )? {
            asked if amendment.gpus.is_some() => gpus::grant(&job.region, &limits, asked)?,
            kept => kept,
        };
        let wanted = Allotment { gpus: quota.clone(), ..Allotment::of(&job.record) };
        let work = self.carry_out(&job, amendment, quota.as_ref());
        self.within_limits(organization, &limits, &wanted, Box::pin(work)).await?
    }

    async fn carry_out(
        &self,
        job: &Job,
        amendment: &Amendment,
        gpus: Option<&GpuQuota>,
    ) -> Result<Identity, Error> {
        let quotas = amendment.quotas.map(|asked| asked.or(job.record.quotas));
        let quotas = quotas.filter(|it| !it.is_empty() || gpus.is_some());
        if quotas.is_some() || amendment.tags.is_some() {
            let project = job.find(Part::Project).await?.ok_or(Error::Gone(Part::Project))?;
            if let Some(quotas) = quotas {
                self.change_quotas(job, &project, quotas, gpus).await?;
            }
            if let Some(tags) = &amendment.tags {
                job.tenancy.retag(&project.id, &job.mark, &job.record.tags, tags).await?;
            }
        }
        self.store_amendment(&job.record.id, amendment).await
    }

    async fn change_quotas(
        &self,
        job: &Job,
        project: &Found,
        quotas: Quotas,
        gpus: Option<&GpuQuota>,
    ) -> Result<(), Error> {
        if !project.enabled {
            return Err(Error::Disabled(Part::Project));
        }
        let id = &job.record.id;
        self.edit_record(id, |record| record.pending_quotas = true).await?;
        let gpus = match self.set_quotas(job, &project.id, quotas, gpus).await {
            Ok(gpus) => gpus,
            Err(error) => {
                // After a call with no clear answer, a cleanup does this once the cloud is back.
                if (matches!(&error, Error::Cloud(cause) if cause.is_refusal())
                    || matches!(error, Error::ServersChanging))
                    && let Err(error) = self.restore_quotas(job).await
                {
                    tracing::warn!(identity = id, %error, "the earlier quotas will be restored later");
                }
                return Err(error);
            }
        };
        let confirm = |record: &mut Identity| {
            record.quotas = quotas;
            record.gpus = gpus;
            record.pending_quotas = false;
            record.changed_quotas.clear();
        };
        self.edit_record(id, confirm).await.map(drop)
    }

    async fn set_quotas(
        &self,
        job: &Job,
        project_id: &str,
        quotas: Quotas,
        quota: Option<&GpuQuota>,
    ) -> Result<IdentityGpus, Error> {
        if !quotas.is_empty() {
            job.tenancy.set_quotas(project_id, quotas).await?;
        }
        let mut gpus = job.record.gpus.clone();
        let Some(quota) = quota else { return Ok(gpus) };
        gpus.set_gap(
            job.tenancy.limit_gpus(project_id, &gpus::class_limits(&job.region, quota)?).await?,
        );
        // GPUs that run on above a lowered quota are not free for the organization to use again.
        let before = gpus.quota.replace(quota.clone());
        if before.as_ref().is_some_and(|before| quota.covers(before)) {
            return Ok(gpus);
        }
        let cloud = job.tenancy.server_records(project_id);
        let before = before.filter(|_| job.record.organization.is_some());
        if before.is_some() && !cloud.is_settled().await? {
            return Err(Error::ServersChanging);
        }
        gpus.in_use = self.meter.read(&job.record, &*cloud, Occasion::Change).await?;
        // A change from one model to another was let in on the strength of the earlier count.
        if before.is_some_and(|before| !before.covers(quota))
            && gpus.in_use != job.record.gpus.in_use
        {
            self.edit_record(&job.record.id, |record| record.gpus.in_use = gpus.in_use).await?;
            return Err(Error::ServersChanging);
        }
        Ok(gpus)
    }

    /// Some region may have taken a part of a change that failed. The caller has the identity's turn.
    pub(super) async fn restore_quotas(&self, job: &Job) -> Result<(), Error> {
        let Identity { id, quotas, gpus, adopted, .. } = &job.record;
        let mut gap = None;
        if let Some(project) = job.find(Part::Project).await? {
            // An adopted project may have quotas of its own, which a reset would take.
            let restored = match adopted {
                false => job.tenancy.reset_quotas(&project.id, *quotas).await,
                true if quotas.is_empty() => Ok(()),
                true => job.tenancy.set_quotas(&project.id, *quotas).await,
            };
            match restored {
                // Trying again would not help, and the drift check reports what differs.
                Err(error) if error.is_refusal() => {
                    tracing::warn!(identity = id, %error, "quotas not restored")
                }
                outcome => outcome?,
            }
            if let Some(quota) = &gpus.quota {
                let limits = gpus::class_limits(&job.region, quota)?;
                gap = Some(job.tenancy.limit_gpus(&project.id, &limits).await?);
            }
        }
        let confirm = |record: &mut Identity| {
            gap.into_iter().for_each(|gap| record.gpus.set_gap(gap));
            record.pending_quotas = false;
        };
        self.edit_record(id, confirm).await.map(drop)
    }

    /// This calls no cloud, so a `ttl` can be extended during any outage.
    async fn store_amendment(&self, id: &str, amendment: &Amendment) -> Result<Identity, Error> {
        let Amendment { name, organization, tags, ttl, quotas: _, gpus: _ } = amendment.clone();
        let edit = |record: &mut Identity| {
            record.name = name.unwrap_or_else(|| record.name.clone());
            record.tags = tags.unwrap_or_else(|| record.tags.clone());
            if let Some(ttl) = ttl {
                record.set_ttl(ttl, Timestamp::now());
            }
            if let Some(organization) = organization.filter(|it| *it != record.organization) {
                (record.organization, record.assigned) = (organization, Some(Timestamp::now()));
            }
        };
        self.edit_record(id, edit).await
    }

    /// Changes the record of an identity in use, between two changes of its access.
    pub(super) async fn edit_record(
        &self,
        id: &str,
        edit: impl FnOnce(&mut Identity),
    ) -> Result<Identity, Error> {
        let work = async {
            let before = self.store.get(id).await?.ok_or(Error::UnknownIdentity)?;
            check_in_use(&before)?;
            let mut record = before.clone();
            edit(&mut record);
            if record != before {
                self.store.update(&mut record).await?;
            }
            Ok(record)
        };
        self.turns.access(id, work).await
    }
}
