//! Ending a creation that did not finish.
//!
//! A record that says so may be older than the truth, after a restore. So the cloud is asked: a
//! credential may have been delivered, and anything in the project means that one was. An identity
//! that shows either sign is finished rather than undone.

use jiff::Timestamp;

use super::Error;
use super::job::Job;
use crate::domain::deletion::{Class, Consent, Report, Resource};
use crate::domain::identity::{Part, Phase};
use crate::domain::roles::is_forbidden;
use crate::ports::KeystoneObjects;

/// What became of an unfinished creation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Undone,
    Finished,
}

impl Job {
    pub async fn roll_back(&mut self, report: &mut Report) -> Result<Ending, Error> {
        match self.may_be_in_use().await? {
            true => self.finish().await.map(|()| Ending::Finished),
            false => self.delete(Consent::default(), report).await.map(|()| Ending::Undone),
        }
    }

    async fn may_be_in_use(&self) -> Result<bool, Error> {
        let KeystoneObjects { project: Some(project), user } = self.locate().await? else {
            return Ok(false);
        };
        if let Some(user) = user {
            if !user.enabled {
                return Err(Error::Disabled(Part::User));
            }
            // With no project, since the user may not have its roles yet.
            let tenant = self.tenancy.sign_in(self.tenancy.reset_password(&user.id).await?, None);
            if !tenant.credentials(Timestamp::now()).await?.is_empty() {
                return Ok(true);
            }
        }
        if self.record.adopting {
            return Ok(false);
        }
        // The server group is the creation's own.
        let name = self.mark.name();
        let is_tenants = |it: &Resource| it.class != Class::Unlisted && it.item.name != name;
        Ok(self.survey(&project).await?.iter().any(is_tenants))
    }

    /// The creation's steps, but for issuing a credential.
    async fn finish(&mut self) -> Result<(), Error> {
        let mut wanted = self.settings.identities.roles.clone();
        wanted.retain(|role| !is_forbidden(&role.name));
        let roles = self.tenancy.resolve_roles(&wanted).await?;
        let tenant = self.ensure_project_and_user(&roles).await?;
        let (name, policy) = (self.mark.name(), &self.settings.identities.server_group_policy);
        self.record.server_group_id = Some(tenant.ensure_server_group(&name, policy).await?);
        self.record.phase = Phase::Provisioned;
        self.record.adopting = false;
        self.record.failure = None;
        self.sync_credentials(&*tenant).await?;
        self.save().await
    }
}
