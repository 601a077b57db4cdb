//! Suspending, resuming and revoking, which is what people do when a credential has leaked.
//!
//! These call only Keystone, and take only the identity's turn for access. A suspension disables the
//! user, so the project stays as it is, and can still be surveyed, changed and deleted.

use std::sync::Arc;

use jiff::Timestamp;

use super::job::Job;
use super::{Actor, Change, Error, Identities, Lane};
use crate::domain::identity::{Identity, Part, Phase};
use crate::domain::suspension::{AccessStep, Selection, Suspension, TtlChange};
use crate::ports::{Found, StoreError};

/// A deletion or a drift check may write the record meanwhile, and none writes it more often.
const TRIES: usize = 5;

/// What a caller can ask of an identity's access.
#[derive(Clone, Debug)]
pub enum AccessChange {
    Suspend,
    Resume,
    Revoke(Selection),
}

impl AccessChange {
    /// Its name in the audit log.
    pub fn action(&self) -> &'static str {
        match self {
            Self::Suspend => "suspend",
            Self::Resume => "resume",
            Self::Revoke(Selection { all: true, .. }) => "revoke_all",
            Self::Revoke(_) => "revoke",
        }
    }
}

impl Identities {
    /// Returns the identity once Keystone has made the change.
    pub async fn change_access(
        self: &Arc<Self>,
        actor: &Actor,
        region: &str,
        id: &str,
        asked: AccessChange,
    ) -> Result<Identity, Error> {
        self.audited_on(
            actor,
            Lane::Access,
            Change::new(asked.action(), region, Some(id)),
            |this, seen, change| {
                Box::pin(async move {
                    if let AccessChange::Revoke(Selection { ids, .. }) = &asked {
                        // An unknown ID is not logged: it may be a secret pasted in the wrong place.
                        let is_known =
                            |id: &String| seen.credentials.iter().any(|known| known.id == *id);
                        if !ids.iter().all(is_known) {
                            return Err(Error::UnknownCredential);
                        }
                        change.credential = ids.first().cloned();
                    }
                    this.apply_to_access(&seen.id, &asked).await
                })
            },
        )
        .await
    }

    pub(super) async fn apply_to_access(
        &self,
        id: &str,
        asked: &AccessChange,
    ) -> Result<Identity, Error> {
        let work = async {
            for _ in 0..TRIES {
                let mut job = self.fresh_job(id).await?;
                match job.change_access(asked).await {
                    Err(Error::Store(StoreError::Conflict)) => {}
                    outcome => return outcome.map(|()| job.record),
                }
            }
            Err(Error::Busy)
        };
        self.turns.access(id, work).await
    }

    /// Does what a manifest asks for, or what a change that was cut short still owes.
    pub(super) async fn take_access_step(&self, id: &str) -> Result<(), Error> {
        let work = async {
            let Some(record) = self.store.get(id).await? else { return Ok(()) };
            let Some(step) = record.access_step(Timestamp::now()) else { return Ok(()) };
            let change = Change::new(step.into(), &record.region, Some(id));
            let outcome = async {
                let mut job = self.job(record).await?;
                let outcome = job.take_access_step(step).await;
                if let (Err(error), Phase::Provisioned) = (&outcome, job.record.phase) {
                    self.note_access_failure(id, error).await;
                }
                outcome
            };
            match outcome.await {
                // Nobody asked for these, and they change nothing that a caller has.
                Ok(()) if matches!(step, AccessStep::PublishTtl | AccessStep::Settle) => Ok(()),
                outcome => self.audit(&Actor::daemon(), change, outcome),
            }
        };
        self.turns.access(id, work).await
    }

    /// On the record as it is stored, since the job's may have changes that did not take effect.
    async fn note_access_failure(&self, id: &str, error: &Error) {
        if let Ok(Some(mut record)) = self.store.get(id).await {
            super::job::note_failure(&*self.store, &mut record, error).await;
        }
    }
}

impl Job {
    async fn change_access(&mut self, asked: &AccessChange) -> Result<(), Error> {
        if self.record.phase == Phase::Provisioning {
            return Err(Error::Unfinished);
        }
        match asked {
            AccessChange::Suspend => self.suspend(false).await,
            AccessChange::Resume => self.resume().await,
            AccessChange::Revoke(credentials) => self.revoke(credentials.clone()).await,
        }
    }

