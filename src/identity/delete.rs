//! Deleting an identity: survey, decide, then act.
//!
//! The survey changes nothing, so a refused deletion leaves a running cluster as it was. The one
//! exception is a forced deletion, which ends the identity's access before it looks.
//!
//! Once nothing blocks, the order is: the record says so; the user is disabled, so that nothing new
//! appears; the project's contents go; another survey confirms it; the project goes, which kills
//! the credentials for good; then the key pairs, the user and the record.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::Error;
use super::job::Job;
use crate::domain::deletion::{Blocker, Consent, Item, Report, Resource, decide, dependent};
use crate::domain::identity::{Part, Phase};
use crate::domain::region::WantedRole;
use crate::domain::roles::is_forbidden;
use crate::ports::{CloudError, Found, KeystoneObjects, ProjectAccess, StoreError};

/// Services accept a cached token for a while after its user is disabled, so things can reappear.
const MAX_ROUNDS: usize = 6;
/// A record has to stay small. With more, an interrupted deletion needs its admin again.
const MAX_ABANDONED: usize = 500;

impl Job {
    /// What [`Job::delete`] would do.
    pub async fn preview(&self, asked: Consent) -> Result<Report, Error> {
        let mut objects = self.locate().await?;
        objects.project.take_if(|_| self.record.adopting);
        let mut report = match &objects.project {
            Some(project) => self.decide(&self.survey(project).await?, self.consent(asked)),
            None => Report::default(),
        };
        if objects.project.is_some() {
            report.blockers.extend(self.dependents(self.consent(asked)).await?);
        }
        for (part, found) in [(Part::Project, objects.project), (Part::User, objects.user)] {
            report.removes.extend(found.map(|found| self.item(part, &found)));
        }
        Ok(report)
    }

    /// Starts or resumes the deletion. `report` has what was done, even if it then fails.
    pub async fn delete(&mut self, asked: Consent, report: &mut Report) -> Result<(), Error> {
        let outcome = self.tear_down(self.consent(asked), report).await;
        if let (Err(error), Phase::Deprovisioning) = (&outcome, self.record.phase) {
            self.note_failure(error).await;
        }
        outcome
    }

    /// [`Job::force`], unless the only cause is an expiry that has been put off. A record from a
    /// backup would not know of that, so the cloud is asked.
    pub async fn force_if_due(&mut self, asked: Consent) -> Result<(), Error> {
        if self.record.released {
            return Ok(());
        }
        let is_expiry = !asked.force && !self.record.force;
        if let (true, Some(user_id)) = (is_expiry, &self.record.user_id)
            && let Some(change) = self.tenancy.published_ttl(user_id).await?
            && Some(change.time) > self.record.ttl_changed
        {
            self.record.ttl_changed = Some(change.time);
            self.record.expires = change.expires;
            self.save().await?;
        }
        match self.consent(asked).force {
            true => self.force(asked).await.map(drop),
            false => Ok(()),
        }
    }

    /// Records that the deletion is forced, and ends the identity's access. It needs only Keystone.
    async fn force(&mut self, asked: Consent) -> Result<KeystoneObjects, Error> {
        let committed = self.commit(self.consent(asked), &[]).await;
        // An expiry is on record already, so it need not wait for a store that cannot be written.
        // A conflict is another matter, as the `ttl` may just have been changed.
        let is_outdated = matches!(committed, Err(Error::Store(StoreError::Conflict)));
        if is_outdated || !self.record.has_expired(Timestamp::now()) {
            committed.clone()?;
        }
        let (project, user) = tokio::join!(self.find(Part::Project), self.find(Part::User));
        let mut user = user?;
        // Without its project a user has no access, and may have been enabled for its key pairs.
        if project != Ok(None) {
            self.end_access(&mut user).await?;
        }
        committed.and(Ok(KeystoneObjects { project: project?, user }))
    }

    fn decide(&self, survey: &[Resource], consent: Consent) -> Report {
        decide(survey, consent, &self.record.abandoned)
    }

