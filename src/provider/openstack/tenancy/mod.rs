//! [`Tenancy`] on a Keystone domain.

mod adoption;
mod client_config;
mod gpu_limits;
pub mod keystone;
mod limits;
pub mod marks;
mod project_access;
pub mod quotas;
pub mod readiness;
mod resources;
mod server_records;
mod tenant;
mod user_access;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use tokio::time::Instant;
use uuid::Uuid;

use self::gpu_limits::GpuLimits;
use self::keystone::{Ensured, Keystone};
use self::project_access::Access;
use self::quotas::ProjectQuotas;
use self::server_records::{NovaRecords, Readers, Way};
use self::tenant::OwnUser;
use self::user_access::UserAccess;
use super::client::call::Service;
use super::client::session::{Scope, Session, User};
use crate::domain::gpu_limits::ClassLimits;
use crate::domain::identity::{Identity, Mark, Part, Realm, Tag};
use crate::domain::quota::{QuotaChange, Quotas};
use crate::domain::region::{IdentityPolicy, WantedRole};
use crate::domain::suspension::TtlChange;
use crate::ports::{
    Adoptable, CloudError, CloudRole, Found, Login, ProjectAccess, ServerRecords, TaggedResource,
    Tenancy, Tenant,
};

/// A password change revokes tokens by the whole second, those issued just after it included.
pub const REVOCATION_WINDOW: Duration = Duration::from_millis(1050);
const PASSWORD_RULE: &str = "generated passwords have 36 characters, with both cases, digits and \
    a '!'; Keystone's [security_compliance] password_regex must allow that";
/// How long rights that passed a probe are taken to be as they were, unless a creation fails.
const RIGHTS_TRUSTED: Duration = Duration::from_hours(1);

pub struct Domain {
    keystone: Keystone,
    /// The account's session in its own project.
    home: Arc<Session>,
    readers: Arc<Readers>,
    /// The rules that last passed a probe, and when.
    probed: Mutex<Option<(IdentityPolicy, Instant)>>,
}

impl Domain {
    pub fn new(keystone: Keystone, home: Arc<Session>) -> Self {
        let readers = Arc::new(Readers::new(keystone.clone(), home.clone()));
        Self { keystone, home, readers, probed: Mutex::default() }
    }

    fn gpu_limits<'a>(&'a self, project_id: &'a str, wanted: &'a ClassLimits) -> GpuLimits<'a> {
        GpuLimits { keystone: &self.keystone, home: &self.home, project_id, wanted }
    }
}

#[async_trait]
impl Tenancy for Domain {
    async fn realm(&self) -> Result<Realm, CloudError> {
        let (token, address) =
            (self.keystone.session.token().await?, self.keystone.session.address());
        // Domain IDs are random and so outlast a change of address, but every cloud has `default`.
        let domain = match self.keystone.domain_id.as_str() {
            "default" => format!("default at {}", Service::Keystone.api_root(&address.endpoint)),
            id => id.to_owned(),
        };
        Ok(Realm { domain, region: token.catalog.region(address)?.map(str::to_owned) })
    }

    async fn holds(&self, mark: &Mark, identity: &Identity) -> Result<bool, CloudError> {
        let (then, now) = (&identity.realm, self.realm().await?);
        let token = self.keystone.session.token().await?;
        let is_elsewhere = |region: &str| token.catalog.regions().contains(region);
        if then.region != now.region && then.region.as_deref().is_some_and(is_elsewhere) {
            return Ok(false);
        }
        Ok(then.domain == now.domain
            || self.keystone.find(Part::Project, mark, None).await?.is_some())
    }

    async fn check_account(&self) -> Result<(), CloudError> {
        readiness::check_account(&*self.keystone.session.token().await?, &self.keystone.domain_id)
    }

