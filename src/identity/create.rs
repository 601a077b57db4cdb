//! Making an identity exactly once.

use std::sync::Arc;
use std::time::Duration;

use governor::clock::Clock;
use jiff::Timestamp;
use uuid::Uuid;

use super::credentials::AtCap;
use super::gpus;
use super::{Actor, Change, CreateRequest, Error, Identities, Lane};
use crate::catalog::Region;
use crate::domain::access::{Caller, Role};
use crate::domain::deletion::{Consent, Report};
use crate::domain::gpu_quota::IdentityGpus;
use crate::domain::identity::{Identity, Phase};
use crate::domain::limits::Allotment;
use crate::domain::taint::untolerated;
use crate::domain::units::later;
use crate::ports::{Cloud, CloudError, CloudRole, Issued};

/// A key can name an identity that is on its way out; the next round then makes a new one.
const MAX_ROUNDS: usize = 3;

/// What asks for an identity.
pub enum Source {
    Request,
    Manifest,
}

impl Identities {
    /// Creates an identity, or resumes or returns the one that the order's key names.
    pub async fn create(
        self: &Arc<Self>,
        actor: &Actor,
        region: Arc<Region>,
        wanted: CreateRequest,
    ) -> Result<(Identity, Issued), Error> {
        self.audited(
            actor,
            Lane::Change,
            Change::new("create", &region.meta.id, None),
            |this, actor, change| {
                Box::pin(async move {
                    let (record, issued) =
                        this.fulfil(&actor.caller, &region, &wanted, change).await?;
                    change.credential = Some(issued.id.clone());
                    Ok((record, issued))
                })
            },
        )
        .await
    }

    async fn fulfil(
        &self,
        caller: &Caller,
        region: &Region,
        wanted: &CreateRequest,
        change: &mut Change,
    ) -> Result<(Identity, Issued), Error> {
        let idempotency = wanted.idempotency(caller, &region.meta.id);
        // The store alone prevents twins. Queueing here keeps duplicates off the rate limit.
        let _queue = match &idempotency {
            Some(idempotency) => Some(self.turns.locks.acquire(&idempotency.key).await?),
            None => None,
        };
        for _ in 0..MAX_ROUNDS {
            let earlier = match &idempotency {
                Some(idempotency) => self.store.find_by_key(&idempotency.key).await?,
                None => None,
            };
            let (record, roles) = match earlier {
                Some(record) => (record, None),
                None => {
                    let (record, roles) =
                        self.admit(caller, region, wanted, Source::Request).await?;
                    let record = Identity { idempotency: idempotency.clone(), ..record };
                    (self.insert(region, record).await?, Some(roles))
                }
            };
            // It may since have gone to an organization that the caller is not in.
            if record.idempotency != idempotency || !caller.manages(&record) {
                return Err(Error::KeyReused);
            }
            change.identity = Some(record.id.clone());
            let advance =
                self.advance(&record.id, roles, wanted.credential_ttl, &mut change.report);
            if let Some(done) = self.turns.change(&record.id, advance).await? {
                return Ok(done);
            }
        }
        Err(Error::Busy)
    }

    /// Stores a new record, unless its organization has no room for it, or its project is taken.
    pub(super) async fn insert(
        &self,
        region: &Region,
        record: Identity,
    ) -> Result<Identity, Error> {
        let (organization, adopted) = (record.organization.clone(), record.project_id.clone());
        let limits = self.limits_of(organization.as_deref(), record.peer.as_deref())?;
        let key = record.idempotency.as_ref().map(|it| it.key.clone());
        let wanted = Allotment { key, ..Allotment::of(&record) };
        let insert = async {
            let Some(project_id) = adopted else {
                return self.insert_within_cap(region, record).await;
            };
            let adopt = async {
                self.check_adoptable(region, &project_id).await?;
                Ok(self.store.insert(record).await?)
            };
            self.turns.change(&format!("project {project_id}"), adopt).await
        };
        self.within_limits(organization.as_deref(), &limits, &wanted, Box::pin(insert)).await?
    }

    /// A hub's creations in a region take turns to count and insert, so that none slips past.
    async fn insert_within_cap(
        &self,
        region: &Region,
        record: Identity,
    ) -> Result<Identity, Error> {
        let Some((hub, cap)) = record.peer.clone().zip(region.meta.sharing.max_identities) else {
            return Ok(self.store.insert(record).await?);
        };
        let insert = async {
            let mut all = self.store.list(&record.region).await?;
            // Another replica may just have stored this very request.
            all.retain(|it| {
                it.peer == record.peer
                    && (it.idempotency.is_none() || it.idempotency != record.idempotency)
            });
            if all.len() >= cap as usize {
                return Err(Error::CapReached(cap));
            }
            Ok(self.store.insert(record).await?)
        };
        self.turns.change(&format!("cap {} {hub}", region.meta.id), insert).await
    }

