//! Changing the quotas of an identity in use, and undoing a change that failed.

use super::job::Job;
use super::{Error, Identities};
use crate::domain::gpu_quota::{GpuQuota, IdentityGpus};
use crate::domain::identity::{Identity, Part};
use crate::domain::quota::Quotas;
use crate::ports::Found;
use crate::usage::Occasion;

impl Identities {
    pub(super) async fn change_quotas(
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
        gpus.set_gap(job.limit_gpus(project_id, quota).await?);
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
                gap = Some(job.limit_gpus(&project.id, quota).await?);
            }
        }
        let confirm = |record: &mut Identity| {
            gap.into_iter().for_each(|gap| record.gpus.set_gap(gap));
            record.pending_quotas = false;
        };
        self.edit_record(id, confirm).await.map(drop)
    }
}
