//! Running a deletion in its turn, and a forced one's end of access ahead of its turn.

use std::sync::Arc;

use futures::FutureExt;
use jiff::Timestamp;

use super::job::note_failure;
use super::{Actor, Change, Error, Identities, Lane};
use crate::domain::access::Role;
use crate::domain::deletion::{Consent, Report};
use crate::domain::identity::Identity;
use crate::ports::StoreError;

/// Each conflict means that another change wrote the record, and few write it more often.
const TRIES: usize = 5;

impl Identities {
    /// What [`Identities::delete`] would do. It takes a turn, as it borrows roles on the project.
    pub async fn preview_deletion(
        self: &Arc<Self>,
        actor: &Actor,
        region: &str,
        id: &str,
        consent: Consent,
    ) -> Result<Report, Error> {
        check_allowed(actor, consent)?;
        let ticket = self.admission.enter(Lane::Change, &actor.caller, region)?;
        let (this, seen) = (self.clone(), self.get(&actor.caller, region, id).await?);
        self.detach(async move {
            let _ticket = ticket;
            let preview = async {
                let record = this.reread(&seen).await?.ok_or(Error::UnknownIdentity)?;
                this.job(record).await?.preview(consent).await
            };
            this.turns.change(&seen.id, preview).await
        })
        .await
    }

    /// Returns once the cloud and the store hold nothing of the identity.
    pub async fn delete(
        self: &Arc<Self>,
        actor: &Actor,
        region: &str,
        id: &str,
        consent: Consent,
    ) -> Result<Report, Error> {
        let change = Change::new(consent.action(), region, Some(id));
        if let Err(error) = check_allowed(actor, consent) {
            return self.audit(actor, change, Err(error));
        }
        self.audited_on(actor, Lane::Change, change, move |this, seen, change| {
            Box::pin(async move {
                // A forced one records its consent ahead of its turn, so the cleanup may finish it.
                let is_forced = is_forced(&seen, consent);
                let did_it = this.run_deletion(seen, Some(consent), &mut change.report).await?;
                (did_it || is_forced).then(|| change.report.clone()).ok_or(Error::UnknownIdentity)
            })
        })
        .await
    }

    /// Returns `false` if someone else finished the deletion first. With nothing `asked`, it does
    /// only what the record calls for, and returns `false` too if that has changed.
    pub(super) async fn run_deletion(
        &self,
        seen: Identity,
        asked: Option<Consent>,
        report: &mut Report,
    ) -> Result<bool, Error> {
        let (is_asked, asked) = (asked.is_some(), asked.unwrap_or_default());
        let is_forced = is_forced(&seen, asked);
        let _running = is_forced.then(|| self.forced.mark_in_use(&seen.id));
        // The change that has the turn may be waiting for a service that hangs.
        let force =
            async { if is_forced { self.force(&seen, asked).await } else { Ok(()) } }.shared();
        let delete = async {
            // A change of access or a drift check needs no turn to write the record.
            for _ in 0..TRIES {
                let forced = force.clone().await;
                let Some(mut record) = self.reread(&seen).await? else { return Ok(false) };
                if !is_asked && !record.is_leaving(Timestamp::now()) {
                    return Ok(false);
                }
                let job = match forced {
                    Ok(()) => self.job(record.clone()).await,
                    Err(error) => Err(error),
                };
                if let (Err(error), true) = (&job, record.is_leaving(Timestamp::now())) {
                    note_failure(&*self.store, &mut record, error).await;
                }
                match job?.delete(asked, report).await {
                    Err(Error::Store(StoreError::Conflict)) => {}
                    outcome => return outcome.map(|()| true),
                }
            }
            Err(Error::Busy)
        };
        tokio::join!(self.turns.change(&seen.id, delete), force.clone()).0
    }

    /// This needs no turn. Every write is conditional, so it only makes a change under way fail.
    pub(super) async fn force(&self, seen: &Identity, asked: Consent) -> Result<(), Error> {
        for _ in 0..TRIES {
            let Some(record) = self.reread(seen).await? else { return Ok(()) };
            match self.job(record).await?.force_if_due(asked).await {
                Err(Error::Store(StoreError::Conflict)) => {}
                outcome => return outcome,
            }
        }
        Err(Error::Busy)
    }

    /// `None` if the identity is gone, even if a manifest has since made another of its name.
    async fn reread(&self, seen: &Identity) -> Result<Option<Identity>, Error> {
        Ok(self.store.get(&seen.id).await?.filter(|record| record.created == seen.created))
    }
}

/// By this request, an earlier one, or its expiry.
fn is_forced(record: &Identity, asked: Consent) -> bool {
    asked.force || record.consent(Timestamp::now()).force
}

/// A hub's admins are only provisioners here, and what is abandoned stays in the site's cloud.
fn check_allowed(actor: &Actor, consent: Consent) -> Result<(), Error> {
    match consent.abandon && !actor.caller.holds(Role::Admin) {
        true => Err(Error::ABANDON_FORBIDDEN),
        false => Ok(()),
    }
}
