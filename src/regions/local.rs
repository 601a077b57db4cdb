//! Identities whose records are in this installation's own store.

use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use secrecy::ExposeSecret;

use super::{Error, IdentityApi, Regions};
use crate::domain::deletion::Report;
use crate::domain::identity::Identity as Record;
use crate::domain::region::Feature;
use crate::domain::suspension::Selection;
use crate::identity::{AccessChange, Actor, Amendment, CreateRequest, Page, parse_ttl};
use crate::ports::Issued;
use crate::wire::identity::{
    Credential, CredentialRequest, DeleteQuery, Identity, IdentityPatch, IdentityRequest, PageQuery,
};

pub struct Local {
    pub regions: Arc<Regions>,
    pub region: String,
    pub actor: Actor,
}

impl Local {
    /// Fails unless the caller may use the region, and returns whether its Region still exists.
    ///
    /// A region that was removed, or is no longer offered to a hub, stays open to the callers that
    /// have identities in it. Otherwise they could never delete those.
    async fn admit(&self) -> Result<bool, Error> {
        let (regions, caller, id) = (&self.regions, &self.actor.caller, &self.region);
        let cloud = regions.catalog.own(id).filter(|region| region.has(Feature::Identities));
        let is_withdrawn =
            cloud.as_ref().is_none_or(|region| caller.via.is_some() && !caller.sees(&region.meta));
        if is_withdrawn && !regions.identities.list(caller, id).await?.is_empty() {
            return Ok(cloud.is_some());
        }
        regions.get(caller, id)?.require(Feature::Identities)?;
        Ok(true)
    }
}

#[async_trait]
impl IdentityApi for Local {
    async fn create(
        &self,
        request: IdentityRequest,
        idempotency_key: Option<String>,
    ) -> Result<Identity, Error> {
        let region = self.regions.get(&self.actor.caller, &self.region)?;
        let request = CreateRequest::new(request, idempotency_key)?;
        Ok(deliver(self.regions.identities.create(&self.actor, region, request).await?))
    }

    async fn list(&self, query: &PageQuery) -> Result<Page<Identity>, Error> {
        let _ticket = self.regions.admit_read(&self.actor.caller, &self.region)?;
        let has_region = self.admit().await?;
        let Page { items, next } = self
            .regions
            .identities
            .page(&self.actor.caller, &self.region, has_region, query)
            .await?;
        Ok(Page {
            items: items.into_iter().map(|record| Identity::new(record, has_region)).collect(),
            next,
        })
    }

    async fn get(&self, id: &str) -> Result<Identity, Error> {
        let has_region = self.admit().await?;
        let record = self.regions.identities.get(&self.actor.caller, &self.region, id).await?;
        Ok(Identity::new(record, has_region))
    }

    async fn update(&self, id: &str, patch: IdentityPatch) -> Result<Identity, Error> {
        let has_region = self.admit().await?;
        let record = self
            .regions
            .identities
            .update(&self.actor, &self.region, id, Amendment::new(patch)?)
            .await?;
        Ok(Identity::new(record, has_region))
    }

    async fn delete(&self, id: &str, query: DeleteQuery) -> Result<Report, Error> {
        self.admit().await?;
        let Self { regions, region, actor } = self;
        Ok(match query.dry_run {
            true => regions.identities.preview_deletion(actor, region, id, query.consent()).await?,
            false => regions.identities.delete(actor, region, id, query.consent()).await?,
        })
    }

    async fn release(&self, id: &str) -> Result<Identity, Error> {
        let has_region = self.admit().await?;
        Ok(Identity::new(
            self.regions.identities.release(&self.actor, &self.region, id).await?,
            has_region,
        ))
    }

    async fn issue_credential(
        &self,
        id: &str,
        request: CredentialRequest,
    ) -> Result<Identity, Error> {
        self.admit().await?;
        let ttl = parse_ttl("ttl", request.ttl.as_deref())?;
        Ok(deliver(self.regions.identities.rotate(&self.actor, &self.region, id, ttl).await?))
    }

    async fn credentials(&self, id: &str) -> Result<Vec<Credential>, Error> {
        self.admit().await?;
        let record = self.regions.identities.get(&self.actor.caller, &self.region, id).await?;
        Ok(record.credentials.into_iter().map(Credential::from).collect())
    }

    async fn revoke_credential(&self, id: &str, credential: &str) -> Result<(), Error> {
        let asked = AccessChange::Revoke(Selection::of([credential.to_owned()]));
        self.change_access(id, asked).await.map(drop)
    }

    async fn change_access(&self, id: &str, asked: AccessChange) -> Result<Identity, Error> {
        let has_region = self.admit().await?;
        let record =
            self.regions.identities.change_access(&self.actor, &self.region, id, asked).await?;
        Ok(Identity::new(record, has_region))
    }
}

/// The one place where a credential of our own goes into a reply.
fn deliver((record, issued): (Record, Issued)) -> Identity {
    let mut identity = Identity::new(record, true);
    let openstack = &mut identity.spec.openstack;
    openstack.cloud_config = Some(STANDARD.encode(issued.clouds_yaml.expose_secret()).into());
    openstack.ca_bundle = issued.ca_bundle.map(|pem| STANDARD.encode(pem));
    identity
}
