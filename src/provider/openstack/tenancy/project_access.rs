//! [`ProjectAccess`]: the service account's stay in a project, with roles that it grants itself.

use async_trait::async_trait;

use super::keystone::Keystone;
use super::resources::{Contents, project_kinds};
use crate::domain::deletion::{Item, Resource};
use crate::ports::{CloudError, CloudRole, ProjectAccess};
use crate::provider::openstack::client::call::Error;
use crate::provider::openstack::client::session::{Scope, Session};

pub struct Access {
    pub session: Session,
    keystone: Keystone,
    project_id: String,
    granted: Vec<CloudRole>,
}

impl Access {
    pub async fn begin(
        keystone: &Keystone,
        project_id: &str,
        roles: &[CloudRole],
    ) -> Result<Self, Error> {
        let Keystone { session: manager, domain_id } = keystone;
        let scope = Scope::Borrowed {
            manager: manager.clone(),
            domain_id: domain_id.clone(),
            project_id: project_id.to_owned(),
        };
        Ok(Self {
            granted: keystone.grant(project_id, &keystone.session.user.id, roles).await?,
            session: Session::new(manager.transport.clone(), manager.user.clone(), scope),
            keystone: keystone.clone(),
            project_id: project_id.to_owned(),
        })
    }

    async fn contents(&self) -> Result<Contents<'_>, CloudError> {
        let domain_id = &self.keystone.domain_id;
        Contents::open(&self.session, domain_id, &self.project_id, project_kinds()).await
    }
}

#[async_trait]
impl ProjectAccess for Access {
    async fn survey(&self) -> Result<Vec<Resource>, CloudError> {
        self.contents().await?.survey().await
    }

    async fn remove(&self, doomed: &[Item], removed: &mut Vec<Item>) -> Result<(), CloudError> {
        self.contents().await?.remove(doomed, removed).await
    }

    async fn leave(&self) -> Result<(), CloudError> {
        for role in &self.granted {
            self.keystone.revoke(&self.project_id, &self.session.user.id, role).await?;
        }
        Ok(())
    }
}
