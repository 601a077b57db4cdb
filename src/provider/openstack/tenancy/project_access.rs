//! [`ProjectAccess`]: the service account's stay in a project, with roles that it grants itself.

use std::sync::Arc;

use async_trait::async_trait;

use super::keystone::Keystone;
use super::resources::{Contents, project_kinds};
use super::server_records::{NovaRecords, Way};
use crate::domain::deletion::{Item, Resource};
use crate::ports::{CloudError, CloudRole, ProjectAccess, ServerRecords};
use crate::provider::openstack::client::call::Error;
use crate::provider::openstack::client::session::{Scope, Session};

pub struct Access {
    pub session: Arc<Session>,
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
            session: Arc::new(Session::new(manager.transport.clone(), manager.user.clone(), scope)),
            keystone: keystone.clone(),
            project_id: project_id.to_owned(),
        })
    }

    pub async fn with_role(
        keystone: &Keystone,
        project_id: &str,
        role: &str,
    ) -> Result<Self, Error> {
        Self::begin(keystone, project_id, &keystone.role(role).await?).await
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

    fn server_records(&self) -> Option<Box<dyn ServerRecords>> {
        Some(Box::new(NovaRecords {
            project_id: self.project_id.clone(),
            way: Way::Inside(self.session.clone()),
        }))
    }

    async fn leave(&self) -> Result<(), CloudError> {
        for role in &self.granted {
            self.keystone.revoke(&self.project_id, &self.session.user.id, role).await?;
        }
        Ok(())
    }
}
