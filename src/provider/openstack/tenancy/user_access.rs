//! [`ProjectAccess`] to a user's key pairs, which would outlive it.
//!
//! Only the user itself can list or delete them, and only from within a project. Enabling it while
//! its own project exists would bring its credentials back to life, so it gets an empty project
//! for the purpose, once its own is gone.

use async_trait::async_trait;
use secrecy::ExposeSecret;
use serde_json::json;

use super::keystone::Keystone;
use super::resources::{Contents, user_kinds};
use super::{REVOCATION_WINDOW, generate_password, marks};
use crate::domain::deletion::{Item, Resource};
use crate::domain::identity::{Mark, Part};
use crate::domain::region::WantedRole;
use crate::ports::{CloudError, ProjectAccess, ServerRecords};
use crate::provider::openstack::client::call::{Error, Named, Service, Tolerate};
use crate::provider::openstack::client::session::{Scope, Session, User};

pub struct UserAccess {
    session: Session,
    keystone: Keystone,
    mark: Mark,
    project_id: String,
}

impl UserAccess {
    pub async fn begin(keystone: &Keystone, mark: &Mark, user_id: &str) -> Result<Self, Error> {
        let project_id = ensure_scratch_project(keystone, mark, user_id).await?;
        let session = sign_in(keystone, user_id, &project_id).await?;
        Ok(Self { session, keystone: keystone.clone(), mark: mark.clone(), project_id })
    }

    async fn contents(&self) -> Result<Contents<'_>, CloudError> {
        let domain_id = &self.keystone.domain_id;
        Contents::open(&self.session, domain_id, &self.project_id, user_kinds()).await
    }
}

#[async_trait]
impl ProjectAccess for UserAccess {
    async fn survey(&self) -> Result<Vec<Resource>, CloudError> {
        self.contents().await?.survey().await
    }

    async fn remove(&self, doomed: &[Item], removed: &mut Vec<Item>) -> Result<(), CloudError> {
        self.contents().await?.remove(doomed, removed).await
    }

    fn server_records(&self) -> Option<Box<dyn ServerRecords>> {
        None
    }

    async fn leave(&self) -> Result<(), CloudError> {
        Ok(self.keystone.delete(Part::Project, &self.project_id, &self.mark).await?)
    }
}

/// It carries the identity's mark, so the drift check finds it if the record is lost meanwhile.
async fn ensure_scratch_project(
    keystone: &Keystone,
    mark: &Mark,
    user_id: &str,
) -> Result<String, Error> {
    let Keystone { session, domain_id } = keystone;
    let name = format!("regiond-keys-{user_id}");
    let project =
        json!({"name": name, "domain_id": domain_id, "description": marks::description(mark)});
    let create = Service::Keystone.post(&["projects"], json!({"project": project})).repeatable();
    if let Some(created) = session.fetch::<Named>(&create, "project").await.tolerate(409)? {
        return Ok(created.id);
    }
    let search = Service::Keystone.get(&["projects"]).query("name", &name);
    let found: Vec<marks::Resource> =
        session.list(&search.query("domain_id", domain_id), "projects").await?;
    let ours = found.into_iter().find(|project| project.mark().as_ref() == Some(mark));
    let taken = format!("a project named {name} exists and is not ours; rename it");
    Ok(ours.ok_or(CloudError::Refused(taken))?.id)
}

async fn sign_in(keystone: &Keystone, user_id: &str, project_id: &str) -> Result<Session, Error> {
    let password = generate_password();
    let fields = json!({"enabled": true, "password": password.expose_secret()});
    keystone.update(Part::User, user_id, fields, Some(&password)).await?;
    let grant = async {
        let member = WantedRole { name: "member".to_owned(), optional: false };
        keystone.grant(project_id, user_id, &keystone.resolve_roles(&[member]).await?).await
    };
    tokio::join!(grant, tokio::time::sleep(REVOCATION_WINDOW)).0?;
    let user = User { id: user_id.to_owned(), password, guard: None };
    let scope = Scope::Project(project_id.to_owned());
    Ok(Session::new(keystone.session.transport.clone(), user, scope))
}
