//! Changing an identity's name, organization, tags, `ttl` and quotas.
//!
//! The cloud goes first, so the record never reports what the cloud does not hold.

use std::sync::Arc;

use jiff::Timestamp;

use super::credentials::check_in_use;
use super::job::Job;
use super::{Actor, Amendment, Change, Error, Identities, Lane, gpus};
use crate::domain::access::Caller;
use crate::domain::gpu_quota::GpuQuota;
use crate::domain::identity::{Identity, Part};
use crate::domain::limits::Allotment;
use crate::domain::quota::Quotas;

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
        self.edit_any_record(id, |record| check_in_use(record).map(|()| edit(record))).await
    }

    /// The same, whatever has become of the identity.
    pub(super) async fn edit_any_record(
        &self,
        id: &str,
        edit: impl FnOnce(&mut Identity) -> Result<(), Error>,
    ) -> Result<Identity, Error> {
        let work = async {
            let before = self.store.get(id).await?.ok_or(Error::UnknownIdentity)?;
            let mut record = before.clone();
            edit(&mut record)?;
            if record != before {
                self.store.update(&mut record).await?;
            }
            Ok(record)
        };
        self.turns.access(id, work).await
    }
}
