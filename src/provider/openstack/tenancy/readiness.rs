//! Whether the service account could make an identity now, and delete it later.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::keystone::Keystone;
use super::quotas::ProjectQuotas;
use crate::domain::quota::Quotas;
use crate::domain::region::{IdentityPolicy, WantedRole};
use crate::domain::roles;
use crate::ports::{CloudError, CloudRole};
use crate::provider::openstack::client::call::{Error, Named, Service, Tolerate};
use crate::provider::openstack::client::session::{Session, Token};

/// Another replica may give a borrowed role back while we still need it.
const BORROW_TRIES: usize = 3;

/// Judges the account by its token for the domain.
pub fn check_account(token: &Token, domain_id: &str) -> Result<(), CloudError> {
    let user_id = token.user_id.as_deref().unwrap_or_default();
    let is_foreign = token.user_domain_id.as_deref().is_some_and(|own| own != domain_id);
    if token.has_any_role(&["admin"]) {
        Ok(())
    } else if !token.has_any_role(&["manager"]) {
        Err(CloudError::Denied(format!(
            "the policy rule identity:create_project needs the manager role; grant it with: \
             openstack role add --domain {domain_id} --user {user_id} manager"
        )))
    } else if is_foreign {
        Err(CloudError::Denied(format!(
            "the service account is a user of another domain, so Keystone would not let it into \
             the projects that it makes, and it could not delete them; use a user of the domain \
             {domain_id}, such as `regiond init --bootstrap` makes"
        )))
    } else {
        Ok(())
    }
}

/// Whether the account may grant the Region's roles, and set its default quotas.
pub async fn check_rights(
    keystone: &Keystone,
    home: &Session,
    policy: &IdentityPolicy,
) -> Result<(), CloudError> {
    // A deletion needs this one, whatever the clusters get.
    let member = WantedRole { name: "member".to_owned(), optional: false };
    for role in policy.roles.iter().filter(|role| **role != member).chain([&member]) {
        grantable(keystone, role).await?;
    }
    check_quotas(keystone, home, policy.quotas.defaults).await.map(drop)
}

/// Tries the policies on the account's own project. Returns `false` if there is nothing to try, or
/// if only a creation can tell, as when that project is beyond the domain.
pub async fn check_quotas(
    keystone: &Keystone,
    home: &Session,
    quotas: Quotas,
) -> Result<bool, CloudError> {
    if quotas.is_empty() {
        return Ok(false);
    }
    let project_id = home.token().await?.project_id.clone().unwrap_or_default();
    for _ in 0..BORROW_TRIES {
        let own = ProjectQuotas::enter(keystone, &project_id, "manager").await.tolerate(403)?;
        let Some(own) = own else { break };
        if own.probe(quotas, home).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The role, unless it is optional and will be skipped. A manager can read exactly those roles
/// that it may grant.
pub async fn grantable(
    keystone: &Keystone,
    wanted: &WantedRole,
) -> Result<Option<CloudRole>, Error> {
    let name = &wanted.name;
    roles::check_named([name.as_str()]).map_err(CloudError::Refused)?;
    let Some(role) = keystone.resolve_roles(std::slice::from_ref(wanted)).await?.pop() else {
        return Ok(None);
    };
    match keystone.session.send(&Service::Keystone.get(&["roles", &role.id])).await.tolerate(403)? {
        Some(_) => check_implications(keystone, &role).await.map(|()| Some(role)),
        None if wanted.optional => Ok(None),
        None => Err(Error::from(CloudError::Refused(format!(
            "the role {name} cannot be granted; list it in Keystone's policy rule \
             domain_managed_target_role"
        )))),
    }
}

/// Keystone tells a manager what a role implies only once someone holds it. So the account borrows
/// it on the domain for a moment.
async fn check_implications(keystone: &Keystone, role: &CloudRole) -> Result<(), Error> {
    let (session, name) = (&keystone.session, &role.wanted.name);
    let grant = ["domains", &keystone.domain_id, "users", &session.user.id, "roles", &role.id];
    let mut implied = implied_by(keystone, role).await?;
    for _ in 0..BORROW_TRIES {
        if implied.is_some() {
            break;
        }
        session.send(&Service::Keystone.put(&grant, None)).await?;
        let outcome = implied_by(keystone, role).await;
        session.remove(Service::Keystone, &grant).await?;
        implied = outcome?;
    }
    let unknown = || CloudError::Unavailable(format!("Keystone does not show what {name} implies"));
    let implied = implied.ok_or_else(unknown)?;
    let checked = roles::check_implied(name, implied.iter().map(String::as_str));
    Ok(checked.map_err(CloudError::Refused)?)
}

/// The names of all the roles that come with one. `None` if the account does not hold it.
async fn implied_by(keystone: &Keystone, role: &CloudRole) -> Result<Option<Vec<String>>, Error> {
    #[derive(Deserialize)]
    struct Assignment {
        role: Named,
        links: Links,
    }
    #[derive(Deserialize)]
    struct Links {
        /// It ends in the ID of the role that implies this one, or else in its own.
        assignment: String,
    }

    let call = Service::Keystone.get(&["role_assignments"]);
    let call = call.query("effective", "true").query("include_names", "true");
    let call = call.query("user.id", &keystone.session.user.id);
    let call = call.query("scope.domain.id", &keystone.domain_id);
    let held: Vec<Assignment> = keystone.session.fetch(&call, "role_assignments").await?;

    let (mut reached, mut open) = (BTreeSet::new(), vec![role.id.as_str()]);
    while let Some(id) = open.pop() {
        if reached.insert(id) {
            let direct =
                held.iter().filter(|it| it.links.assignment.rsplit('/').next() == Some(id));
            open.extend(direct.map(|it| it.role.id.as_str()));
        }
    }
    let roles = held.iter().map(|it| &it.role).filter(|it| reached.contains(it.id.as_str()));
    let names: Vec<String> = roles.filter_map(|role| role.name.clone()).collect();
    Ok(Some(names).filter(|names| !names.is_empty()))
}