    async fn probe(&self, policy: &IdentityPolicy) -> Result<(), CloudError> {
        let token = self.keystone.session.renew().await?;
        readiness::check_account(&token, &self.keystone.domain_id)?;
        let is_trusted =
            |(passed, at): &(_, Instant)| passed == policy && at.elapsed() < RIGHTS_TRUSTED;
        if self.probed.lock().as_ref().is_some_and(is_trusted) {
            return Ok(());
        }
        let (keystone, home, wanted) = (self.keystone.clone(), self.home.clone(), policy.clone());
        // It borrows roles, so it must run to its end even if nobody waits for it.
        let checked =
            tokio::spawn(async move { readiness::check_rights(&keystone, &home, &wanted).await });
        checked.await.map_err(|_| CloudError::Unavailable("the probe stopped".to_owned()))??;
        *self.probed.lock() = Some((policy.clone(), Instant::now()));
        Ok(())
    }

    fn distrust_probe(&self) {
        self.probed.lock().take();
    }

    async fn resolve_roles(&self, wanted: &[WantedRole]) -> Result<Vec<CloudRole>, CloudError> {
        Ok(self.keystone.resolve_roles(wanted).await?)
    }

    async fn adoptable(&self, project_id: &str) -> Result<Result<Adoptable, String>, CloudError> {
        Ok(adoption::inspect(&self.keystone, &self.home, project_id).await?)
    }

    async fn unmark(&self, part: Part, id: &str, mark: &Mark) -> Result<(), CloudError> {
        Ok(adoption::unmark(&self.keystone, part, id, mark).await?)
    }

    async fn ensure_project(&self, mark: &Mark, identity: &Identity) -> Result<String, CloudError> {
        if let (Some(id), true) = (&identity.project_id, identity.adopting) {
            adoption::mark(&self.keystone, id, mark, &identity.tags).await?;
            return Ok(id.clone());
        }
        let fields = json!({"tags": marks::project_tags(mark, &identity.tags)});
        let (Ensured::Created(id) | Ensured::Adopted(id)) =
            self.keystone.ensure(Part::Project, mark, fields, None).await?;
        Ok(id)
    }

    async fn ensure_user(&self, mark: &Mark) -> Result<Login, CloudError> {
        let password = generate_password();
        // Nobody knows this password, so rules made for people could only break the cluster.
        // It takes the first two together to avoid a forced change on first use.
        let options = json!({
            "ignore_change_password_upon_first_use": true,
            "ignore_password_expiry": true,
            "ignore_lockout_failure_attempts": true,
            "ignore_user_inactivity": true,
        });
        let fields = json!({"password": password.expose_secret(), "options": options});
        let ensured = self.keystone.ensure(Part::User, mark, fields, Some(&password)).await;
        match ensured.map_err(|error| error.advise(400, PASSWORD_RULE))? {
            Ensured::Created(user_id) => Ok(Login { user_id, password }),
            Ensured::Adopted(user_id) => self.reset_password(&user_id).await,
        }
    }

    async fn reset_password(&self, user_id: &str) -> Result<Login, CloudError> {
        let password = generate_password();
        let fields = json!({"password": password.expose_secret()});
        let reset = self.keystone.update(Part::User, user_id, fields, Some(&password)).await;
        reset.map_err(|error| error.advise(400, PASSWORD_RULE))?;
        tokio::time::sleep(REVOCATION_WINDOW).await;
        Ok(Login { user_id: user_id.to_owned(), password })
    }

    async fn grant(
        &self,
        project_id: &str,
        user_id: &str,
        roles: &[CloudRole],
    ) -> Result<Vec<String>, CloudError> {
        let granted = self.keystone.grant(project_id, user_id, roles).await?;
        Ok(granted.into_iter().map(|role| role.wanted.name).collect())
    }

    async fn retag(
        &self,
        project_id: &str,
        mark: &Mark,
        old: &[Tag],
        new: &[Tag],
    ) -> Result<(), CloudError> {
        let call = Service::Keystone.get(&["projects", project_id]);
        let project: marks::Resource = self.keystone.session.fetch(&call, "project").await?;
        let fields = json!({"tags": project.retagged(mark, old, new)});
        Ok(self.keystone.update(Part::Project, project_id, fields, None).await?)
    }

    async fn set_quotas(&self, project_id: &str, quotas: Quotas) -> Result<(), CloudError> {
        ProjectQuotas::enter(&self.keystone, project_id, "manager")
            .await?
            .set(quotas, &self.home)
            .await
    }

    async fn reset_quotas(&self, project_id: &str, kept: Quotas) -> Result<(), CloudError> {
        ProjectQuotas::enter(&self.keystone, project_id, "manager")
            .await?
            .reset(kept, &self.home)
            .await
    }

