//! Projects, users and roles in one domain, with the manager's token.
//!
//! Keystone answers a manager 403 both for what is forbidden and for what does not exist, so
//! absence is only ever concluded from a search by name.

use std::sync::Arc;

use futures::future::join_all;
use secrecy::SecretString;
use serde_json::{Value, json};

use super::marks::{self, Resource};
use crate::domain::identity::{Mark, Part};
use crate::domain::region::WantedRole;
use crate::domain::roles::is_forbidden;
use crate::domain::text::{excerpt, nearest};
use crate::ports::{CloudError, CloudRole, Found};
use crate::provider::openstack::client::call::{Call, Error, Named, Service, Tolerate};
use crate::provider::openstack::client::paging::Decoder;
use crate::provider::openstack::client::session::Session;

/// Keystone cuts a plain list off in silence at about a thousand, and pages only when asked to.
const PAGE_SIZE: &str = "250";

#[derive(Clone)]
pub struct Keystone {
    pub session: Arc<Session>,
    pub domain_id: String,
}

/// How [`Keystone::ensure`] came by a project or a user.
pub enum Ensured {
    Created(String),
    Adopted(String),
}

fn collection(part: Part) -> &'static str {
    match part {
        Part::Project => "projects",
        Part::User => "users",
    }
}

impl Keystone {
    /// Creates a marked project or user, or adopts the one that an earlier attempt made.
    pub async fn ensure(
        &self,
        part: Part,
        mark: &Mark,
        mut fields: Value,
        password: Option<&SecretString>,
    ) -> Result<Ensured, Error> {
        fields["name"] = mark.name().into();
        fields["domain_id"] = self.domain_id.as_str().into();
        fields["description"] = marks::description(mark).into();
        let key = part.to_string();
        // Names are unique, so a repeat ends in a conflict rather than a twin.
        let call = Service::Keystone.post(&[collection(part)], json!({&key: fields})).repeatable();
        let call = password.into_iter().fold(call, Call::carrying);
        let created = self.session.fetch::<Named>(&call, &key).await.map_err(|error| {
            error.advise(403, "the service account needs the manager role on the domain")
        });
        if let Some(created) = created.tolerate(409)? {
            return Ok(Ensured::Created(created.id));
        }
        let ours = self.find(part, mark, None).await?.map(|found| Ensured::Adopted(found.id));
        let taken = format!("a {part} named {} exists and is not ours; rename it", mark.name());
        Ok(ours.ok_or(CloudError::Refused(taken))?)
    }

    /// Finds what carries `mark`: by its recorded ID, which survives a renaming, or else by name.
    ///
    /// One of that name with another ID belongs to a later identity, which a restored record must
    /// not reach.
    pub async fn find(
        &self,
        part: Part,
        mark: &Mark,
        recorded: Option<&str>,
    ) -> Result<Option<Found>, Error> {
        let mut candidates = Vec::new();
        if let Some(id) = recorded {
            candidates.extend(self.get(part, id).await?);
        }
        if candidates.is_empty() {
            let call = Service::Keystone.get(&[collection(part)]).query("name", &mark.name());
            let call = call.query("domain_id", &self.domain_id);
            candidates = self.session.list(&call, collection(part)).await?;
        }
        candidates.retain(|it| recorded.is_none_or(|id| it.id == id));
        let is_ours = |it: &&Resource| it.mark().as_ref() == Some(mark);
        if let Some(ours) = candidates.iter().find(is_ours) {
            return Ok(Some(Found { id: ours.id.clone(), enabled: ours.enabled }));
        }
        match candidates.iter().find(|it| Some(it.id.as_str()) == recorded) {
            None => Ok(None),
            Some(unmarked) => Err(Error::from(CloudError::Refused(format!(
                "the {part} {:?} is not marked as this identity's, so it is left alone; delete it \
                 by hand, or set its description to: {}",
                excerpt(&unmarked.name),
                marks::description(mark)
            )))),
        }
    }

