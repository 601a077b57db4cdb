//! Issuing and revoking credentials without keeping a password.
//!
//! Only a user itself can manage its application credentials. So each change sets a new random
//! password, uses it and forgets it. That ends the user's tokens, but none of its credentials.

use std::sync::Arc;
use std::time::Duration;

use jiff::{RoundMode, Timestamp, TimestampRound, Unit};
use uuid::Uuid;

use super::job::Job;
use super::{Actor, Change, Error, Identities};
use crate::domain::identity::{Credential, Identity, MAX_CREDENTIALS, Part, Phase};
use crate::domain::units::later;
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
                let mut job = this.job_for(&actor, &region, &id).await?;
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
                let mut job = this.job_for(&actor, &region, &id).await?;
                if !job.record.credentials.iter().any(|it| it.id == credential) {
                    return Err(Error::UnknownCredential);
                }
                job.revoke(vec![credential.clone()]).await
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

/// A credential about to be issued.
pub struct Plan {
    name: String,
    /// What goes first: the expired, the oldest at the cap, and what an interrupted attempt made.
    /// They are named one by one, since a record restored from a backup does not know them all.
    doomed: Vec<String>,
}

/// A credential that the cloud has made, and that is not yet recorded.
type Minted = (Credential, Issued);

impl Plan {
    pub async fn carry_out(
        &self,
        tenant: &dyn Tenant,
        ttl: Option<Duration>,
    ) -> Result<Minted, Error> {
        if !self.doomed.is_empty() {
            tenant.delete_credentials(&self.doomed).await?;
        }
        let created = Timestamp::now();
        let whole_seconds = TimestampRound::new().smallest(Unit::Second).mode(RoundMode::Ceil);
        let expires = ttl.map(|ttl| later(created, ttl).round(whole_seconds).unwrap_or(created));
        let issued = tenant.issue_credential(&self.name, expires).await?;
        Ok((Credential { id: issued.id.clone(), created, expires }, issued))
    }
}

impl Job {
    fn check_in_use(&self) -> Result<(), Error> {
        match self.record.phase {
            Phase::Provisioning => Err(Error::Unfinished),
            Phase::Provisioned if self.record.declared => Err(Error::Declared),
            Phase::Provisioned => Ok(()),
            Phase::Deprovisioning => Err(Error::BeingDeleted),
        }
    }

    /// Adds a credential to an identity that is in use.
    pub async fn reissue(&mut self, ttl: Option<Duration>) -> Result<Issued, Error> {
        let tenant = self.sign_in_again().await?;
        let plan = self.plan_credential();
        self.record.attempted = Some(Timestamp::now());
        self.save().await?;
        self.record_issue(&plan, plan.carry_out(&*tenant, ttl).await?).await
    }

    /// Names the next credential in the record, which must be stored before it is issued.
    pub fn plan_credential(&mut self) -> Plan {
        let live: Vec<_> = self.record.live_credentials(Timestamp::now()).collect();
        let kept = &live[live.len().saturating_sub(MAX_CREDENTIALS - 1)..];
        let spent = self.record.credentials.iter().filter(|it| !kept.contains(it));
        let doomed =
            spent.map(|it| it.id.clone()).chain(self.record.pending_credential.clone()).collect();
        let name = self
            .record
            .pending_credential
            .get_or_insert_with(|| format!("regiond-{}", Uuid::new_v4()));
        Plan { name: name.clone(), doomed }
    }

    /// The last step of a creation or a rotation. A credential is recorded before anyone gets it.
    pub async fn record_issue(
        &mut self,
        plan: &Plan,
        (credential, issued): Minted,
    ) -> Result<Issued, Error> {
        self.record.credentials.push(credential);
        self.record.phase = Phase::Provisioned;
        self.settle(&plan.doomed).await.map(|()| issued)
    }

    /// Deletes credentials, and any that is pending. The record changes only afterwards: one whose
    /// revocation failed must still be listed.
    pub async fn revoke(&mut self, mut doomed: Vec<String>) -> Result<(), Error> {
        doomed.extend(self.record.pending_credential.clone());
        match self.sign_in_again().await {
            Ok(tenant) => tenant.delete_credentials(&doomed).await?,
            Err(Error::Gone(_)) => {}
            Err(error) => return Err(error),
        }
        self.settle(&doomed).await
    }

    async fn settle(&mut self, deleted: &[String]) -> Result<(), Error> {
        self.record.credentials.retain(|credential| !deleted.contains(&credential.id));
        self.record.pending_credential = None;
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
}
