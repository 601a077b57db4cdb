//! Changing an identity's name, tags, `ttl` and quotas.
//!
//! The cloud goes first, so the record never reports what the cloud does not hold.

use std::sync::Arc;

use jiff::Timestamp;

use super::credentials::check_in_use;
use super::job::Job;
use super::{Actor, Amendment, Change, Error, Identities, Lane};
use crate::domain::identity::{Identity, Part};
use crate::domain::quota::Quotas;
use crate::ports::Found;

impl Identities {
    pub async fn update(
        self: &Arc<Self>,
        actor: &Actor,
        region: &str,
        id: &str,
        amendment: Amendment,
    ) -> Result<Identity, Error> {
        self.audited_on(
            actor,
            Lane::Change,
            Change::new("update", region, Some(id)),
            |this, seen, _| {
                Box::pin(async move {
                    check_in_use(&seen)?;
                    // Setting the same quotas again undoes drift, and contradicts no manifest.
                    let repair =
                        Amendment { quotas: Some(Quotas::default()), ..Amendment::default() };
                    if seen.declared && amendment != repair {
                        return Err(Error::SetByManifest);
                    }
                    match amendment.tags.is_none() && amendment.quotas.is_none() {
                        true => this.store_amendment(&seen.id, &amendment).await,
                        false => {
                            this.turns.change(&seen.id, this.amend(&seen.id, &amendment)).await
                        }
                    }
                })
            },
        )
        .await
    }

    /// The caller has the identity's turn.
    pub(super) async fn amend(&self, id: &str, amendment: &Amendment) -> Result<Identity, Error> {
        let job = self.fresh_job(id).await?;
        check_in_use(&job.record)?;
        job.settings.identities.quotas.check(amendment.quotas.unwrap_or_default())?;
        let quotas =
            amendment.quotas.map(|asked| asked.or(job.record.quotas)).filter(|it| !it.is_empty());
        if quotas.is_some() || amendment.tags.is_some() {
            let project = job.find(Part::Project).await?.ok_or(Error::Gone(Part::Project))?;
            if let Some(quotas) = quotas {
                self.change_quotas(&job, &project, quotas).await?;
            }
            if let Some(tags) = &amendment.tags {
                job.tenancy.retag(&project.id, &job.mark, &job.record.tags, tags).await?;
            }
        }
        self.store_amendment(id, amendment).await
    }

    async fn change_quotas(&self, job: &Job, project: &Found, quotas: Quotas) -> Result<(), Error> {
        if !project.enabled {
            return Err(Error::Disabled(Part::Project));
        }
        let id = &job.record.id;
        self.edit_record(id, |record| record.pending_quotas = true).await?;
        if let Err(error) = job.tenancy.set_quotas(&project.id, quotas).await {
            // After a call with no clear answer, a cleanup does this once the cloud is back.
            if error.is_refusal()
                && let Err(error) = self.restore_quotas(job).await
            {
                tracing::warn!(identity = id, %error, "the earlier quotas will be restored later");
            }
            return Err(error.into());
        }
        let confirm = |record: &mut Identity| {
            record.quotas = quotas;
            record.pending_quotas = false;
            record.changed_quotas.clear();
        };
        self.edit_record(id, confirm).await.map(drop)
    }

    /// Some region may have taken a part of a change that failed. The caller has the identity's turn.
    pub(super) async fn restore_quotas(&self, job: &Job) -> Result<(), Error> {
        let Identity { id, quotas, .. } = &job.record;
        if let Some(project) = job.find(Part::Project).await? {
            match job.tenancy.reset_quotas(&project.id, *quotas).await {
                // Trying again would not help, and the drift check reports what differs.
                Err(error) if error.is_refusal() => {
                    tracing::warn!(identity = id, %error, "quotas not restored")
                }
                outcome => outcome?,
            }
        }
        self.edit_record(id, |record| record.pending_quotas = false).await.map(drop)
    }

    /// This calls no cloud, so a `ttl` can be extended during any outage.
    async fn store_amendment(&self, id: &str, amendment: &Amendment) -> Result<Identity, Error> {
        let Amendment { name, tags, ttl, quotas: _ } = amendment.clone();
        let edit = |record: &mut Identity| {
            record.name = name.unwrap_or_else(|| record.name.clone());
            record.tags = tags.unwrap_or_else(|| record.tags.clone());
            if let Some(ttl) = ttl {
                record.set_ttl(ttl, Timestamp::now());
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
