//! When an Identity's Secret gets its [`Protection`], and when it loses it early.
//!
//! It normally ends with the identity, in the store's `remove`.

use kube::ResourceExt;

use super::Identities;
use crate::backend::kube::objects;
use crate::backend::kube::protection::{ANNOTATION, Protection, State, protected};
use crate::backend::kube::secret::{OwnedSecret, SecretView};
use crate::manifest::identity::Identity;
use crate::ports::StoreError;

impl Identities {
    /// `secret` is what the Identity delivers to at present, with how it was just seen. Returns
    /// whether the Identity was changed.
    pub(super) async fn protect(
        &self,
        object: &Identity,
        secret: Option<(&OwnedSecret, Option<&SecretView>)>,
    ) -> Result<bool, StoreError> {
        if object.metadata.deletion_timestamp.is_some() || objects::record(object).is_none() {
            return Ok(false);
        }
        let protection = Protection::of(&self.backend.client, object);
        // Its claim is gone, its namespace has changed hands, or it names another Secret now.
        let Some((secret, seen)) = secret else {
            return self.forget_secret(object, &protection).await;
        };
        let Some(seen) = seen.filter(|it| it.controller.as_ref() == Some(&secret.owner.uid)) else {
            return Ok(false);
        };
        match protection.state_of(&seen.life).max(protection.state_of_binding().await?) {
            State::Kept => Ok(false),
            State::Open if self.is_leaving(object).await? => Ok(false),
            State::Open => {
                if protected(object).is_none() {
                    self.note(object, Some(&secret.name)).await?;
                }
                protection.keep(&secret.name).await.map(|()| true)
            }
            // Either may be deleted by itself: to ask for a new credential, or to end our right.
            State::Deleted if protected(object).is_some() => {
                let goes_with_more = secret.check_can_be_made_again().await.is_err()
                    || self.is_leaving(object).await?
                    || self.is_claim_leaving(object).await?;
                if !goes_with_more {
                    self.release_if_unused(&protection, &secret.name).await?;
                }
                Ok(false)
            }
            State::Deleted => Ok(false),
        }
    }

    async fn forget_secret(
        &self,
        object: &Identity,
        protection: &Protection,
    ) -> Result<bool, StoreError> {
        match protected(object) {
            Some(name) if self.release_if_unused(protection, name).await? => {
                self.note(object, None).await.map(|()| true)
            }
            _ => Ok(false),
        }
    }

    /// Lets a Secret go unless Cluster API needs it, and returns whether it did.
    async fn release_if_unused(
        &self,
        protection: &Protection,
        name: &str,
    ) -> Result<bool, StoreError> {
        if !self.backend.store.cluster_api.users_of(&protection.namespace, name).await?.is_empty() {
            return Ok(false);
        }
        protection.release(name).await.map(|()| true)
    }

    async fn note(&self, object: &Identity, secret: Option<&String>) -> Result<(), StoreError> {
        let edit = |latest: &mut Identity| {
            let is_as_seen = latest.uid() == object.uid() && protected(latest) == protected(object);
            if !is_as_seen || latest.metadata.deletion_timestamp.is_some() {
                return Err(StoreError::Conflict);
            }
            match secret {
                Some(name) => latest.annotations_mut().insert(ANNOTATION.to_owned(), name.clone()),
                None => latest.annotations_mut().remove(ANNOTATION),
            };
            Ok(())
        };
        self.backend.store.edit(&object.name_any(), edit).await.map(drop)
    }

    /// Read afresh, since the news of a Secret's deletion can come before that of its owner's.
    async fn is_leaving(&self, object: &Identity) -> Result<bool, StoreError> {
        let latest = self.backend.store.object(&object.name_any()).await?;
        Ok(latest.is_none_or(|it| it.metadata.deletion_timestamp.is_some()))
    }

    async fn is_claim_leaving(&self, object: &Identity) -> Result<bool, StoreError> {
        let Some(claim) = &object.spec.claim_ref else { return Ok(false) };
        let latest = self.backend.claims.fetch(&claim.namespace, &claim.name).await?;
        Ok(latest.is_none_or(|it| it.deletion_timestamp.is_some()))
    }
}
