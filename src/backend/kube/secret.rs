//! Secrets: the little that is kept of each, and writing a declared identity's own.

use async_trait::async_trait;
use futures::FutureExt;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::api::call;
use super::object::Content;
use crate::catalog::Region;
use crate::manifest::SecretData;
use crate::ports::{Delivery, DeliveryError, Issued, StoreError};

/// Names the credential in a Secret, so that nothing has to read the credential itself.
const CREDENTIAL_ANNOTATION: &str = "region.unikorn-cloud.org/credential-id";

/// Tells when a Region's edit has made a Secret out of date.
const ADDRESS_ANNOTATION: &str = "region.unikorn-cloud.org/site";

/// What the reflector keeps of a Secret.
pub struct SecretView {
    pub data: SecretData,
    /// The UID of the object that controls it.
    pub controller: Option<String>,
    credential: Option<String>,
    address: Option<String>,
}

impl Content for SecretView {
    type Kind = Secret;

    fn read(secret: Value) -> Self {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let mut owners = secret["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let is_whole =
            ["clouds.yaml", "cloud.conf"].iter().all(|key| secret["data"][key].is_string());
        Self {
            data: SecretData::from_manifest(&secret),
            controller: owners.find(|it| it["controller"] == true).and_then(|it| text(&it["uid"])),
            credential: text(&secret["metadata"]["annotations"][CREDENTIAL_ANNOTATION])
                .filter(|_| is_whole),
            address: text(&secret["metadata"]["annotations"][ADDRESS_ANNOTATION]),
        }
    }
}

impl SecretView {
    /// The ID of the credential that it holds, if its files still lead to `address`.
    pub fn credential(&self, address: &Option<String>) -> Option<&str> {
        self.credential.as_deref().filter(|_| address.is_none() || *address == self.address)
    }
}

/// Covers what issued files say of a region. `None` while the region has no settings.
pub fn address_version(region: Option<&Region>) -> Option<String> {
    Some(region?.cloud().ok()?.settings.address_version.clone())
}

/// The Secret that an Identity names. It is owned by that, or by its claim.
pub struct OwnedSecret {
    pub api: Api<Secret>,
    pub name: String,
    pub owner: OwnerReference,
    /// The IDs of the credentials in the Identity's record.
    pub recorded: Vec<String>,
    /// See [`address_version`].
    pub address: Option<String>,
    /// Ends the message when regiond lacks the right to it.
    pub if_denied: String,
}

impl OwnedSecret {
    /// `None` also if it cannot be read, which the next step then reports.
    pub async fn view(&self) -> Option<SecretView> {
        Some(SecretView::read(json!(call(self.api.get_opt(&self.name)).await.ok()??)))
    }

    async fn read(&self) -> Result<Option<(Secret, SecretView)>, DeliveryError> {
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
        let view = SecretView::read(json!(secret));
        if view.controller.as_ref() == Some(&self.owner.uid) {
            return Ok(Some((secret, view)));
        }
        // A restore gives the Identity a new UID. Its name and its own credential still prove it.
        let holds_ours = view.credential.as_ref().is_some_and(|id| self.recorded.contains(id));
        let names_us =
            |it: &&mut OwnerReference| it.kind == self.owner.kind && it.name == self.owner.name;
        let Some(earlier) =
            secret.owner_references_mut().iter_mut().find(names_us).filter(|_| holds_ours)
        else {
            return Err(DeliveryError(format!(
                "the Secret {} exists and is not owned by this {}, so it is left alone; \
                 delete it, or name another in spec.secretName",
                self.name, self.owner.kind
            )));
        };
        *earlier = self.owner.clone();
        let adopted = call(self.api.replace(&self.name, &PostParams::default(), &secret)).await;
        Ok(Some((adopted.map_err(|error| self.failure(error))?, view)))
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

#[async_trait]
impl Delivery for OwnedSecret {
    async fn current(&self) -> Result<Option<String>, DeliveryError> {
        Ok(self
            .read()
            .await?
            .and_then(|(_, view)| view.credential(&self.address).map(str::to_owned)))
    }

    /// A create, or a replace of the version that was checked, so no race overwrites another's.
    async fn deliver(&self, issued: &Issued) -> Result<(), DeliveryError> {
        let existing = self.read().await?.map(|(secret, _)| secret);
        let mut secret = existing.clone().unwrap_or_default();
        secret.metadata.name = Some(self.name.clone());
        secret.metadata.owner_references.get_or_insert_with(|| vec![self.owner.clone()]);
        secret.annotations_mut().insert(CREDENTIAL_ANNOTATION.to_owned(), issued.id.clone());
        secret
            .annotations_mut()
            .extend(self.address.clone().map(|it| (ADDRESS_ANNOTATION.to_owned(), it)));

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
        let options = PostParams::default();
        let written = match existing {
            Some(_) => call(self.api.replace(&self.name, &options, &secret)).await,
            None => call(self.api.create(&options, &secret)).await,
        };
        written.map(drop).map_err(|error| self.failure(error))
    }
}
