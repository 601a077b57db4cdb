//! A project's Nova quotas, in every region of the catalog.
//!
//! A Nova that uses unified limits answers 200 to a change and ignores it. So only what is read
//! back counts, and a change that had no effect is then made in Keystone.

use futures::future::join_all;
use serde_json::json;
use url::Url;

use super::keystone::Keystone;
use super::limits::{self, Limits};
use super::project_access::Access;
use crate::domain::quota::{CloudDefaults, GROUP_MEMBERS, NovaQuotas, QuotaChange, Quotas};
use crate::domain::text::enumerate;
use crate::ports::{CloudError, ProjectAccess};
use crate::provider::openstack::client::call::{Error, Service, Tolerate};
use crate::provider::openstack::client::session::Session;

const NEEDS_OVERRIDE: &str = "Nova's policy rule os_compute_api:os-quota-sets:update must allow \
    \"role:manager and project_id:%(project_id)s\", or else remove identity.quotas";

/// What a new project gets in the Region's own part of the catalog.
pub async fn defaults(session: &Session) -> Result<CloudDefaults, Error> {
    let token = session.token().await?;
    let region = token.catalog.region(session.address())?.unwrap_or_default();
    let project_id = token.project_id.as_deref().unwrap_or_default();
    let call = Service::Nova.get(&["os-quota-sets", project_id, "defaults"]);
    let (quotas, limits) =
        tokio::join!(session.fetch::<NovaQuotas>(&call, "quota_set"), Limits::of(session, region));
    let (mut quotas, registered) = (quotas?, limits?.map(|it| it.registered).unwrap_or_default());
    // Nova shows a limit that is not registered as 0, whether or not it enforces one.
    for (name, quota) in [(limits::CORES, &mut quotas.cores), (limits::RAM, &mut quotas.ram)] {
        if *quota == 0 && !registered.is_empty() && !registered.contains_key(name) {
            *quota = -1;
        }
    }
    Ok(CloudDefaults { quotas, registered })
}

/// The service account's stay in one project, for the sake of its quotas.
pub struct ProjectQuotas<'a> {
    access: Access,
    project_id: &'a str,
}

/// A catalog region, and its Nova.
type Nova = (String, Url);

impl<'a> ProjectQuotas<'a> {
    /// `role` is `manager` to change them. The identity's own user never gets that.
    pub async fn enter(
        keystone: &Keystone,
        project_id: &'a str,
        role: &str,
    ) -> Result<Self, Error> {
        Ok(Self { access: Access::with_role(keystone, project_id, role).await?, project_id })
    }

    /// `home` is the account's session in its own project.
    pub async fn set(self, quotas: Quotas, home: &Session) -> Result<(), CloudError> {
        let outcome = self.everywhere(|nova| self.set_in(nova, quotas, home)).await;
        self.access.leave().await?;
        outcome.map(drop)
    }

    /// Our role stays, as each one that is revoked makes Keystone drop its whole cache of tokens.
    pub async fn changes(self, expected: Quotas) -> Result<Vec<QuotaChange>, CloudError> {
        Ok(self.everywhere(|nova| self.changes_in(nova, expected)).await?.concat())
    }

    /// Returns the project to the cloud's defaults, but for `kept`.
    pub async fn reset(self, kept: Quotas, home: &Session) -> Result<(), CloudError> {
        let outcome = self.everywhere(|nova| self.reset_in(nova, kept, home)).await;
        self.access.leave().await?;
        outcome.map(drop)
    }

    /// Whether the policies would let us set `quotas`. It changes none, and needs our own project.
    ///
    /// Returns `false` if it proved nothing, because another probe gave the borrowed role back.
    pub async fn probe(self, quotas: Quotas, home: &Session) -> Result<bool, CloudError> {
        let outcome = self.everywhere(|nova| self.probe_in(nova, quotas, home)).await;
        let is_denied = matches!(outcome, Err(CloudError::Denied(_)));
        if is_denied && !self.access.session.renew().await?.has_any_role(&["manager"]) {
            return Ok(false);
        }
        if !home.token().await?.has_any_role(&["manager"]) {
            self.access.leave().await?;
        }
        outcome.map(|_| true)
    }

    /// Keystone drops a project's unified limits with the project.
    pub async fn clear(self) -> Result<(), CloudError> {
        let clear = |(_, endpoint): Nova| {
            let call = Service::Nova.delete(&["os-quota-sets", self.project_id]).at(&endpoint);
            let session = &self.access.session;
            async move { session.send(&call).await.map(drop) }
        };
        let outcome = self.everywhere(clear).await;
        self.access.leave().await?;
        outcome.map(drop)
    }

