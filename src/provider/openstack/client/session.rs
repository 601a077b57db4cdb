//! One user in one scope: its token, and the calls made with it.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::address::CloudAddress;
use super::call::{Call, Error, Named, Reply, Service};
use super::endpoints::Catalog;
use super::lockout::{self, Guard};
use super::transport::Transport;
use super::trust;
use crate::ports::CloudError;
use crate::provider::openstack::tenancy::marks;

/// Who logs in.
#[derive(Clone)]
pub struct User {
    pub id: String,
    pub password: SecretString,
    /// Set for the service account. Identities' users cannot be locked out.
    pub guard: Option<Arc<Guard>>,
}

/// What a token is for.
pub enum Scope {
    /// An operator's own login, as this whole `auth` object.
    AsGiven(Value),
    /// Nothing but the user itself.
    Unscoped,
    Domain(String),
    Project(String),
    /// A project of the service account: the given one, or else any.
    ServiceProject {
        manager: Arc<Session>,
        id: Option<String>,
    },
    /// An identity's project, on which the service account has just given itself a role.
    Borrowed {
        manager: Arc<Session>,
        domain_id: String,
        project_id: String,
    },
    /// The project of this session, with an ordinary member's rights and no more.
    AsMember(Arc<Session>),
}

/// A login's result.
pub struct Token {
    secret: SecretString,
    renew_at: Instant,
    pub catalog: Catalog,
    pub roles: Vec<Named>,
    pub user_id: Option<String>,
    pub user_domain_id: Option<String>,
    pub project_id: Option<String>,
}

impl Token {
    pub fn role_names(&self) -> impl Iterator<Item = &str> {
        self.roles.iter().filter_map(|role| role.name.as_deref())
    }

    pub fn has_any_role(&self, names: &[&str]) -> bool {
        self.role_names().any(|role| names.iter().any(|name| name.eq_ignore_ascii_case(role)))
    }
}

type LoginOutcome = Result<Arc<Token>, CloudError>;

pub struct Session {
    pub transport: Arc<Transport>,
    pub user: User,
    scope: Scope,
    /// The last login and when it ended. Callers that waited for it share its outcome.
    login: Mutex<Option<(Instant, LoginOutcome)>>,
}

impl Session {
    pub fn new(transport: Arc<Transport>, user: User, scope: Scope) -> Self {
        Self { transport, user, scope, login: Mutex::default() }
    }

    /// The same user in a project, given its session in the domain.
    pub fn in_project(self: &Arc<Self>, id: Option<String>) -> Self {
        let scope = Scope::ServiceProject { manager: self.clone(), id };
        Self::new(self.transport.clone(), self.user.clone(), scope)
    }

    pub fn address(&self) -> &CloudAddress {
        &self.transport.address
    }

    /// Sends a call. If the token is refused, logs in once more and tries once more.
    ///
    /// A login can itself send a call. The box ends that cycle, which the compiler would otherwise
    /// walk again for every caller.
    pub fn send<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Reply, Error>> {
        Box::pin(async move {
            let token = self.token().await?;
            match self.send_with(&token, call).await {
                Err(error) if error.is(401) => {
                    self.send_with(&*self.token_other_than(Some(&token)).await?, call).await
                }
                outcome => outcome,
            }
        })
    }

    /// Sends a call, and reads the object under `key` in its reply.
    pub async fn fetch<T: DeserializeOwned>(&self, call: &Call, key: &str) -> Result<T, Error> {
        call.decode(&self.send(call).await?, key)
    }

    /// Deletes something, unless it is already gone.
    pub async fn remove(&self, service: Service, path: &[&str]) -> Result<(), Error> {
        match self.send(&service.delete(path)).await {
            Err(error) if !error.is(404) => Err(error),
            _ => Ok(()),
        }
    }

    /// Whether the cloud's region has a service.
    pub async fn has(&self, service: Service) -> Result<bool, CloudError> {
        Ok(self.token().await?.catalog.find(service, self.address())?.is_some())
    }

