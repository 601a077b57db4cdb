//! Secrets: the little that is kept of each, and writing a declared identity's own.

use futures::FutureExt;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, ResourceExt};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::call;
use super::object::Content;
use super::protection::{self, Life};
use crate::catalog::Region;
use crate::manifest::SecretData;
use crate::ports::{DeliveryError, Issued, StoreError};

/// Names the credential in a Secret, so that nothing has to read the credential itself.
pub const CREDENTIAL_ANNOTATION: &str = "region.unikorn-cloud.org/credential-id";

/// Tells when a Region's edit has made a Secret out of date.
const ADDRESS_ANNOTATION: &str = "region.unikorn-cloud.org/site";

/// What the reflector keeps of a Secret.
pub struct SecretView {
    pub data: SecretData,
    /// The UID of the object that controls it.
    pub controller: Option<String>,
    pub life: Life,
    credential: Option<String>,
    address: Option<String>,
}

impl Content for SecretView {
    type Kind = Secret;

    fn read(secret: Value) -> Self {
        let metadata = ObjectMeta::deserialize(&secret["metadata"]).unwrap_or_default();
        let annotation = |key| metadata.annotations.as_ref()?.get(key).cloned();
        let is_whole =
            ["clouds.yaml", "cloud.conf"].iter().all(|key| secret["data"][key].is_string());
        Self {
            data: SecretData::from_manifest(&secret),
            controller: controller(&metadata).cloned(),
            life: Life::of(&metadata),
            credential: annotation(CREDENTIAL_ANNOTATION).filter(|_| is_whole),
            address: annotation(ADDRESS_ANNOTATION),
        }
    }
}

fn controller(metadata: &ObjectMeta) -> Option<&String> {
    let mut owners = metadata.owner_references.iter().flatten();
    owners.find(|owner| owner.controller == Some(true)).map(|owner| &owner.uid)
}

impl SecretView {
    pub fn of(secret: &Secret) -> Self {
        Self::read(json!(secret))
    }

    /// Whether it was deleted, and only its [`protection`] keeps it.
    pub fn is_only_kept(&self) -> bool {
        self.life.is_deleted && self.life.finalizers.iter().all(|it| protection::is_ours(it))
    }

    /// The ID of the credential that it holds, if its files still lead to `address`.
    pub fn credential(&self, address: &Option<String>) -> Option<&str> {
        let is_current = address.is_none() || *address == self.address;
        self.credential.as_deref().filter(|_| is_current && !self.is_only_kept())
    }
}

/// Covers what issued files say of a region. `None` while the region has no settings.
pub fn address_version(region: Option<&Region>) -> Option<String> {
    Some(region?.cloud().ok()?.settings.address_version.clone())
}

/// A Secret that an Identity names. It is owned by that, or by its claim.
#[derive(Clone)]
pub struct OwnedSecret {
    pub api: Api<Secret>,
    pub name: String,
    /// Where the name is written.
    pub field: &'static str,
    /// Its type, if others add themselves as owners. It can then outlast the owner that made it.
    pub shared_type: Option<&'static str>,
    pub owner: OwnerReference,
    /// The IDs of the credentials in the Identity's record.
    pub recorded: Vec<String>,
    /// Ends the message when regiond lacks the right to it.
    pub if_denied: String,
}

impl OwnedSecret {
    /// Whoever owns it. `None` also if it cannot be read.
    pub async fn peek(&self) -> Option<Secret> {
        call(self.api.get_opt(&self.name)).await.ok()?
    }

