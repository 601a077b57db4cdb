//! [`Tenancy`] on a Keystone domain.

use std::time::Duration;

use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use uuid::Uuid;

use super::call::{Call, Error, Service};
use super::keystone::{Ensured, Keystone};
use super::marks;
use super::project_access::Access;
use super::session::{Scope, Session, User};
use super::tenant::OwnUser;
use super::user_access::UserAccess;
use crate::domain::identity::{Identity, Mark, Part, Realm};
use crate::domain::quota::Quotas;
use crate::domain::region::WantedRole;
use crate::ports::{CloudError, CloudRole, Found, Login, ProjectAccess, Sighting, Tenancy, Tenant};

/// A password change revokes tokens by the whole second, those issued just after it included.
pub const REVOCATION_WINDOW: Duration = Duration::from_millis(1050);
const PASSWORD_RULE: &str = "generated passwords have 36 characters, with both cases, digits and \
    a '!'; Keystone's [security_compliance] password_regex must allow that";

pub struct Domain(pub Keystone);

#[async_trait]
impl Tenancy for Domain {
    async fn realm(&self) -> Result<Realm, CloudError> {
        let (token, site) = (self.0.session.token().await?, self.0.session.site());
        // Domain IDs are random and so outlast a change of address, but every cloud has `default`.
        let domain = match self.0.domain_id.as_str() {
            "default" => format!("default at {}", Service::Keystone.api_root(&site.endpoint)),
            id => id.to_owned(),
        };
        Ok(Realm { domain, region: token.catalog.region(site)?.map(str::to_owned) })
    }

    async fn holds(&self, mark: &Mark, identity: &Identity) -> Result<bool, CloudError> {
        let (then, now) = (&identity.realm, self.realm().await?);
        let token = self.0.session.token().await?;
        let is_elsewhere = |region: &str| token.catalog.regions().contains(region);
        if then.region != now.region && then.region.as_deref().is_some_and(is_elsewhere) {
            return Ok(false);
        }
        Ok(then.domain == now.domain || self.0.find(Part::Project, mark, None).await?.is_some())
    }

    async fn resolve_roles(&self, wanted: &[WantedRole]) -> Result<Vec<CloudRole>, CloudError> {
        Ok(self.0.resolve_roles(wanted).await?)
    }

    async fn ensure_project(&self, mark: &Mark, identity: &Identity) -> Result<String, CloudError> {
        let fields = json!({"tags": marks::project_tags(mark, &identity.tags)});
        let (Ensured::Created(id) | Ensured::Adopted(id)) =
            self.0.ensure(Part::Project, mark, fields, None).await?;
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
        let ensured = self.0.ensure(Part::User, mark, fields, Some(&password)).await;
        match ensured.map_err(|error| error.advise(400, PASSWORD_RULE))? {
            Ensured::Created(user_id) => Ok(Login { user_id, password }),
            Ensured::Adopted(user_id) => self.reset_password(&user_id).await,
        }
    }

    async fn reset_password(&self, user_id: &str) -> Result<Login, CloudError> {
        let password = generate_password();
        let fields = json!({"password": password.expose_secret()});
        let reset = self.0.update(Part::User, user_id, fields, Some(&password)).await;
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
        let granted = self.0.grant(project_id, user_id, roles).await?;
        Ok(granted.into_iter().map(|role| role.wanted.name).collect())
    }

    async fn set_quotas(&self, project_id: &str, quotas: Quotas) -> Result<(), CloudError> {
        let call = Service::Nova.put(&["os-quota-sets", project_id], json!({"quota_set": quotas}));
        let mend = "Nova's policy rule os_compute_api:os-quota-sets:update must allow \
            \"role:manager and project_id:%(project_id)s\", or else remove identity.quotas";
        Ok(self.as_project_manager(project_id, &call).await.map_err(|it| it.advise(403, mend))?)
    }

    fn sign_in(&self, login: Login, project_id: Option<&str>) -> Box<dyn Tenant> {
        let user = User { id: login.user_id, password: login.password, guard: None };
        let scope = project_id.map_or(Scope::Unscoped, |id| Scope::Project(id.to_owned()));
        Box::new(OwnUser(Session::new(self.0.session.transport.clone(), user, scope)))
    }

    async fn find(
        &self,
        part: Part,
        mark: &Mark,
        recorded: Option<&str>,
    ) -> Result<Option<Found>, CloudError> {
        Ok(self.0.find(part, mark, recorded).await?)
    }

    async fn survey(&self) -> Result<Vec<Sighting>, CloudError> {
        let mut sightings = Vec::new();
        for part in [Part::Project, Part::User] {
            let all = self.0.all(part).await?.into_iter();
            sightings
                .extend(all.filter_map(|it| Some(Sighting { mark: it.mark()?, part, id: it.id })));
        }
        Ok(sightings)
    }

    async fn set_enabled(&self, part: Part, id: &str, enabled: bool) -> Result<(), CloudError> {
        Ok(self.0.update(part, id, json!({"enabled": enabled}), None).await?)
    }

    async fn enter(
        &self,
        project_id: &str,
        roles: &[CloudRole],
    ) -> Result<Box<dyn ProjectAccess>, CloudError> {
        Ok(Box::new(Access::begin(&self.0, project_id, roles).await?))
    }

    async fn clear_quotas(&self, project_id: &str) -> Result<(), CloudError> {
        let call = Service::Nova.delete(&["os-quota-sets", project_id]);
        match self.as_project_manager(project_id, &call).await.map_err(CloudError::from) {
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
        Ok(Box::new(UserAccess::begin(&self.0, mark, user_id).await?))
    }

    async fn delete(&self, part: Part, id: &str, mark: &Mark) -> Result<(), CloudError> {
        Ok(self.0.delete(part, id, mark).await?)
    }
}

impl Domain {
    /// The identity's own user never gets this role, or it could raise its own quotas.
    async fn as_project_manager(&self, project_id: &str, call: &Call) -> Result<(), Error> {
        let manager = WantedRole { name: "manager".to_owned(), optional: false };
        let roles = self.0.resolve_roles(&[manager]).await?;
        let access = Access::begin(&self.0, project_id, &roles).await?;
        let outcome = access.session.send(call).await;
        access.leave().await?;
        outcome.map(drop)
    }
}

/// The fixed start satisfies the usual rules on character classes; the rest is 122 random bits.
pub fn generate_password() -> SecretString {
    format!("Rd7!{}", Uuid::new_v4().simple()).into()
}
