//! Removing a user's key pairs, which would outlive it.
//!
//! Only the user itself can list or delete them, and only from within a project. Enabling it while
//! its own project exists would bring its credentials back to life, so it gets an empty project
//! for the purpose, once its own is gone.

use secrecy::ExposeSecret;
use serde_json::json;

use super::call::{Error, Named, Service, Tolerate};
use super::keystone::Keystone;
use super::marks::{self, Resource};
use super::resources::{Contents, user_kinds};
use super::session::{Scope, Session, User};
use super::tenancy::{REVOCATION_WINDOW, generate_password};
use crate::domain::deletion::{Consent, Item, decide, explain};
use crate::domain::identity::{Mark, Part};
use crate::domain::region::WantedRole;
use crate::ports::CloudError;

pub async fn delete(
    keystone: &Keystone,
    mark: &Mark,
    user_id: &str,
    removed: &mut Vec<Item>,
) -> Result<(), CloudError> {
    let project_id = ensure_scratch_project(keystone, mark, user_id).await?;
    let outcome = async {
        let session = sign_in(keystone, user_id, &project_id).await?;
        let contents =
            Contents::open(&session, &keystone.domain_id, &project_id, user_kinds()).await?;
        let found = decide(&contents.survey().await?, Consent::default());
        contents.remove(&found.removes, removed).await?;
        match found.blockers.as_slice() {
            [] => Ok(()),
            blockers => Err(CloudError::Denied(explain(blockers))),
        }
    };
    match outcome.await {
        // Public keys hold no resource, and are no reason to keep the user for good.
        Err(cause) if cause.is_refusal() => {
            tracing::warn!(user_id, %cause, "key pairs left behind")
        }
        outcome => outcome?,
    }
    Ok(keystone.delete(Part::Project, &project_id, mark).await?)
}

/// It carries the identity's mark, so the audit finds it if the record is lost meanwhile.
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
    let found: Vec<Resource> =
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