    /// An error if it is not ours.
    pub async fn read(&self) -> Result<Option<Secret>, DeliveryError> {
        let get = self.api.get_opt(&self.name).map(|reply| match reply {
            Err(kube::Error::Api(status)) if status.code == 403 => Ok(None),
            reply => reply.map(Some),
        });
        let denied = || {
            DeliveryError(format!(
                "regiond may not read the Secret {}{}",
                self.name, self.if_denied
            ))
        };
        let found = call(get).await.map_err(|it| self.failure(it))?.ok_or_else(denied)?;
        let Some(mut secret) = found else { return Ok(None) };
        if controller(&secret.metadata) == Some(&self.owner.uid) {
            return Ok(Some(secret));
        }
        let credential = secret.annotations().get(CREDENTIAL_ANNOTATION);
        let is_shared = self.shared_type.is_some() && self.shared_type == secret.type_.as_deref();
        if is_shared && credential.is_some() && controller(&secret.metadata).is_none() {
            secret.owner_references_mut().push(self.owner.clone());
            return self.write(secret).await.map(Some);
        }
        // A restore gives the Identity a new UID. Its name and its own credential still prove it.
        let holds_ours = credential.is_some_and(|id| self.recorded.contains(id));
        let names_us =
            |it: &&mut OwnerReference| it.kind == self.owner.kind && it.name == self.owner.name;
        let Some(earlier) =
            secret.owner_references_mut().iter_mut().find(names_us).filter(|_| holds_ours)
        else {
            return Err(DeliveryError(format!(
                "the Secret {} exists and is not owned by this {}, so it is left alone; \
                 delete it, or name another in {}",
                self.name, self.owner.kind, self.field
            )));
        };
        *earlier = self.owner.clone();
        self.write(secret).await.map(Some)
    }

    /// A create, or a replace of the version that was read, so no race overwrites another's.
    pub async fn write(&self, mut secret: Secret) -> Result<Secret, DeliveryError> {
        secret.metadata.name = Some(self.name.clone());
        secret.metadata.owner_references.get_or_insert_with(|| vec![self.owner.clone()]);
        let options = PostParams::default();
        let written = match secret.metadata.resource_version {
            Some(_) => call(self.api.replace(&self.name, &options, &secret)).await,
            None => call(self.api.create(&options, &secret)).await,
        };
        written.map_err(|error| self.failure(error))
    }

    /// It could not in a namespace that is being deleted.
    pub async fn check_can_be_made_again(&self) -> Result<(), DeliveryError> {
        let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
        let secret = Secret { metadata, ..Secret::default() };
        let dry_run = PostParams { dry_run: true, ..PostParams::default() };
        match call(self.api.create(&dry_run, &secret)).await {
            Ok(_) | Err(StoreError::Conflict) => Ok(()),
            Err(StoreError::Unavailable(cause)) => Err(DeliveryError(format!(
                "the Secret {} was deleted, and is kept because no new one can be made: {cause}",
                self.name
            ))),
        }
    }

    pub async fn deliver(
        &self,
        issued: &Issued,
        address: Option<&String>,
    ) -> Result<Secret, DeliveryError> {
        let mut secret = match self.read().await? {
            Some(kept) if SecretView::of(&kept).is_only_kept() => self.make_way(kept).await?,
            existing => existing.unwrap_or_default(),
        };
        let annotations = secret.annotations_mut();
        annotations.insert(CREDENTIAL_ANNOTATION.to_owned(), issued.id.clone());
        annotations.extend(address.map(|it| (ADDRESS_ANNOTATION.to_owned(), it.clone())));

        let data = secret.data.get_or_insert_default();
        for (key, text) in [
            ("clouds.yaml", Some(issued.clouds_yaml.expose_secret())),
            ("cloud.conf", Some(issued.cloud_conf.expose_secret())),
            ("cacert", issued.ca_bundle.as_deref()),
        ] {
            match text {
                Some(text) => data.insert(key.to_owned(), ByteString(text.into())),
                None => data.remove(key),
            };
        }
        self.write(secret).await
    }

    /// Lets a deleted Secret go at the last moment, and returns an empty one with its finalizers.
    async fn make_way(&self, mut kept: Secret) -> Result<Secret, DeliveryError> {
        self.check_can_be_made_again().await?;
        let finalizers = kept.metadata.finalizers.take();
        self.write(kept).await?;
        Ok(Secret {
            metadata: ObjectMeta { finalizers, ..ObjectMeta::default() },
            ..Secret::default()
        })
    }

    fn failure(&self, error: StoreError) -> DeliveryError {
        DeliveryError(match error {
            StoreError::Conflict => {
                format!("the Secret {} changed while it was written", self.name)
            }
            StoreError::Unavailable(cause) => {
                format!("the Secret {} is out of reach: {cause}", self.name)
            }
        })
    }
}
