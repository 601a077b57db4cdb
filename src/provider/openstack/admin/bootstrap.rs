//! Preparing a cloud as its admin: a domain, a service project, a manager, a role for reading
//! capacity, and three grants.
//!
//! Each step looks first, so a second run changes nothing, and a dry run is the same code.

use anyhow::{Context, ensure};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde_json::{Value, json};

use super::operator::Operator;
use crate::ports::CloudError;
use crate::provider::openstack::account::Account;
use crate::provider::openstack::client::call::{Call, Named, Reply, Service};
use crate::provider::openstack::policy::CAPACITY_ROLE;
use crate::provider::openstack::tenancy::{REVOCATION_WINDOW, generate_password};

/// The name of the service project and of the manager.
const NAME: &str = "regiond";
const NEEDS_ADMIN: &str = "--bootstrap needs a login with the admin role";

/// One run.
pub struct Bootstrap<'a> {
    pub admin: &'a Operator,
    pub domain: &'a str,
    pub dry_run: bool,
    /// Whether an existing manager may be given a new password.
    pub reset_password: bool,
    /// The account that an earlier run wrote.
    pub known: Option<Account>,
    pub steps: Vec<Step>,
}

/// What became of one thing.
#[derive(Debug, Serialize)]
pub struct Step {
    pub what: String,
    pub outcome: &'static str,
}

impl Bootstrap<'_> {
    /// Makes the domain, the project and the manager. In a dry run, IDs that do not exist are empty.
    pub async fn ensure_account(&mut self) -> anyhow::Result<Account> {
        let is_an_id =
            self.domain.len() == 32 && self.domain.bytes().all(|it| it.is_ascii_hexdigit());
        ensure!(!is_an_id, "with --bootstrap, give the domain's name rather than its ID");
        if let Some(known) = &self.known {
            // Checked first, since the new password could not be written anywhere.
            ensure!(
                self.existing().await? == Some((known.domain_id.clone(), known.user_id.clone())),
                "the Secret in the --config folder is another user's; give another --name or --config"
            );
        }
        let domain_id = self.ensure("domain", self.domain, None, json!({})).await?.0;
        let project_id = self.ensure("project", NAME, Some(&domain_id), json!({})).await?.0;
        let mut password = generate_password();
        let options =
            json!({"ignore_change_password_upon_first_use": true, "ignore_password_expiry": true});
        let user = json!({"password": password.expose_secret(), "options": options});
        let (user_id, existed) = self.ensure("user", NAME, Some(&domain_id), user).await?;
        match self.known.take() {
            Some(known) if !self.reset_password => password = known.password,
            _ if existed => self.set_password(&user_id, &password).await?,
            _ => {}
        }
        let (project_id, certificate) = (Some(project_id), self.admin.certificate.clone());
        Ok(Account { domain_id, user_id, password, project_id, certificate })
    }

    /// The IDs of the domain and its manager, if an earlier run made them.
    pub async fn existing(&self) -> Result<Option<(String, String)>, CloudError> {
        let Some(domain_id) = self.find("domain", self.domain, None).await? else {
            return Ok(None);
        };
        Ok(self.find("user", NAME, Some(&domain_id)).await?.map(|user_id| (domain_id, user_id)))
    }

    pub async fn ensure_grants(&mut self, account: &Account) -> anyhow::Result<()> {
        let project_id = account.project_id.as_deref().unwrap_or_default();
        for (name, kind, target) in [
            ("manager", "domain", &account.domain_id[..]),
            ("member", "project", project_id),
            (CAPACITY_ROLE, "project", project_id),
        ] {
            let role = match name {
                CAPACITY_ROLE => self.ensure("role", name, None, json!({})).await?.0,
                _ => self
                    .find("role", name, None)
                    .await?
                    .with_context(|| format!("the cloud has no role {name}; see docs/cloud.md"))?,
            };
            let path = [&format!("{kind}s"), target, "users", &account.user_id, "roles"];
            let exists = !path.contains(&"") && {
                let held: Vec<Named> = self.list(&Service::Keystone.get(&path), "roles").await?;
                held.iter().any(|held| held.id == role)
            };
            if self.note(format!("role {name} on the {kind}"), exists) {
                self.send(&Service::Keystone.put(&[&path[..], &[&role]].concat(), None)).await?;
            }
        }
        Ok(())
    }

    /// Returns the ID, and whether it was there already.
    async fn ensure(
        &mut self,
        kind: &str,
        name: &str,
        domain_id: Option<&str>,
        mut fields: Value,
    ) -> anyhow::Result<(String, bool)> {
        let found =
            if domain_id == Some("") { None } else { self.find(kind, name, domain_id).await? };
        if !self.note(format!("{kind} {name}"), found.is_some()) {
            return Ok(found.map_or((String::new(), false), |id| (id, true)));
        }
        fields["name"] = name.into();
        if let Some(domain_id) = domain_id {
            fields["domain_id"] = domain_id.into();
        }
        let password = fields["password"].as_str().map(SecretString::from);
        let call = Service::Keystone.post(&[&format!("{kind}s")], json!({kind: fields}));
        let call = password.iter().fold(call, Call::carrying);
        let created: Named =
            call.decode(&self.send(&call).await?, kind).map_err(CloudError::from)?;
        Ok((created.id, false))
    }

    async fn set_password(&mut self, user_id: &str, password: &SecretString) -> anyhow::Result<()> {
        ensure!(
            self.reset_password,
            "the user {NAME} exists in the domain {}, and its password is not in the --config folder; \
             give --reset-password, which locks out any regiond that uses the old one, or another --domain",
            self.domain
        );
        if self.note("a new password".to_owned(), false) {
            let body = json!({"user": {"password": password.expose_secret()}});
            self.send(&Service::Keystone.patch(&["users", user_id], body).carrying(password))
                .await?;
            tokio::time::sleep(REVOCATION_WINDOW).await;
        }
        Ok(())
    }

    /// Records a step, and returns whether to take it.
    fn note(&mut self, what: String, exists: bool) -> bool {
        let outcome = match (exists, self.dry_run) {
            (true, _) => "exists",
            (false, true) => "would be created",
            (false, false) => "created",
        };
        self.steps.push(Step { what, outcome });
        !exists && !self.dry_run
    }

    async fn find(
        &self,
        kind: &str,
        name: &str,
        domain_id: Option<&str>,
    ) -> Result<Option<String>, CloudError> {
        let key = format!("{kind}s");
        let call = Service::Keystone.get(&[&key]).query("name", name);
        let call = domain_id.into_iter().fold(call, |call, id| call.query("domain_id", id));
        Ok(self.list(&call, &key).await?.pop().map(|found| found.id))
    }

    async fn list(&self, call: &Call, key: &str) -> Result<Vec<Named>, CloudError> {
        Ok(self
            .admin
            .session
            .list(call, key)
            .await
            .map_err(|error| error.advise(403, NEEDS_ADMIN))?)
    }

    async fn send(&self, call: &Call) -> Result<Reply, CloudError> {
        Ok(self.admin.session.send(call).await.map_err(|error| error.advise(403, NEEDS_ADMIN))?)
    }
}
