//! Where an Identity's Secret goes: beside it, or beside the claim that it was made for.

use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Api, Resource, ResourceExt};

use super::Identities;
use super::resource_set::{self, ResourceSet};
use crate::backend::kube::objects;
use crate::backend::kube::protection::{Protection, delivery_role, protected};
use crate::backend::kube::secret::{OwnedSecret, SecretView, address_version};
use crate::domain::text::is_plain_name;
use crate::manifest::identity::{ClaimRef, Identity, ResourceSetSpec};
use crate::ports::{Delivery, DeliveryError, Issued};

/// regiond may not watch a team's Secrets, so it looks at each this often.
pub const RECHECK: Duration = Duration::from_secs(30);

/// The Secrets that an Identity names.
pub struct Destination {
    pub secret: OwnedSecret,
    /// Or what is wrong with how it is asked for.
    resource_set: Result<Option<ResourceSet>, DeliveryError>,
    protection: Protection,
    /// See [`address_version`].
    address: Option<String>,
}

impl Identities {
    /// An error says why the Identity gets no Secret at present.
    pub(super) fn destination(&self, object: &Identity) -> Result<Destination, String> {
        let fix = "set spec.secretName to the Secret that should get the credential";
        let name = object.spec.secret_name.clone().ok_or(fix)?;
        if let Some(earlier) = protected(object).filter(|earlier| **earlier != name) {
            return Err(format!(
                "Cluster API may still need the Secret {earlier}, so no other is written; set \
                 spec.secretName back, or delete the cluster first"
            ));
        }
        let own = &self.backend.namespace;
        let (namespace, owner, if_denied) = match &object.spec.claim_ref {
            None => (own, object.controller_owner_ref(&()).ok_or(fix)?, String::new()),
            Some(claim @ ClaimRef { namespace, .. }) => {
                let role = delivery_role(own);
                let grant = format!(
                    "; an operator can allow it with `kubectl -n {namespace} create rolebinding {role} --clusterrole {role} --serviceaccount {own}:regiond`"
                );
                (namespace, self.entitled_claim(object, claim)?, grant)
            }
        };
        let credentials = objects::record(object).into_iter().flat_map(|record| record.credentials);
        let secret = OwnedSecret {
            api: Api::namespaced(self.backend.client.clone(), namespace),
            name,
            field: "spec.secretName",
            shared_type: None,
            owner,
            recorded: credentials.map(|credential| credential.id).collect(),
            if_denied,
        };
        let asked = object.spec.cluster_resource_set.clone();
        Ok(Destination {
            resource_set: asked.map(|asked| self.resource_set(asked, &secret)).transpose(),
            secret,
            protection: Protection::of(&self.backend.client, object),
            address: address_version(self.services.catalog.get(&object.spec.region).as_deref()),
        })
    }

    fn resource_set(
        &self,
        ResourceSetSpec { secret_name: name, kubectl_image }: ResourceSetSpec,
        source: &OwnedSecret,
    ) -> Result<ResourceSet, DeliveryError> {
        let field = "spec.clusterResourceSet.secretName";
        if !is_plain_name(&name) || name == source.name {
            return Err(DeliveryError(format!(
                "{field} must be lower-case letters, digits, dashes and dots, and differ from \
                 spec.secretName"
            )));
        }
        Ok(ResourceSet {
            secret: OwnedSecret {
                name,
                field,
                shared_type: Some(resource_set::TYPE),
                ..source.clone()
            },
            kubectl_image,
            cluster_api: self.backend.store.cluster_api.clone(),
        })
    }

    /// A credential goes to a namespace only while that is the organization's, and has the claim.
    fn entitled_claim(
        &self,
        object: &Identity,
        ClaimRef { namespace, name, uid }: &ClaimRef,
    ) -> Result<OwnerReference, String> {
        let claim = self
            .backend
            .claims
            .get(&format!("{namespace}/{name}"))
            .filter(|claim| claim.uid() == *uid);
        let owner = claim.and_then(|claim| claim.controller_owner_ref(&())).ok_or_else(|| {
            format!("its claim {namespace}/{name} is gone; make one of that name to bind it again, or delete this Identity")
        })?;
        let directory = self.services.identities.directory();
        let organization = directory
            .owner_of(namespace)?
            .filter(|it| Some(*it) == object.spec.organization.as_deref());
        let organization = organization
            .ok_or_else(|| format!("the namespace {namespace} is no longer its organization's"))?;
        let region = self.services.catalog.get(&object.spec.region);
        match objects::record(object).is_none()
            && region.is_some_and(|it| !it.meta.audience.includes(organization))
        {
            true => Err(format!("the organization {organization} may no longer use that region")),
            false => Ok(owner),
        }
    }
}

impl Destination {
    fn resource_set(&self) -> Result<Option<&ResourceSet>, DeliveryError> {
        self.resource_set.as_ref().map(Option::as_ref).map_err(DeliveryError::clone)
    }

    /// The Secret, and whether the other one holds the same. What cannot be read is taken to be
    /// missing, which the next step then reports.
    pub async fn view(&self) -> (Option<SecretView>, bool) {
        let Some(secret) = self.secret.peek().await else { return (None, false) };
        let is_in_step = match self.resource_set() {
            Ok(Some(set)) => set.is_in_step_with(&secret).await,
            Ok(None) => true,
            Err(_) => false,
        };
        (Some(SecretView::of(&secret)), is_in_step)
    }
}

#[async_trait]
impl Delivery for Destination {
    /// This also brings the other Secret up to date.
    async fn current(&self) -> Result<Option<String>, DeliveryError> {
        let (secret, set) = (self.secret.read().await?, self.resource_set()?);
        if self.protection.lacks_binding().await.map_err(|it| DeliveryError(it.to_string()))? {
            let cause = "regiond's RoleBinding here has another name, so it cannot keep the Secret";
            return Err(DeliveryError(format!("{cause}{}", self.secret.if_denied)));
        }
        let view = secret.as_ref().map(SecretView::of);
        if view.as_ref().is_some_and(SecretView::is_only_kept) {
            self.secret.check_can_be_made_again().await?;
        }
        let credential = view.and_then(|it| it.credential(&self.address).map(str::to_owned));
        match (set, secret.filter(|_| credential.is_some())) {
            (Some(set), Some(secret)) => set.follow(&secret).await?,
            (Some(set), None) => set.secret.read().await.map(drop)?,
            (None, _) => {}
        }
        Ok(credential)
    }

    async fn clusters_behind(&self) -> Result<Vec<String>, DeliveryError> {
        let Some(set) = self.resource_set()? else { return Ok(Vec::new()) };
        set.clusters_behind(&self.secret.read().await?.unwrap_or_default()).await
    }

    async fn deliver(&self, issued: &Issued) -> Result<(), DeliveryError> {
        let written = self.secret.deliver(issued, self.address.as_ref()).await?;
        match self.resource_set()? {
            Some(set) => set.follow(&written).await,
            None => Ok(()),
        }
    }
}

/// Takes no credential. The grace periods of earlier ones still end.
pub struct Withheld(pub String);

#[async_trait]
impl Delivery for Withheld {
    async fn current(&self) -> Result<Option<String>, DeliveryError> {
        Err(DeliveryError(self.0.clone()))
    }

    async fn clusters_behind(&self) -> Result<Vec<String>, DeliveryError> {
        Err(DeliveryError(self.0.clone()))
    }

    async fn deliver(&self, _: &Issued) -> Result<(), DeliveryError> {
        Err(DeliveryError(self.0.clone()))
    }
}
