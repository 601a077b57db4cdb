//! Where an Identity's Secret goes: beside it, or beside the claim that it was made for.

use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Api, Resource, ResourceExt};

use super::Identities;
use crate::backend::kube::controllers::claim::binding::may_use;
use crate::backend::kube::objects;
use crate::backend::kube::secret::{OwnedSecret, address_version};
use crate::manifest::identity::{ClaimRef, Identity};
use crate::ports::{Delivery, DeliveryError, Issued};

/// regiond may not watch a team's Secrets, so it looks at each this often.
pub const RECHECK: Duration = Duration::from_secs(30);

impl Identities {
    /// An error says why the Identity gets no Secret at present.
    pub(super) fn destination(&self, object: &Identity) -> Result<OwnedSecret, String> {
        let fix = "set spec.secretName to the Secret that should get the credential";
        let name = object.spec.secret_name.clone().ok_or(fix)?;
        let own = &self.backend.namespace;
        let (namespace, owner, if_denied) = match &object.spec.claim_ref {
            None => (own, object.controller_owner_ref(&()).ok_or(fix)?, String::new()),
            Some(claim @ ClaimRef { namespace, .. }) => {
                let role = format!("regiond-{own}-delivery");
                let grant = format!(
                    "; an operator can allow it with `kubectl -n {namespace} create rolebinding {role} --clusterrole {role} --serviceaccount {own}:regiond`"
                );
                (namespace, self.entitled_claim(object, claim)?, grant)
            }
        };
        let credentials = objects::record(object).into_iter().flat_map(|record| record.credentials);
        Ok(OwnedSecret {
            api: Api::namespaced(self.backend.client.clone(), namespace),
            name,
            owner,
            recorded: credentials.map(|credential| credential.id).collect(),
            address: address_version(self.services.catalog.get(&object.spec.region).as_deref()),
            if_denied,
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
            && region.is_some_and(|it| !may_use(organization, &it.meta))
        {
            true => Err(format!("the organization {organization} may no longer use that region")),
            false => Ok(owner),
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

    async fn deliver(&self, _: &Issued) -> Result<(), DeliveryError> {
        Err(DeliveryError(self.0.clone()))
    }
}
