//! Deleting an identity completely, by walking its creation backwards.
//!
//! The project goes last, since nobody can reach its contents afterwards. Until the record says
//! `Deprovisioning` nothing is harmed, so a refused deletion leaves a running cluster as it was.

use std::sync::Arc;

use super::job::{Job, note_failure};
use super::{Actor, Change, Error, Identities};
use crate::domain::identity::{Part, Phase};
use crate::domain::region::WantedRole;
use crate::ports::{CloudError, CloudRole, Footprint, Found, Visit};

impl Identities {
    /// Returns once the cloud and the store hold nothing of the identity.
    pub async fn delete(
        self: &Arc<Self>,
        actor: Actor,
        region: String,
        id: String,
        force: bool,
    ) -> Result<(), Error> {
        let this = self.clone();
        self.detach(async move {
            let delete = async { this.job_for(&actor, &region, &id).await?.delete(force).await };
            let outcome = this.exclusively(&id, delete).await;
            let action = if force { "force_delete" } else { "delete" };
            this.audit(&actor, Change::new(action, &region, Some(&id)), outcome)
        })
        .await
    }
}

impl Job {
    /// Starts or resumes the deletion. `force` lets it destroy servers, now and on later turns.
    pub async fn delete(&mut self, force: bool) -> Result<(), Error> {
        if force {
            self.commit_to_deletion(true).await?;
        }
        let outcome = self.tear_down().await;
        if let (Err(error), Phase::Deprovisioning) = (&outcome, self.record.phase) {
            note_failure(&*self.store, &mut self.record, error).await;
        }
        outcome
    }

    /// Undoes a creation. From here on a retry can no longer resume it.
    pub async fn roll_back(&mut self) -> Result<(), Error> {
        self.commit_to_deletion(false).await?;
        self.delete(false).await
    }

    async fn commit_to_deletion(&mut self, force: bool) -> Result<(), Error> {
        if self.record.phase == Phase::Deprovisioning && (self.record.force || !force) {
            return Ok(());
        }
        self.record.phase = Phase::Deprovisioning;
        self.record.force = force;
        self.record.failure = None;
        self.save().await
    }

    async fn tear_down(&mut self) -> Result<(), Error> {
        let mut footprint = self.tenancy.locate(&self.mark, &self.record).await?;
        let Some(Found { id, enabled: false }) = footprint.project.clone() else {
            return self.remove(footprint).await;
        };
        if !self.record.force {
            return Err(Error::Disabled(Part::Project));
        }
        // Only an enabled project can be emptied. That must not bring its credentials back to life.
        if let Some(user) = &mut footprint.user {
            self.tenancy.set_enabled(Part::User, &user.id, false).await?;
            user.enabled = false;
        }
        self.tenancy.set_enabled(Part::Project, &id, true).await?;
        let outcome = self.remove(footprint).await;
        if outcome.is_err()
            && let Err(error) = self.tenancy.set_enabled(Part::Project, &id, false).await
        {
            tracing::warn!(identity = self.record.id, %error, "project left enabled");
        }
        outcome
    }

    async fn remove(&mut self, Footprint { mut project, user }: Footprint) -> Result<(), Error> {
        let has_contents = self.record.may_have_contents();
        let roles = if has_contents { self.visiting_roles().await? } else { Vec::new() };
        let visit = match &project {
            Some(project) if has_contents => Some(self.vacate(project, &roles).await?),
            _ => None,
        };
        self.commit_to_deletion(false).await?;

        if let Some(user) = &user {
            if has_contents && user.enabled {
                self.delete_key_pairs(user, &mut project, &roles).await?;
            }
            self.tenancy.delete(Part::User, &user.id, &self.mark).await?;
        }
        if let Some(visit) = visit {
            // The user could still create things until a moment ago.
            if user.is_some() {
                self.evict(&*visit).await?;
            }
            visit.clear().await?;
        }
        if let Some(project) = &project {
            if has_contents && !self.record.quotas.is_empty() {
                self.tenancy.clear_quotas(&project.id).await?;
            }
            self.tenancy.delete(Part::Project, &project.id, &self.mark).await?;
        }
        Ok(self.store.remove(&self.record).await?)
    }

    /// Enough to see and delete whatever the identity's user could make.
    async fn visiting_roles(&self) -> Result<Vec<CloudRole>, CloudError> {
        let wanted = |name: &String| WantedRole { name: name.clone(), optional: true };
        self.tenancy.resolve_roles(&self.record.roles.iter().map(wanted).collect::<Vec<_>>()).await
    }

    /// Enters the project, and makes sure that it holds nothing that someone may need.
    async fn vacate(&self, project: &Found, roles: &[CloudRole]) -> Result<Box<dyn Visit>, Error> {
        let visit = self.tenancy.visit(&project.id, roles).await?;
        if let Err(obstacle) = self.evict(&*visit).await {
            if let Err(error) = visit.leave().await {
                tracing::warn!(identity = self.record.id, %error, "visiting roles left in place");
            }
            return Err(obstacle);
        }
        Ok(visit)
    }

    async fn evict(&self, visit: &dyn Visit) -> Result<(), Error> {
        if self.record.force {
            visit.delete_servers().await?;
        }
        let occupants = visit.occupants().await?;
        if occupants.is_empty() { Ok(()) } else { Err(Error::Occupied(occupants)) }
    }

    /// Key pairs belong to the user and outlive it, and only it can delete them, from within a
    /// project. If someone has removed the project, one is made for the purpose.
    async fn delete_key_pairs(
        &self,
        user: &Found,
        project: &mut Option<Found>,
        roles: &[CloudRole],
    ) -> Result<(), CloudError> {
        let tenancy = &self.tenancy;
        let outcome = async {
            let project = match project {
                Some(project) => project,
                None => {
                    let id = tenancy.ensure_project(&self.mark, &self.record).await?;
                    project.insert(Found { id, enabled: true })
                }
            };
            let login = tenancy.reset_password(&user.id).await?;
            let tenant = tenancy.sign_in(login, &project.id);
            match tenant.delete_key_pairs().await {
                // Only on need, since every grant empties Keystone's token cache.
                Err(error) if error.is_refusal() => {
                    tenancy.grant(&project.id, &user.id, roles).await?;
                    tenant.delete_key_pairs().await
                }
                outcome => outcome,
            }
        };
        match outcome.await {
            // Public keys hold no resource, and are no reason to strand the project.
            Err(cause) if cause.is_refusal() => {
                tracing::warn!(identity = self.record.id, %cause, "key pairs left behind");
                Ok(())
            }
            outcome => outcome,
        }
    }
}