    /// `None` if it does not exist, or we may not see it.
    pub async fn get(&self, part: Part, id: &str) -> Result<Option<Resource>, Error> {
        let call = Service::Keystone.get(&[collection(part), id]);
        match self.session.fetch(&call, &part.to_string()).await {
            Err(error) if error.is(403) || error.is(404) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Every marked project or user in the domain. Keystone's tag filters drop matches when they page.
    pub async fn marked(&self, part: Part) -> Result<Vec<(Mark, Found)>, Error> {
        let call = Service::Keystone.get(&[collection(part)]).query("domain_id", &self.domain_id);
        let call = call.query("limit", PAGE_SIZE);
        let decode: Decoder<_> = |call, record, key| {
            let resource: Resource = call.decode_value(record, key)?;
            let mark = resource.mark();
            Ok(mark.map(|mark| (mark, Found { id: resource.id, enabled: resource.enabled })))
        };
        let all = self.session.list_with(&call, collection(part), decode).await?;
        Ok(all.into_iter().flatten().collect())
    }

    pub async fn update(
        &self,
        part: Part,
        id: &str,
        fields: Value,
        password: Option<&SecretString>,
    ) -> Result<(), Error> {
        let body = json!({part.to_string(): fields});
        let call = Service::Keystone.patch(&[collection(part), id], body);
        let call = password.into_iter().fold(call, Call::carrying);
        self.session.send(&call).await.map(drop)
    }

    pub async fn delete(&self, part: Part, id: &str, mark: &Mark) -> Result<(), Error> {
        match self.session.send(&Service::Keystone.delete(&[collection(part), id])).await {
            Err(error) if error.is(403) || error.is(404) => {
                self.find(part, mark, Some(id)).await?.map_or(Ok(()), |_| Err(error))
            }
            outcome => outcome.map(drop),
        }
    }

    /// One role that must exist, as a list to grant.
    pub async fn role(&self, name: &str) -> Result<Vec<CloudRole>, Error> {
        self.resolve_roles(&[WantedRole { name: name.to_owned(), optional: false }]).await
    }

    pub async fn resolve_roles(&self, wanted: &[WantedRole]) -> Result<Vec<CloudRole>, Error> {
        // Keystone links to a second page of roles, but ignores its marker. So the rest are asked for by name.
        let call = Service::Keystone.get(&["roles"]).query("limit", PAGE_SIZE);
        let mut existing: Vec<Named> = self.session.fetch(&call, "roles").await?;
        let mut roles = Vec::new();
        for wanted in wanted {
            let is_wanted = |role: &&Named| role.name.as_ref() == Some(&wanted.name);
            if !existing.iter().any(|role| is_wanted(&role)) {
                let by_name = call.clone().query("name", &wanted.name);
                existing.extend(self.session.fetch::<Vec<Named>>(&by_name, "roles").await?);
            }
            match existing.iter().find(is_wanted) {
                Some(role) => roles.push(CloudRole { id: role.id.clone(), wanted: wanted.clone() }),
                None if wanted.optional => {}
                None => {
                    let names = existing.iter().filter_map(|role| role.name.as_deref());
                    let names = names.filter(|name| !is_forbidden(name));
                    return Err(Error::from(CloudError::Refused(format!(
                        "the cloud has no role {:?}, and the nearest is {:?}; create it, or \
                         correct identity.clusterRoles",
                        wanted.name,
                        excerpt(nearest(&wanted.name, names).unwrap_or_default())
                    ))));
                }
            }
        }
        Ok(roles)
    }

    /// Grants roles, and returns those that the cloud allowed.
    pub async fn grant(
        &self,
        project: &str,
        user: &str,
        roles: &[CloudRole],
    ) -> Result<Vec<CloudRole>, Error> {
        let put = |role: &CloudRole| {
            let call = Service::Keystone
                .put(&["projects", project, "users", user, "roles", &role.id], None);
            async move { self.session.send(&call).await }
        };
        let mut granted = Vec::new();
        for (role, outcome) in roles.iter().zip(join_all(roles.iter().map(put)).await) {
            match outcome {
                Ok(_) => granted.push(role.clone()),
                Err(error) if error.is(403) && role.wanted.optional => {}
                Err(error) => {
                    let fix = format!(
                        "for a manager to grant the role {}, Keystone's policy rule \
                         domain_managed_target_role must list it",
                        role.wanted.name
                    );
                    return Err(error.advise(403, &fix));
                }
            }
        }
        Ok(granted)
    }

    pub async fn revoke(&self, project: &str, user: &str, role: &CloudRole) -> Result<(), Error> {
        let path = ["projects", project, "users", user, "roles", &role.id];
        self.session.remove(Service::Keystone, &path).await
    }
}