    pub async fn token(&self) -> Result<Arc<Token>, CloudError> {
        self.token_other_than(None).await
    }

    /// Logs in afresh. The kept token stays in use meanwhile, and if this fails.
    pub async fn renew(&self) -> Result<Arc<Token>, CloudError> {
        if !self.login.try_lock().is_ok_and(|login| matches!(*login, Some((_, Ok(_))))) {
            return self.token().await;
        }
        let token = Arc::new(self.log_in().await?);
        *self.login.lock().await = Some((Instant::now(), Ok(token.clone())));
        Ok(token)
    }

    async fn send_with(&self, token: &Token, call: &Call) -> Result<Reply, Error> {
        if let Some(endpoint) = &call.endpoint {
            return self.transport.send(call, endpoint, Some(&token.secret)).await;
        }
        let endpoint = token.catalog.find(call.service, self.address())?.ok_or_else(|| {
            CloudError::Refused(format!("the catalog has no {:?} in this region", call.service))
        })?;
        self.transport.send(call, &endpoint, Some(&token.secret)).await
    }

    async fn token_other_than(&self, dead: Option<&Arc<Token>>) -> Result<Arc<Token>, CloudError> {
        let asked = Instant::now();
        let mut login = self.login.lock().await;
        let is_good = |token: &Arc<Token>| {
            asked < token.renew_at && dead.is_none_or(|dead| !Arc::ptr_eq(dead, token))
        };
        match &*login {
            Some((_, Ok(token))) if is_good(token) => Ok(token.clone()),
            Some((ended, Err(error))) if *ended > asked => Err(error.clone()),
            _ => {
                let outcome = self.log_in().await.map(Arc::new);
                *login = Some((Instant::now(), outcome.clone()));
                outcome
            }
        }
    }

    async fn log_in(&self) -> Result<Token, CloudError> {
        let (scope, known_cause) = match &self.scope {
            Scope::AsGiven(auth) => return Ok(self.authenticate(auth.clone()).await?),
            Scope::Unscoped => (json!("unscoped"), None),
            Scope::Domain(id) => (json!({"domain": {"id": id}}), None),
            Scope::Project(id) | Scope::Borrowed { project_id: id, .. } => {
                (json!({"project": {"id": id}}), None)
            }
            Scope::ServiceProject { manager, id } => {
                let (id, known_cause) = manager.choose_project(id.as_deref()).await?;
                (json!({"project": {"id": id}}), known_cause)
            }
            Scope::AsMember(full) => {
                (json!({"OS-TRUST:trust": {"id": trust::ensure(full).await?}}), None)
            }
        };
        let user = json!({"id": self.user.id, "password": self.user.password.expose_secret()});
        let auth = |scope| json!({"identity": {"methods": ["password"], "password": {"user": user}}, "scope": scope});
        let Some(guard) = &self.user.guard else {
            return Ok(self.authenticate(auth(scope)).await?);
        };
        // Before the guard, which a login of the manager would need too.
        let witness = match &self.scope {
            Scope::Borrowed { manager, .. } => Some(Box::pin(manager.token()).await?),
            _ => None,
        };
        let mut refusal = guard.lock().await;
        refusal.check()?;
        let error = match self.authenticate(auth(scope)).await {
            Err(error) if error.is(401) => CloudError::from(error),
            outcome => return Ok(outcome?),
        };
        if let Some(cause) = known_cause {
            return Err(cause);
        }
        // An identity's project can be disabled at any moment, and that is refused in the same words.
        if let (Scope::Borrowed { domain_id, project_id, .. }, Some(witness)) =
            (&self.scope, witness)
            && !self.is_revoked(&witness).await
        {
            match self.authenticate(auth(json!({"domain": {"id": domain_id}}))).await {
                Err(again) if again.is(401) => {}
                outcome => {
                    outcome?;
                    let closed =
                        format!("the project {project_id} is disabled or gone at the moment");
                    return Err(CloudError::Unavailable(closed));
                }
            }
        }
        let error = error.advise(&format!(
            "check the Secret's user-id, password (used without any trailing newline) and \
             domain-id, and that the user has a role on the domain; so as not to lock the \
             account, the next try is when the Secret changes or in {} minutes",
            lockout::PAUSE.as_secs() / 60
        ));
        refusal.record(&error);
        Err(error)
    }

