//! Taking over a project that exists, and letting go of one without deleting anything.

use std::sync::Arc;

use super::credentials::check_in_use;
use super::job::Job;
use super::{Actor, Change, Error, Identities, Lane};
use crate::catalog::Region;
use crate::domain::access::Role;
use crate::domain::deletion::Report;
use crate::domain::identity::{Identity, Part, Phase};
use crate::ports::Adoptable;
use crate::usage::Occasion;

impl Identities {
    /// The project's name, unless it cannot be adopted. An orphan of this very region can.
    pub(super) async fn check_adoptable(
        &self,
        region: &Region,
        project_id: &str,
    ) -> Result<String, Error> {
        let found = region.cloud()?.tenancy.adoptable(project_id).await?;
        let Adoptable { name, mark } = found.map_err(Error::InvalidRequest)?;
        let is_foreign = |installation: &str, id: &str| {
            installation != self.store.installation() || id != region.meta.id
        };
        if mark.is_some_and(|mark| is_foreign(&mark.installation, &mark.region)) {
            return Err(Error::ProjectTaken("another Region or installation".to_owned()));
        }
        let records = self.store.list(&region.meta.id).await?;
        match records.iter().find(|it| it.project_id.as_deref() == Some(project_id)) {
            Some(holder) => Err(Error::ProjectTaken(format!("the identity {}", holder.id))),
            None => Ok(name),
        }
    }

    /// Forgets an identity. Its project, its user and its credentials stay, and go on working.
    pub async fn release(
        self: &Arc<Self>,
        actor: &Actor,
        region: &str,
        id: &str,
    ) -> Result<Identity, Error> {
        let change = Change::new("release", region, Some(id));
        if !actor.caller.holds(Role::Admin) {
            return self.audit(actor, change, Err(Error::RELEASE_FORBIDDEN));
        }
        self.audited_on(actor, Lane::Change, change, |this, seen, _| {
            Box::pin(async move {
                let release = async {
                    let job = this.fresh_job(&seen.id).await?;
                    check_in_use(&job.record)?;
                    if job.record.requested.is_claimed {
                        return Err(Error::Claimed);
                    }
                    job.release().await
                };
                this.turns.change(&seen.id, release).await
            })
        })
        .await
    }
}

impl Job {
    /// The marks go first. Without them nothing is ever deleted, and a retry finishes the rest.
    /// Once the record says that it is released, the cleanup does.
    async fn release(&self) -> Result<Identity, Error> {
        if let Ok(Some(project)) = self.find(Part::Project).await {
            let cloud = self.tenancy.server_records(&project.id);
            if let Err(error) = self.meter.read(&self.record, &*cloud, Occasion::Change).await {
                self.meter.note_failure(&self.record, error.to_string()).await?;
            }
        }
        let forget = async {
            let mut record =
                self.store.get(&self.record.id).await?.ok_or(Error::UnknownIdentity)?;
            check_in_use(&record)?;
            self.unmark(Part::Project, &record.project_id).await?;
            self.unmark(Part::User, &record.user_id).await?;
            (record.released, record.phase) = (true, Phase::Deprovisioning);
            self.store.update(&mut record).await?;
            self.meter.close(&record).await?;
            self.store.remove(&record).await?;
            Ok(record)
        };
        self.turns.access(&self.record.id, forget).await
    }

    /// Removes what an adoption that did not finish has added. The project was never ours to delete.
    pub(super) async fn undo_adoption(&self, report: &mut Report) -> Result<(), Error> {
        if let Some(user) = self.find(Part::User).await? {
            if let Some(project) = self.find(Part::Project).await?.filter(|it| it.enabled) {
                self.remove_own_server_group(&project, report).await?;
            }
            self.tenancy.delete(Part::User, &user.id, &self.mark).await?;
            report.removes.push(self.item(Part::User, &user));
        }
        self.unmark(Part::Project, &self.record.project_id).await?;
        Ok(self.store.remove(&self.record).await?)
    }

    async fn unmark(&self, part: Part, id: &Option<String>) -> Result<(), Error> {
        let Some(id) = id else { return Ok(()) };
        Ok(self.tenancy.unmark(part, id, &self.mark).await?)
    }
}