    async fn take_access_step(&mut self, step: AccessStep) -> Result<(), Error> {
        match step {
            AccessStep::Suspend => {
                self.suspend(self.record.suspension.is_none_or(|it| it.by_manifest)).await
            }
            AccessStep::RevokeAll => self.revoke_as_requested().await,
            AccessStep::FinishRevocation => self.revoke(Selection::default()).await,
            AccessStep::SetTtl => {
                self.record.set_ttl(self.record.requested.ttl.flatten(), Timestamp::now());
                self.save().await
            }
            AccessStep::PublishTtl => self.publish_ttl().await,
            AccessStep::Resume => self.resume().await,
            AccessStep::Settle => self.settle_access().await,
        }
    }

    async fn publish_ttl(&mut self) -> Result<(), Error> {
        if let (Some(user), Some(time)) = (self.find(Part::User).await?, self.record.ttl_changed) {
            let change = TtlChange { time, expires: self.record.expires };
            self.tenancy.publish_ttl(&user.id, &self.mark, change).await?;
        }
        self.record.ttl_unpublished = false;
        self.settle_access().await
    }

    async fn revoke_as_requested(&mut self) -> Result<(), Error> {
        self.revoke(Selection::ALL).await?;
        self.record.credential_generation = self.record.requested.credential_generation;
        self.save().await
    }

    /// The identity's user, unless it is gone or its project is. It then has no access to change.
    ///
    /// A project that cannot be looked up is taken to exist, so that it holds up nothing here.
    pub(super) async fn user_with_project(&mut self) -> Result<Option<Found>, Error> {
        let (project, user) = tokio::join!(self.find(Part::Project), self.find(Part::User));
        let user = user?;
        self.observe(Part::User, user.as_ref());
        if let Ok(project) = &project {
            self.observe(Part::Project, project.as_ref());
        }
        Ok(user.filter(|_| project != Ok(None)))
    }

    pub(super) async fn set_enabled(
        &mut self,
        part: Part,
        id: &str,
        enabled: bool,
    ) -> Result<(), Error> {
        self.tenancy.set_enabled(part, id, enabled).await?;
        self.observe(part, Some(&Found { id: id.to_owned(), enabled }));
        Ok(())
    }

    /// Stores the record after a change of access that went through.
    pub(super) async fn settle_access(&mut self) -> Result<(), Error> {
        self.record.failure.take_if(|_| self.record.phase == Phase::Provisioned);
        self.save().await
    }

    async fn suspend(&mut self, by_manifest: bool) -> Result<(), Error> {
        let user = self.user_with_project().await?;
        // An unfinished revocation has enabled the user only for its own sake.
        let is_disabled =
            user.as_ref().is_some_and(|it| !it.enabled) || self.record.revocation.is_some();
        let user_was_disabled =
            self.record.suspension.map_or(is_disabled, |it| it.user_was_disabled);
        self.record.suspension = Some(Suspension { by_manifest, user_was_disabled });
        if let Some(Found { id, enabled: true }) = user {
            self.save().await?;
            self.set_enabled(Part::User, &id, false).await?;
        }
        self.settle_access().await
    }

    async fn resume(&mut self) -> Result<(), Error> {
        let now = Timestamp::now();
        if self.record.consent(now).force {
            return Err(if self.record.has_expired(now) {
                Error::Expired
            } else {
                Error::BeingDeleted
            });
        }
        if self.record.requested.suspend {
            return Err(Error::SuspendedByManifest);
        }
        // Nothing that was to be revoked may come back to life.
        if self.record.is_revocation_requested() {
            self.revoke_as_requested().await?;
        } else if self.record.revocation.is_some() {
            self.revoke(Selection::default()).await?;
        }
        let user = self.user_with_project().await?;
        let is_ours = self.record.suspension.is_some_and(|it| !it.user_was_disabled);
        if let (Some(Found { id, enabled: false }), true) = (user, is_ours) {
            self.tenancy.outwait_revocation().await;
            // If this stops half way, the record makes the suspension due again.
            self.record.disabled.retain(|part| *part != Part::User);
            self.save().await?;
            let enabled = self.set_enabled(Part::User, &id, true).await;
            if matches!(&enabled, Err(Error::Cloud(cause)) if cause.is_refusal()) {
                self.observe(Part::User, Some(&Found { id, enabled: false }));
                self.save().await?;
            }
            enabled?;
        }
        self.record.suspension = None;
        self.settle_access().await
    }
}