    /// An empty project does not mean that Cluster API has finished with it.
    async fn dependents(&self, consent: Consent) -> Result<Vec<Blocker>, Error> {
        if consent.force || consent.abandon {
            return Ok(Vec::new());
        }
        Ok(self.store.dependents(&self.record).await?.into_iter().map(dependent).collect())
    }

    fn consent(&self, asked: Consent) -> Consent {
        asked.or(self.record.consent(Timestamp::now()))
    }

    /// From here on the deletion finishes by itself, as far as `consent` allows.
    async fn commit(&mut self, consent: Consent, abandons: &[Item]) -> Result<(), Error> {
        let before = self.record.clone();
        self.record.phase = Phase::Deprovisioning;
        self.record.force |= consent.force;
        // What a manifest allows is not copied, so that it can still be taken back.
        self.record.purge |= consent.purge && !before.consent(Timestamp::now()).purge;
        if consent.abandon && !abandons.is_empty() {
            self.record.abandoned = abandons.iter().take(MAX_ABANDONED).cloned().collect();
        }
        if self.record == before {
            return Ok(());
        }
        self.record.failure = None;
        self.save().await
    }

    /// Returns whether it still had any.
    async fn end_access(&self, user: &mut Option<Found>) -> Result<bool, Error> {
        let Some(user @ Found { enabled: true, .. }) = user else { return Ok(false) };
        self.tenancy.set_enabled(Part::User, &user.id, false).await?;
        user.enabled = false;
        Ok(true)
    }

    async fn tear_down(&mut self, consent: Consent, report: &mut Report) -> Result<(), Error> {
        if self.record.released {
            self.meter.close(&self.record).await?;
            return Ok(self.store.remove(&self.record).await?);
        }
        if self.record.adopting {
            self.commit(consent, &[]).await?;
            return self.undo_adoption(report).await;
        }
        let KeystoneObjects { project, mut user } =
            if consent.force { self.force(consent).await? } else { self.locate().await? };
        match project {
            None => {
                self.commit(consent, &[]).await?;
                report.abandons.clone_from(&self.record.abandoned);
            }
            Some(project @ Found { enabled: true, .. }) => {
                self.delete_project(&project, &mut user, consent, report).await?;
            }
            Some(_) if !consent.force => return Err(Error::Disabled(Part::Project)),
            Some(project) => {
                self.turns.access(&self.record.id, self.open_for_survey(&project)).await?;
                let outcome = self.delete_project(&project, &mut user, consent, report).await;
                if outcome.is_err()
                    && let Err(error) =
                        self.tenancy.set_enabled(Part::Project, &project.id, false).await
                {
                    tracing::warn!(identity = self.record.id, %error, "project left enabled");
                }
                outcome?;
            }
        }
        if let Some(user) = &user {
            self.delete_user(user, consent, report).await?;
        }
        self.meter.close(&self.record).await?;
        Ok(self.store.remove(&self.record).await?)
    }

    /// Only an enabled project can be surveyed. A revocation may have enabled its user meanwhile.
    async fn open_for_survey(&self, project: &Found) -> Result<(), Error> {
        self.end_access(&mut self.find(Part::User).await?).await?;
        Ok(self.tenancy.set_enabled(Part::Project, &project.id, true).await?)
    }

    async fn delete_user(
        &self,
        user: &Found,
        consent: Consent,
        report: &mut Report,
    ) -> Result<(), Error> {
        let access = self.tenancy.enter_as_user(&self.mark, &user.id).await?;
        let Report { blockers, removes, mut abandons } =
            self.decide(&access.survey().await?, consent);
        if !blockers.is_empty() {
            return Err(Error::Blocked(blockers));
        }
        access.remove(&removes, &mut report.removes).await?;
        access.leave().await?;
        self.tenancy.delete(Part::User, &user.id, &self.mark).await?;
        report.removes.push(self.item(Part::User, user));
        abandons.retain(|item| !report.abandons.contains(item));
        report.abandons.extend(abandons);
        Ok(())
    }

