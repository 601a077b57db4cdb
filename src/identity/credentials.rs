//! Issuing and revoking credentials without keeping a password.
//!
//! Only a user itself can manage its application credentials. So each change sets a new random
//! password, uses it and forgets it. That ends the user's tokens, but none of its credentials.

use std::sync::Arc;
use std::time::Duration;

use jiff::{RoundMode, Timestamp, TimestampRound, Unit};

use super::job::Job;
use super::{Actor, Change, Error, Identities};
use crate::domain::identity::{Credential, Identity, MAX_CREDENTIALS, Part, Phase, later};
use crate::ports::{Found, Issued, Tenant};

impl Identities {
    /// Issues another credential. Earlier ones keep working.
    pub async fn rotate(
        self: &Arc<Self>,
        actor: Actor,
        region: String,
        id: String,
        ttl: Option<Duration>,
    ) -> Result<(Identity, Issued), Error> {
        let this = self.clone();
        self.detach(async move {
            let rotate = async {
                let mut job = this.job(this.get(&actor.caller, &region, &id).await?)?;
                job.check_in_use()?;
                if job.record.live_credentials(Timestamp::now()).count() >= MAX_CREDENTIALS {
                    return Err(Error::TooManyCredentials);
                }
                let issued = job.reissue(ttl).await?;
                Ok((job.record, issued))
            };
            let outcome = this.exclusively(&id, rotate).await;
            let credential = outcome.as_ref().ok().map(|(_, issued)| issued.id.clone());
            let change = Change { credential, ..Change::new("rotate", &region, Some(&id)) };
            this.audit(&actor, change, outcome)
        })
        .await
    }

    /// Deletes one credential.
    pub async fn revoke(
        self: &Arc<Self>,
        actor: Actor,
        region: String,
        id: String,
        credential: String,
    ) -> Result<(), Error> {
        let this = self.clone();
        self.detach(async move {
            let revoke = async {
                let mut job = this.job(this.get(&actor.caller, &region, &id).await?)?;
                let index = job.record.credentials.iter().position(|it| it.id == credential);
                job.record.credentials.remove(index.ok_or(Error::UnknownCredential)?);
                job.drop_unrecorded_credentials().await
            };
            let outcome = this.exclusively(&id, revoke).await;
            // An unknown ID is not logged: it may be a secret pasted in the wrong place.
            let credential = Some(credential).filter(|_| outcome.is_ok());
            let change = Change { credential, ..Change::new("revoke", &region, Some(&id)) };
            this.audit(&actor, change, outcome)
        })
        .await
    }
}

impl Job {
    fn check_in_use(&self) -> Result<(), Error> {
        match self.record.phase {
            Phase::Provisioning => Err(Error::Unfinished),
            Phase::Provisioned => Ok(()),
            Phase::Deprovisioning => Err(Error::BeingDeleted),
        }
    }

    /// Adds a credential to an identity that is in use. At the cap, the oldest makes way.
    pub async fn reissue(&mut self, ttl: Option<Duration>) -> Result<Issued, Error> {
        let tenant = self.sign_in_again().await?;
        let now = Timestamp::now();
        let mut kept: Vec<Credential> = self.record.live_credentials(now).cloned().collect();
        self.record.credentials = kept.split_off(kept.len().saturating_sub(MAX_CREDENTIALS - 1));
        self.record.attempted = Some(now);
        self.save().await?;
        self.issue(&*tenant, ttl).await
    }

    /// The last step of a creation or a rotation. A credential is recorded before anyone gets it,
    /// so one that is not in the record was never delivered, and can go.
    pub async fn issue(
        &mut self,
        tenant: &dyn Tenant,
        ttl: Option<Duration>,
    ) -> Result<Issued, Error> {
        tenant.keep_credentials(&self.recorded_credentials()).await?;
        let created = Timestamp::now();
        let whole_seconds = TimestampRound::new().smallest(Unit::Second).mode(RoundMode::Ceil);
        let expires = ttl.map(|ttl| later(created, ttl).round(whole_seconds).unwrap_or(created));
        let issued = tenant.issue_credential(expires).await?;

        self.record.credentials.push(Credential { id: issued.id.clone(), created, expires });
        self.record.phase = Phase::Provisioned;
        self.record.attempted = None;
        self.save().await?;
        Ok(issued)
    }

    /// Makes the cloud match the record in hand, and only then stores it: a credential whose
    /// revocation failed must still be listed.
    pub async fn drop_unrecorded_credentials(&mut self) -> Result<(), Error> {
        match self.sign_in_again().await {
            Ok(tenant) => tenant.keep_credentials(&self.recorded_credentials()).await?,
            Err(Error::Gone(_)) => {}
            Err(error) => return Err(error),
        }
        self.record.attempted = None;
        self.save().await
    }

    /// It never enables what someone has disabled.
    async fn sign_in_again(&self) -> Result<Box<dyn Tenant>, Error> {
        let footprint = self.tenancy.locate(&self.mark, &self.record).await?;
        let usable = |part, found: Option<Found>| match found {
            None => Err(Error::Gone(part)),
            Some(Found { enabled: false, .. }) => Err(Error::Disabled(part)),
            Some(Found { id, .. }) => Ok(id),
        };
        let project_id = usable(Part::Project, footprint.project)?;
        let login = self.tenancy.reset_password(&usable(Part::User, footprint.user)?).await?;
        Ok(self.tenancy.sign_in(login, &project_id))
    }

    fn recorded_credentials(&self) -> Vec<String> {
        self.record.credentials.iter().map(|credential| credential.id.clone()).collect()
    }
}
