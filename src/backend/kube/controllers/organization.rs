//! Organizations' status.

use std::sync::Arc;

use kube::ResourceExt;
use kube::runtime::controller::Action;
use serde::Deserialize;
use serde_json::json;

use super::{Reconciler, Triggers, on_directory_change};
use crate::backend::Services;
use crate::backend::kube::KubeBackend;
use crate::backend::kube::object::{Manifest, Object};
use crate::backend::kube::reflector::Reflector;
use crate::manifest::available;
use crate::manifest::organization::{self, Organization, OrganizationStatus};
use crate::ports::StoreError;
use crate::wire::ProvisioningStatus;

pub struct Organizations {
    pub backend: Arc<KubeBackend>,
    pub services: Services,
}

impl Reconciler for Organizations {
    type Content = Manifest<Organization>;
    const CONCURRENCY: u16 = 4;

    fn reflector(&self) -> &Reflector<Self::Content> {
        &self.backend.organizations
    }

    /// Another may have come to list one of its namespaces.
    fn triggers(&self) -> Vec<Triggers> {
        let backend = self.backend.clone();
        vec![on_directory_change(&self.services, move || backend.organizations.names())]
    }

    async fn reconcile(&self, object: &Object<Self::Content>) -> Result<Action, StoreError> {
        let (manifest, directory) = (&object.content.json, self.services.identities.directory());
        let declared = organization::declare(manifest, Some(&self.backend.namespace));
        let conflict = declared
            .namespaces
            .iter()
            .find_map(|it| directory.owner_of(it).err().filter(|_| directory.doubt.is_none()));
        let error = declared.limits.err().or(conflict);
        let state = if error.is_some() {
            ProvisioningStatus::Error
        } else {
            ProvisioningStatus::Provisioned
        };

        let before = OrganizationStatus::deserialize(&manifest["status"]).unwrap_or_default();
        let conditions =
            vec![available((state, error.clone()), object.metadata.generation, &before.conditions)];
        if conditions != before.conditions {
            self.reflector().patch_status(object, json!(OrganizationStatus { conditions })).await?;
            if let Some(error) = error {
                tracing::warn!(
                    organization = object.name_any(),
                    error,
                    "Organization is not valid"
                );
                self.backend.publish_event(object, true, "Errored", &error).await;
            }
        }
        Ok(Action::await_change())
    }

    fn forget(&self, _: &str) {}
}
