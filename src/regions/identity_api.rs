//! What a caller can do with the identities of one region.

use async_trait::async_trait;

use super::Error;
use crate::domain::deletion::Report;
use crate::identity::{AccessChange, Page};
use crate::wire::identity::{
    Credential, CredentialRequest, DeleteQuery, Identity, IdentityPatch, IdentityRequest, PageQuery,
};

/// One caller's way to one region's identities, whether they are kept here or at a site.
#[async_trait]
pub trait IdentityApi: Send + Sync {
    async fn create(
        &self,
        request: IdentityRequest,
        idempotency_key: Option<String>,
    ) -> Result<Identity, Error>;
    async fn list(&self, query: &PageQuery) -> Result<Page<Identity>, Error>;
    async fn get(&self, id: &str) -> Result<Identity, Error>;
    async fn update(&self, id: &str, patch: IdentityPatch) -> Result<Identity, Error>;
    async fn delete(&self, id: &str, query: DeleteQuery) -> Result<Report, Error>;
    async fn release(&self, id: &str) -> Result<Identity, Error>;
    async fn issue_credential(
        &self,
        id: &str,
        request: CredentialRequest,
    ) -> Result<Identity, Error>;
    async fn credentials(&self, id: &str) -> Result<Vec<Credential>, Error>;
    async fn revoke_credential(&self, id: &str, credential: &str) -> Result<(), Error>;
    /// A revocation here is of every credential.
    async fn change_access(&self, id: &str, asked: AccessChange) -> Result<Identity, Error>;
}