    async fn delete_project(
        &mut self,
        project: &Found,
        user: &mut Option<Found>,
        consent: Consent,
        report: &mut Report,
    ) -> Result<(), Error> {
        let dependents = self.dependents(consent).await?;
        if !dependents.is_empty() {
            return Err(Error::Blocked(dependents));
        }
        let access = self.enter(project).await?;
        let emptied = async {
            self.empty(&*access, user, consent, report).await?;
            self.read_last_usage(&*access).await
        };
        if let Err(error) = emptied.await {
            self.leave(&*access).await;
            return Err(error);
        }
        if !self.record.quotas.is_empty() || self.record.pending_quotas {
            self.tenancy.clear_quotas(&project.id).await?;
        }
        self.tenancy.delete(Part::Project, &project.id, &self.mark).await?;
        report.removes.push(self.item(Part::Project, project));
        Ok(())
    }

    /// Returns once a survey that was made with the access ended finds nothing to remove.
    async fn empty(
        &mut self,
        access: &dyn ProjectAccess,
        user: &mut Option<Found>,
        consent: Consent,
        report: &mut Report,
    ) -> Result<(), Error> {
        for _ in 0..MAX_ROUNDS {
            let Report { blockers, removes, abandons } =
                self.decide(&access.survey().await?, consent);
            if !blockers.is_empty() {
                return Err(Error::Blocked(blockers));
            }
            self.commit(consent, &abandons).await?;
            let is_outdated = self.end_access(user).await?;
            if removes.is_empty() && !is_outdated {
                report.abandons = abandons;
                return Ok(());
            }
            // A server that appeared meanwhile may need what the tenant made, but not our group.
            if !is_outdated || removes.iter().all(|item| item.name == self.mark.name()) {
                access.remove(&removes, &mut report.removes).await?;
            }
        }
        let message = "the project is not empty yet, as new things keep appearing in it";
        Err(CloudError::Unavailable(message.to_owned()).into())
    }

    /// All that a project holds, with nothing changed.
    pub async fn survey(&self, project: &Found) -> Result<Vec<Resource>, Error> {
        if !project.enabled {
            return Err(Error::Disabled(Part::Project));
        }
        let access = self.enter(project).await?;
        let survey = access.survey().await;
        self.leave(&*access).await;
        Ok(survey?)
    }

    /// Of all that a project holds, this removes only what its creation made.
    pub(super) async fn remove_own_server_group(
        &self,
        project: &Found,
        report: &mut Report,
    ) -> Result<(), Error> {
        let access = self.enter(project).await?;
        let remove = async {
            let items = access.survey().await?.into_iter().map(|resource| resource.item);
            let ours = Vec::from_iter(items.filter(|item| item.name == self.mark.name()));
            access.remove(&ours, &mut report.removes).await
        };
        let outcome = remove.await;
        self.leave(&*access).await;
        Ok(outcome?)
    }

    /// Takes the Region's roles as well as the record's, which may be older than the grants.
    async fn enter(&self, project: &Found) -> Result<Box<dyn ProjectAccess>, CloudError> {
        let configured = self.settings.identities.roles.iter().map(|role| role.name.as_str());
        let recorded = self.record.roles.iter().map(String::as_str);
        // With `admin` or `service`, a list could hold other projects' things.
        let names = configured.chain(recorded).filter(|name| !is_forbidden(name));
        let names: BTreeSet<&str> = names.chain(["member"]).collect();
        let wanted = |name: &str| WantedRole { name: name.to_owned(), optional: name != "member" };
        let wanted: Vec<_> = names.into_iter().map(wanted).collect();
        self.tenancy.enter(&project.id, &self.tenancy.resolve_roles(&wanted).await?).await
    }

    async fn leave(&self, access: &dyn ProjectAccess) {
        if let Err(error) = access.leave().await {
            tracing::warn!(identity = self.record.id, %error, "the survey's roles are left in place");
        }
    }

    pub(super) fn item(&self, part: Part, found: &Found) -> Item {
        Item {
            kind: part.to_string(),
            id: found.id.clone(),
            name: self.mark.name(),
            region: self.record.realm.region.clone().unwrap_or_default(),
        }
    }
}
