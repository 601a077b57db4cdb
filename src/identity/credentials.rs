//! Issuing credentials without keeping a password.
//!
//! Only a user itself can manage its application credentials. So each change sets a new random
//! password, uses it and forgets it. That ends the user's tokens, but none of its credentials.
//!
//! A credential that the cloud has and the record lacks may have been delivered, if the record was
//! restored from a backup. So it is recorded, never deleted. Only the call that made a credential
//! can know that nobody got it.

use std::sync::Arc;
use std::time::Duration;

use jiff::{RoundMode, Timestamp, TimestampRound, Unit};
use uuid::Uuid;

use super::job::Job;
use super::{Actor, Change, Error, Identities, Lane};
use crate::domain::identity::{Credential, Identity, MAX_CREDENTIALS, Part, Phase};
use crate::domain::suspension::Selection;
use crate::domain::units::later;
use crate::ports::{Found, Issued, Tenant};

impl Identities {
    /// Issues another credential. Earlier ones keep working.
    pub async fn rotate(
        self: &Arc<Self>,
        actor: &Actor,
        region: &str,
        id: &str,
        ttl: Option<Duration>,
    ) -> Result<(Identity, Issued), Error> {
        self.audited_on(
            actor,
            Lane::Change,
            Change::new("rotate", region, Some(id)),
            move |this, seen, change| {
                Box::pin(async move {
                    check_may_rotate(&seen)?;
                    let reissue = this.reissue(&seen.id, ttl, AtCap::Refuse);
                    let (record, issued) = this.turns.change(&seen.id, reissue).await?;
                    change.credential = Some(issued.id.clone());
                    Ok((record, issued))
                })
            },
        )
        .await
    }

    /// Adds a credential to an identity that is in use.
    pub(super) async fn reissue(
        &self,
        id: &str,
        ttl: Option<Duration>,
        at_cap: AtCap<'_>,
    ) -> Result<(Identity, Issued), Error> {
        let reissue = async {
            let mut job = self.fresh_job(id).await?;
            check_may_issue(&job.record)?;
            let issued = job.reissue(ttl, at_cap).await?;
            Ok((job.record, issued))
        };
        self.turns.access(id, reissue).await
    }
}

/// Whether it has been made, and is not on its way out.
pub fn check_in_use(record: &Identity) -> Result<(), Error> {
    match record.phase {
        _ if record.has_expired(Timestamp::now()) => Err(Error::Expired),
        Phase::Provisioning => Err(Error::Unfinished),
        Phase::Deprovisioning => Err(Error::BeingDeleted),
        Phase::Provisioned => Ok(()),
    }
}

fn check_may_issue(record: &Identity) -> Result<(), Error> {
    check_in_use(record)?;
    if record.is_to_be_suspended() {
        return Err(Error::Suspended);
    }
    // The new credential would go with the others.
    if record.revocation.is_some() || record.is_revocation_requested() {
        return Err(Error::Busy);
    }
    Ok(())
}

fn check_may_rotate(record: &Identity) -> Result<(), Error> {
    check_may_issue(record)?;
    match record.live_credentials(Timestamp::now()).count() {
        _ if record.declared => Err(Error::Declared),
        MAX_CREDENTIALS.. => Err(Error::TooManyCredentials),
        _ => Ok(()),
    }
}

/// What to do when an identity already has all the credentials that it may.
#[derive(Clone, Copy)]
pub enum AtCap<'a> {
    Refuse,
    RevokeOldest { except: Option<&'a str> },
}

/// A credential about to be issued.
pub struct Plan {
    name: String,
    /// The IDs of what goes first: the expired, and the oldest at the cap.
    doomed: Selection,
}

/// A credential that the cloud has made, and that is not yet recorded.
type Minted = (Credential, Issued);

