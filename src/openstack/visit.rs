//! [`Visit`]: emptying a project. Keystone deletes none of a project's contents, and nobody can
//! log in to it afterwards, so this comes first.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use tokio::time::Instant;

use super::call::{Call, Error, Named, Service, Tolerate};
use super::inventory::all_images;
use super::keystone::Keystone;
use super::neutron;
use super::session::Session;
use crate::ports::{CloudError, CloudRole, Occupant, OccupantKind, Visit};

const SERVER_WAIT: Duration = Duration::from_secs(60);

pub struct Stay {
    pub session: Session,
    keystone: Keystone,
    project_id: String,
    granted: Vec<CloudRole>,
    has_every_role: bool,
}

impl Stay {
    pub async fn begin(
        keystone: &Keystone,
        project_id: &str,
        roles: &[CloudRole],
    ) -> Result<Self, Error> {
        let granted = keystone.grant(project_id, &keystone.session.user.id, roles).await?;
        Ok(Self {
            has_every_role: granted.len() == roles.len(),
            granted,
            session: keystone.session.in_project(Some(project_id.to_owned())),
            keystone: keystone.clone(),
            project_id: project_id.to_owned(),
        })
    }

    async fn servers(&self) -> Result<Vec<Named>, Error> {
        self.session.list(&Service::Nova.get(&["servers"]), "servers").await
    }

    /// What all the roles of the project's user cannot list, that user cannot have made.
    async fn list_if_offered(&self, call: &Call, key: &str) -> Result<Vec<Named>, Error> {
        if !self.session.has(call.service).await? {
            return Ok(Vec::new());
        }
        let mend = "Keystone's domain_managed_target_role must allow every role of the identity";
        match self.session.list(call, key).await {
            Err(error) if error.is(403) && self.has_every_role => Ok(Vec::new()),
            listed => listed.map_err(|error| error.advise(403, mend)),
        }
    }

    async fn delete_server_groups(&self) -> Result<(), Error> {
        let call = Service::Nova.get(&["os-server-groups"]);
        for Named { id, .. } in self.session.list(&call, "server_groups").await? {
            self.session.remove(Service::Nova, &["os-server-groups", &id]).await?;
        }
        Ok(())
    }

    async fn delete_images(&self) -> Result<(), Error> {
        for (image, protected) in all_images(&self.session, Some(&self.project_id)).await? {
            let Some(image) = image.ok().filter(|it| it.owner.as_ref() == Some(&self.project_id))
            else {
                continue;
            };
            let path = ["images", &image.id];
            if protected {
                let patch = json!([{"op": "replace", "path": "/protected", "value": false}]);
                self.session.send(&Service::Glance.patch(&path, patch)).await.tolerate(404)?;
            }
            self.session.remove(Service::Glance, &path).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Visit for Stay {
    async fn occupants(&self) -> Result<Vec<Occupant>, CloudError> {
        let volumes = Service::Cinder.get(&["volumes"]);
        let balancers = Service::Octavia.get(&["lbaas", "loadbalancers"]);
        let balancers = balancers.query("project_id", &self.project_id);
        let (servers, volumes, balancers) = tokio::join!(
            self.servers(),
            self.list_if_offered(&volumes, "volumes"),
            self.list_if_offered(&balancers, "loadbalancers"),
        );
        let kinds = [
            (OccupantKind::Server, servers?),
            (OccupantKind::Volume, volumes?),
            (OccupantKind::LoadBalancer, balancers?),
        ];
        let occupants = kinds.into_iter().flat_map(|(kind, found)| {
            let occupant =
                move |Named { id, name }| Occupant { kind, id, name: name.unwrap_or_default() };
            found.into_iter().map(occupant)
        });
        Ok(occupants.collect())
    }

    async fn delete_servers(&self) -> Result<(), CloudError> {
        let mut remaining = self.servers().await?;
        for Named { id, .. } in &remaining {
            let deleted = self.session.remove(Service::Nova, &["servers", id]).await;
            deleted.map_err(|error| error.advise(409, "if the server is locked, unlock it"))?;
        }
        let started = Instant::now();
        while !remaining.is_empty() {
            if started.elapsed() > SERVER_WAIT {
                let message = format!("Nova is still deleting {} servers", remaining.len());
                return Err(CloudError::Unavailable(message));
            }
            tokio::time::sleep((started.elapsed() / 4).max(Duration::from_millis(50))).await;
            remaining = self.servers().await?;
        }
        Ok(())
    }

    async fn clear(&self) -> Result<(), CloudError> {
        let (groups, images, networks) = tokio::join!(
            self.delete_server_groups(),
            self.delete_images(),
            neutron::clear(&self.session, &self.keystone.domain_id, &self.project_id),
        );
        Ok(groups.and(images).and(networks)?)
    }

    async fn leave(&self) -> Result<(), CloudError> {
        for role in &self.granted {
            self.keystone.revoke(&self.project_id, &self.session.user.id, role).await?;
        }
        Ok(())
    }
}
