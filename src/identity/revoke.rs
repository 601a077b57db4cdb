//! Revoking credentials, also those of a user that is disabled.
//!
//! Only a user itself can delete its credentials, and a disabled one cannot log in. Enabling it
//! would bring them back to life, so its project is disabled for that moment: a credential works
//! only in its project, and a password works without one.

use super::Error;
use super::job::Job;
use crate::domain::identity::{Part, Phase};
use crate::domain::suspension::{Revocation, Selection};
use crate::ports::{Found, Login};

impl Job {
    /// Deletes credentials, with those of an unfinished revocation, and records any that an
    /// interrupted rotation made. One whose revocation failed stays listed.
    pub async fn revoke(&mut self, mut credentials: Selection) -> Result<(), Error> {
        let user = self.user_with_project().await?;
        // An unfinished one leaves a part disabled. Otherwise it is from a backup, and long over.
        if self.record.disabled.is_empty() && self.record.revocation.take().is_some() {
            self.record.suspension = None;
        }
        if let Some(unfinished) = self.record.revocation.clone() {
            credentials.add(unfinished.credentials);
        }
        match user {
            None => {
                self.forget(&credentials);
                self.record.revocation = None;
            }
            Some(Found { id, enabled }) => {
                let login = self.tenancy.reset_password(&id).await?;
                match enabled && self.record.revocation.is_none() {
                    true => self.delete_credentials(login, &credentials).await?,
                    false => self.revoke_while_disabled(login, credentials).await?,
                }
            }
        }
        self.settle_access().await
    }

    async fn revoke_while_disabled(
        &mut self,
        login: Login,
        credentials: Selection,
    ) -> Result<(), Error> {
        let project = self.find(Part::Project).await?.ok_or(Error::Gone(Part::Project))?;
        let unfinished = self.record.revocation.as_ref();
        let project_was_enabled = unfinished.map_or(project.enabled, |it| it.project_was_enabled);
        self.record.revocation =
            Some(Revocation { credentials: credentials.clone(), project_was_enabled });
        self.save().await?;

        let user_id = login.user_id.clone();
        let outcome = async {
            self.set_enabled(Part::Project, &project.id, false).await?;
            self.set_enabled(Part::User, &user_id, true).await?;
            self.delete_credentials(login, &credentials).await
        }
        .await;
        // A call with no clear answer may still land, so the project stays disabled until a retry.
        if matches!(&outcome, Err(Error::Cloud(cause)) if !cause.is_refusal()) {
            return outcome;
        }
        self.set_enabled(Part::User, &user_id, false).await?;
        if project_was_enabled {
            self.set_enabled(Part::Project, &project.id, true).await?;
        }
        self.record.revocation = None;
        if outcome.is_err() {
            self.save().await?;
        }
        outcome
    }

    async fn delete_credentials(
        &mut self,
        login: Login,
        credentials: &Selection,
    ) -> Result<(), Error> {
        let tenant = self.tenancy.sign_in(login, None);
        if *credentials != Selection::default() {
            tenant.delete_credentials(credentials).await?;
        }
        if self.record.pending_credential.is_some() {
            self.sync_credentials(&*tenant).await?;
        }
        self.forget(credentials);
        Ok(())
    }

    fn forget(&mut self, revoked: &Selection) {
        self.record.credentials.retain(|credential| !revoked.has(&credential.id));
        self.record.pending_credential = None;
        self.record.attempted.take_if(|_| self.record.phase == Phase::Provisioned);
    }
}