    /// Settles all that can be refused without changing anything.
    pub(super) async fn admit(
        &self,
        caller: &Caller,
        region: &Region,
        wanted: &CreateRequest,
        source: Source,
    ) -> Result<(Identity, Vec<CloudRole>), Error> {
        if region.meta.deleting {
            return Err(Error::RegionDeleting);
        }
        let Cloud { tenancy, settings } = region.cloud()?;
        // Not the taint of a region that is not ready: the cloud's own answer says more than that.
        if let Some(taint) = untolerated(&region.meta.taints, &wanted.tolerations) {
            return Err(Error::Tainted(taint.clone()));
        }
        let organization = self.directory().choose(caller, wanted.organization.as_deref())?;
        let limits = self.limits_of(organization.as_deref(), caller.hub())?;
        let (policy, asked) = (&settings.identities, wanted.gpus.clone());
        // A project that is in use keeps the quotas that it has, but for those that are asked for.
        let (quotas, asked) = match &wanted.adopt {
            None => (policy.quotas.grant(wanted.quotas)?, asked.or(policy.gpus.default.clone())),
            Some(_) if !caller.holds(Role::Admin) => return Err(Error::ADOPTION_FORBIDDEN),
            Some(_) => (
                policy.quotas.check(wanted.quotas).map(|()| wanted.quotas)?,
                gpus::stated(&limits, asked)?,
            ),
        };
        let gpus =
            IdentityGpus { quota: gpus::grant(region, &limits, asked)?, ..IdentityGpus::default() };
        settings.identities.check_roles().map_err(CloudError::Refused)?;
        let network = region.snapshot()?.networks.items().first();
        if network.is_none() && settings.networks.is_selective() {
            return Err(Error::NoExternalNetwork);
        }
        // Manifests are no one caller's. Their controller bounds how many are made at once.
        if let Source::Request = source {
            self.check_rate(caller)?;
        }
        tenancy.check_account().await?;
        let roles = tenancy.resolve_roles(&settings.identities.roles).await;
        let roles = roles.inspect_err(|_| tenancy.distrust_probe())?;

        let project_name = match &wanted.adopt {
            Some(project_id) => Some(self.check_adoptable(region, project_id).await?),
            None => None,
        };

        let (id, now) = (Uuid::new_v4().to_string(), Timestamp::now());
        let record = Identity {
            name: wanted.name.clone().or(project_name).unwrap_or_else(|| id.clone()),
            id,
            region: region.meta.id.clone(),
            owner: caller.as_owner(),
            peer: caller.hub().map(str::to_owned),
            organization,
            adopted: wanted.adopt.is_some(),
            adopting: wanted.adopt.is_some(),
            project_id: wanted.adopt.clone(),
            gpus,
            created: now,
            expires: wanted.ttl.map(|ttl| later(now, ttl)),
            purge_on_expiry: wanted.purge,
            tags: wanted.tags.clone(),
            quotas,
            realm: tenancy.realm().await?,
            attempted: Some(now),
            external_network_id: network.map(|network| network.id.clone()),
            ..Identity::default()
        };
        Ok((record, roles))
    }

    fn check_rate(&self, caller: &Caller) -> Result<(), Error> {
        self.creations.retain_recent();
        let who = (caller.name.clone(), caller.hub().map(str::to_owned));
        self.creations.check_key(&who).map_err(|denial| Error::TooManyCreations {
            per_minute: self.limits.creations_per_minute.get(),
            wait: denial.wait_time_from(self.creations.clock().now()),
        })
    }

    /// Takes an identity to a working credential. `None` means that it no longer exists.
    async fn advance(
        &self,
        id: &str,
        roles: Option<Vec<CloudRole>>,
        credential_ttl: Option<Duration>,
        report: &mut Report,
    ) -> Result<Option<(Identity, Issued)>, Error> {
        let Some(record) = self.store.get(id).await? else { return Ok(None) };
        if record.has_expired(Timestamp::now()) {
            return Err(Error::Expired);
        }
        match record.phase {
            Phase::Provisioning => {
                let mut job = self.job(record).await?;
                let issued = job.provision_or_undo(roles, credential_ttl, report).await?;
                Ok(Some((job.record, issued)))
            }
            Phase::Provisioned => self
                .reissue(id, credential_ttl, AtCap::RevokeOldest { except: None })
                .await
                .map(Some),
            Phase::Deprovisioning => {
                self.job(record).await?.delete(Consent::default(), report).await.map(|()| None)
            }
        }
    }
}