impl Plan {
    pub async fn carry_out(
        &self,
        tenant: &dyn Tenant,
        record: &Identity,
        ttl: Option<Duration>,
    ) -> Result<Minted, Error> {
        if !self.doomed.ids.is_empty() {
            tenant.delete_credentials(&self.doomed).await?;
        }
        let created = Timestamp::now();
        let whole_seconds = TimestampRound::new().smallest(Unit::Second).mode(RoundMode::Ceil);
        let expires = ttl.map(|ttl| later(created, ttl).round(whole_seconds).unwrap_or(created));
        let network = record.external_network_id.as_deref();
        let outcome = tenant.issue_credential(&self.name, expires, network).await;
        if outcome.as_ref().is_err_and(|error| !error.is_refusal()) {
            self.take_back(tenant).await;
        }
        let issued = outcome?;
        Ok((Credential { id: issued.id.clone(), created, expires, replaced: None }, issued))
    }

    /// Deletes the credential, if it was made. If this fails, it is recorded later instead.
    async fn take_back(&self, tenant: &dyn Tenant) {
        if let Err(error) = tenant.delete_credentials(&Selection::of([self.name.clone()])).await {
            tracing::warn!(%error, "a credential that nobody got may remain");
        }
    }
}

impl Job {
    async fn reissue(&mut self, ttl: Option<Duration>, at_cap: AtCap<'_>) -> Result<Issued, Error> {
        let tenant = self.sign_in_again().await?;
        self.sync_credentials(&*tenant).await?;
        let plan = self.plan_credential(at_cap);
        self.save().await?;
        let plan = plan?;
        let minted = plan.carry_out(&*tenant, &self.record, ttl).await?;
        self.record_issue(&plan, minted).await
    }

    /// Makes the record list the credentials that the cloud has, without storing it.
    pub async fn sync_credentials(&mut self, tenant: &dyn Tenant) -> Result<(), Error> {
        let mut actual = tenant.credentials(Timestamp::now()).await?;
        let recorded = &mut self.record.credentials;
        recorded.retain(|known| actual.iter().any(|credential| credential.id == known.id));
        actual.retain(|credential| recorded.iter().all(|known| known.id != credential.id));
        recorded.extend(actual);
        self.record.pending_credential = None;
        self.record.attempted.take_if(|_| self.record.phase == Phase::Provisioned);
        Ok(())
    }

    /// Names the next credential in the record, which must be stored before it is issued.
    pub fn plan_credential(&mut self, at_cap: AtCap) -> Result<Plan, Error> {
        let now = Timestamp::now();
        let mut kept: Vec<_> = self.record.live_credentials(now).collect();
        while kept.len() >= MAX_CREDENTIALS {
            let AtCap::RevokeOldest { except } = at_cap else {
                return Err(Error::TooManyCredentials);
            };
            kept.remove(usize::from(Some(kept[0].id.as_str()) == except));
        }
        let spent = self.record.credentials.iter().filter(|it| !kept.contains(it));
        let doomed = Selection::of(spent.map(|credential| credential.id.clone()));
        let name = format!("regiond-{}", Uuid::new_v4());
        self.record.pending_credential = Some(name.clone());
        self.record.attempted = Some(now);
        Ok(Plan { name, doomed })
    }

    /// The last step of a creation or a rotation. A credential is recorded before anyone gets it.
    pub async fn record_issue(
        &mut self,
        plan: &Plan,
        (credential, issued): Minted,
    ) -> Result<Issued, Error> {
        self.record.credentials.push(credential);
        self.record.phase = Phase::Provisioned;
        self.record.adopting = false;
        self.record.pending_credential = None;
        self.record.attempted = None;
        self.record.credentials.retain(|credential| !plan.doomed.has(&credential.id));
        self.save().await.map(|()| issued)
    }

    /// It never enables what someone has disabled.
    async fn sign_in_again(&mut self) -> Result<Box<dyn Tenant>, Error> {
        let objects = self.inspect().await?;
        let usable = |part, found: Option<Found>| match found {
            None => Err(Error::Gone(part)),
            Some(Found { enabled: false, .. }) => Err(Error::Disabled(part)),
            Some(Found { id, .. }) => Ok(id),
        };
        let project_id = usable(Part::Project, objects.project)?;
        let login = self.tenancy.reset_password(&usable(Part::User, objects.user)?).await?;
        Ok(self.tenancy.sign_in(login, Some(&project_id)))
    }
}