    /// Changing a password revokes its tokens. Asking about one costs no try of the password.
    async fn is_revoked(&self, token: &Token) -> bool {
        let call = Service::Keystone.get(&["auth", "domains"]);
        self.send_with(token, &call).await.is_err_and(|error| error.is(401))
    }

    /// Picks the project to log in to, with the reason to expect a refusal, if there is one.
    ///
    /// Keystone refuses a missing role and a wrong password alike. Asking first with the domain
    /// token tells them apart, and spends no try on a password that has been changed.
    async fn choose_project(
        &self,
        wanted: Option<&str>,
    ) -> Result<(String, Option<CloudError>), CloudError> {
        let call = Service::Keystone.get(&["auth", "projects"]);
        let mut projects: Vec<marks::Resource> = self.fetch(&call, "projects").await?;
        projects.retain(|project| project.enabled);
        if let Some(id) = wanted {
            let no_role = CloudError::Denied(format!(
                "the user has no role on the project {id}, or that project is disabled or gone; \
                 grant it member there, or correct the Secret's project-id"
            ));
            let is_listed = projects.iter().any(|project| project.id == id);
            return Ok((id.to_owned(), (!is_listed).then_some(no_role)));
        }
        let standing = projects.into_iter().filter(|project| project.mark().is_none());
        standing.map(|project| project.id).min().map(|id| (id, None)).ok_or_else(|| {
            CloudError::Denied(format!(
                "the user can log in to no project, and flavors and images need one, since roles \
                 on a domain give none on its projects; run `openstack role add --project PROJECT \
                 --user {} member`, and add that project's ID to the Secret as project-id",
                self.user.id
            ))
        })
    }

    async fn authenticate(&self, auth: Value) -> Result<Token, Error> {
        #[derive(Deserialize)]
        struct Details {
            issued_at: Option<Timestamp>,
            expires_at: Timestamp,
            #[serde(default)]
            catalog: Catalog,
            #[serde(default)]
            roles: Vec<Named>,
            user: Option<Holder>,
            project: Option<Named>,
        }
        #[derive(Deserialize)]
        struct Holder {
            id: String,
            domain: Option<Named>,
        }

        let call = Service::Keystone.post(&["auth", "tokens"], json!({"auth": auth}));
        let call = call.repeatable().carrying(&self.user.password);

        let started = Instant::now();
        let keystone = Service::Keystone.api_root(&self.address().endpoint);
        let reply = self.transport.send(&call, &keystone, None).await;
        let reply = reply.map_err(|error| error.advise(404, "check spec.openstack.endpoint"))?;
        let details: Details = call.decode(&reply, "token")?;
        let secret = reply.headers.get("x-subject-token").and_then(|value| value.to_str().ok());
        let secret = secret.filter(|secret| !secret.is_empty());

        // Both times are Keystone's, so a difference between its clock and ours does not matter.
        let issued = details.issued_at.unwrap_or_else(Timestamp::now);
        let life =
            Duration::try_from(details.expires_at.duration_since(issued)).unwrap_or_default();
        Ok(Token {
            secret: secret.ok_or_else(|| call.unavailable("gave no X-Subject-Token"))?.into(),
            renew_at: started + life.min(Duration::from_hours(24)) * 2 / 3,
            catalog: details.catalog,
            roles: details.roles,
            user_id: details.user.as_ref().map(|user| user.id.clone()),
            user_domain_id: details.user.and_then(|user| Some(user.domain?.id)),
            project_id: details.project.map(|project| project.id),
        })
    }
}