    async fn everywhere<T, Work>(&self, work: impl Fn(Nova) -> Work) -> Result<Vec<T>, CloudError>
    where
        Work: Future<Output = Result<T, Error>>,
    {
        let session = &self.access.session;
        let novas = session.token().await?.catalog.everywhere(Service::Nova, session.address())?;
        if novas.is_empty() {
            return Err(CloudError::Refused("the project's catalog has no Nova".to_owned()));
        }
        let outcomes = join_all(novas.iter().cloned().map(work)).await;
        let place = |(outcome, (region, _)): (Result<T, Error>, &Nova)| {
            outcome.map_err(|error| match novas.len() {
                1 => error.into(),
                _ => CloudError::from(error).within(&format!("the quotas in {region}")),
            })
        };
        outcomes.into_iter().zip(&novas).map(place).collect()
    }

    async fn changes_in(
        &self,
        (region, endpoint): Nova,
        expected: Quotas,
    ) -> Result<Vec<QuotaChange>, Error> {
        let call = Service::Nova.get(&["os-quota-sets", self.project_id]).at(&endpoint);
        Ok(expected.changes(&region, &self.access.session.fetch(&call, "quota_set").await?))
    }

    async fn probe_in(
        &self,
        (region, endpoint): Nova,
        quotas: Quotas,
        home: &Session,
    ) -> Result<(), Error> {
        if let Some(limits) = Limits::of(home, &region).await? {
            return limits.probe(quotas).await;
        }
        let call = Service::Nova.put(&["os-quota-sets", self.project_id], json!({"quota_set": {}}));
        let sent = self.access.session.send(&call.at(&endpoint)).await;
        sent.map(drop).map_err(|error| error.advise(403, NEEDS_OVERRIDE))
    }

    async fn reset_in(&self, nova: Nova, kept: Quotas, home: &Session) -> Result<(), Error> {
        let call = Service::Nova.delete(&["os-quota-sets", self.project_id]).at(&nova.1);
        self.access.session.send(&call).await.tolerate(403)?;
        if let Some(limits) = Limits::of(home, &nova.0).await? {
            limits.reset(&self.access.session, self.project_id, kept).await?;
        }
        if kept.is_empty() { Ok(()) } else { self.set_in(nova, kept, home).await }
    }

    async fn set_in(&self, nova: Nova, quotas: Quotas, home: &Session) -> Result<(), Error> {
        let mut fields = json!(quotas);
        // A quota may go below what is in use, as a unified limit can. Running servers stay.
        fields["force"] = true.into();
        if let Some(instances) = quotas.instances {
            fields[GROUP_MEMBERS] = instances.into();
        }
        let call =
            Service::Nova.put(&["os-quota-sets", self.project_id], json!({"quota_set": fields}));
        let refusal = match self.access.session.send(&call.at(&nova.1)).await {
            Err(error) if !error.is(403) => return Err(error),
            outcome => outcome.err(),
        };
        let mut changes = self.changes_in(nova.clone(), quotas).await?;
        if changes.is_empty() && quotas.cores.is_none() {
            return Ok(());
        }
        let limits = Limits::of(home, &nova.0).await?;
        if changes.is_empty() && !limits.as_ref().is_some_and(|it| it.would_hide_dedicated(quotas))
        {
            return Ok(());
        }
        let fix = match (limits, refusal) {
            (None, Some(refusal)) => return Err(refusal.advise(403, NEEDS_OVERRIDE)),
            (None, None) => {
                "Nova answers 200 and keeps no quota of its own, so check its \
                [quota] driver, or else remove identity.quotas"
            }
            (Some(limits), _) => {
                limits.set(&self.access.session, self.project_id, quotas).await?;
                changes = self.changes_in(nova, quotas).await?;
                match changes.iter().all(|change| change.name == GROUP_MEMBERS) {
                    true => {
                        "under unified limits only a cloud admin can raise that, for all \
                        projects, as the registered limit server_group_members"
                    }
                    false => NEEDS_OVERRIDE,
                }
            }
        };
        match changes.is_empty() {
            true => Ok(()),
            false => Err(Error::from(CloudError::Refused(format!(
                "the cloud did not apply the quotas: {}; {fix}",
                enumerate(&changes)
            )))),
        }
    }
}