    async fn quota_changes(
        &self,
        project_id: &str,
        expected: Quotas,
    ) -> Result<Vec<QuotaChange>, CloudError> {
        ProjectQuotas::enter(&self.keystone, project_id, "reader").await?.changes(expected).await
    }

    async fn limit_gpus(
        &self,
        project_id: &str,
        limits: &ClassLimits,
    ) -> Result<Option<String>, CloudError> {
        self.gpu_limits(project_id, limits).set().await
    }

    async fn check_gpu_limits(
        &self,
        project_id: &str,
        limits: &ClassLimits,
    ) -> Result<Option<String>, CloudError> {
        self.gpu_limits(project_id, limits).check().await
    }

    fn server_records(&self, project_id: &str) -> Box<dyn ServerRecords> {
        Box::new(NovaRecords {
            project_id: project_id.to_owned(),
            way: Way::Readers(self.readers.clone()),
        })
    }

    fn sign_in(&self, login: Login, project_id: Option<&str>) -> Box<dyn Tenant> {
        let user = User { id: login.user_id, password: login.password, guard: None };
        let scope = project_id.map_or(Scope::Unscoped, |id| Scope::Project(id.to_owned()));
        Box::new(OwnUser(Session::new(self.keystone.session.transport.clone(), user, scope)))
    }

    async fn find(
        &self,
        part: Part,
        mark: &Mark,
        recorded: Option<&str>,
    ) -> Result<Option<Found>, CloudError> {
        Ok(self.keystone.find(part, mark, recorded).await?)
    }

    async fn survey(&self) -> Result<Vec<TaggedResource>, CloudError> {
        let mut sightings = Vec::new();
        for part in [Part::Project, Part::User] {
            let marked = self.keystone.marked(part).await?.into_iter();
            sightings.extend(marked.map(|(mark, found)| TaggedResource { mark, part, found }));
        }
        Ok(sightings)
    }

    async fn publish_ttl(
        &self,
        user_id: &str,
        mark: &Mark,
        change: TtlChange,
    ) -> Result<(), CloudError> {
        let fields = json!({"description": marks::description_with(mark, change)});
        Ok(self.keystone.update(Part::User, user_id, fields, None).await?)
    }

    async fn published_ttl(&self, user_id: &str) -> Result<Option<TtlChange>, CloudError> {
        Ok(self.keystone.get(Part::User, user_id).await?.and_then(|user| user.ttl_change()))
    }

    async fn set_enabled(&self, part: Part, id: &str, enabled: bool) -> Result<(), CloudError> {
        Ok(self.keystone.update(part, id, json!({"enabled": enabled}), None).await?)
    }

    async fn outwait_revocation(&self) {
        tokio::time::sleep(REVOCATION_WINDOW).await;
    }

    async fn enter(
        &self,
        project_id: &str,
        roles: &[CloudRole],
    ) -> Result<Box<dyn ProjectAccess>, CloudError> {
        Ok(Box::new(Access::begin(&self.keystone, project_id, roles).await?))
    }

    async fn clear_quotas(&self, project_id: &str) -> Result<(), CloudError> {
        let clear = async {
            ProjectQuotas::enter(&self.keystone, project_id, "manager").await?.clear().await
        };
        match clear.await {
            // A few rows that hold no resource are no reason to strand the project.
            Err(cause) if cause.is_refusal() => {
                tracing::warn!(project_id, %cause, "quotas left behind");
                Ok(())
            }
            outcome => outcome,
        }
    }

    async fn enter_as_user(
        &self,
        mark: &Mark,
        user_id: &str,
    ) -> Result<Box<dyn ProjectAccess>, CloudError> {
        Ok(Box::new(UserAccess::begin(&self.keystone, mark, user_id).await?))
    }

    async fn delete(&self, part: Part, id: &str, mark: &Mark) -> Result<(), CloudError> {
        Ok(self.keystone.delete(part, id, mark).await?)
    }
}

/// The fixed start satisfies the usual rules on character classes; the rest is 122 random bits.
pub fn generate_password() -> SecretString {
    format!("Rd7!{}", Uuid::new_v4().simple()).into()
}
