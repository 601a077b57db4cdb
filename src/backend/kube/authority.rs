//! Where the certificate authority is kept, and where clients find its certificate.

use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use secrecy::ExposeSecret;

use super::api::call;
use crate::ports::StoreError;
use crate::support::authority::{self, Certified};

/// Both the Secret and the ConfigMaps.
const NAME: &str = "regiond-ca";
const RENEW_ANNOTATION: &str = "region.unikorn-cloud.org/renew-at";

/// The Secret that holds the authority.
pub struct Authority {
    pub client: Client,
    pub namespace: String,
}

impl Authority {
    /// The authority, which is made or renewed if need be. Of replicas that race, one wins.
    pub async fn current(&self, now: Timestamp) -> anyhow::Result<Certified> {
        let api = Api::<Secret>::namespaced(self.client.clone(), &self.namespace);
        let stored = call(api.get_opt(NAME)).await?;
        let current = stored.as_ref().map(read).transpose()?;
        if let Some(current) = current.clone().filter(|current| now < current.renew_at) {
            return Ok(current);
        }
        let next = authority::authority(current.as_ref().map(|it| &it.key), now)?;
        let options = PostParams::default();
        let written = match stored {
            Some(stored) => call(api.replace(NAME, &options, &write(stored, &next))).await,
            None => call(api.create(&options, &write(Secret::default(), &next))).await,
        };
        match written {
            Err(StoreError::Conflict) => read(&call(api.get(NAME)).await?),
            written => read(&written?),
        }
    }

    /// Puts the authority's certificate into a namespace: our own, unless one is given.
    pub async fn publish(
        &self,
        namespace: Option<&str>,
        certificate: &str,
    ) -> Result<(), StoreError> {
        let namespace = namespace.unwrap_or(&self.namespace);
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), namespace);
        // Several installations can publish to one namespace.
        let name = match namespace == self.namespace {
            true => NAME.to_owned(),
            false => format!("{NAME}-{}", self.namespace),
        };
        let data = Some([("ca.crt".to_owned(), certificate.to_owned())].into());
        let options = PostParams::default();
        let written = match call(api.get_opt(&name)).await? {
            Some(stored) if stored.data == data => return Ok(()),
            Some(stored) => call(api.replace(&name, &options, &ConfigMap { data, ..stored })).await,
            None => {
                let metadata = ObjectMeta { name: Some(name), ..ObjectMeta::default() };
                call(api.create(&options, &ConfigMap { metadata, data, ..ConfigMap::default() }))
                    .await
            }
        };
        match written {
            Ok(_) | Err(StoreError::Conflict) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

fn read(secret: &Secret) -> anyhow::Result<Certified> {
    let text = |key: &str| String::from_utf8(secret.data.as_ref()?.get(key)?.0.clone()).ok();
    let read = || {
        Some(Certified {
            certificate: text("tls.crt")?,
            key: text("tls.key")?.into(),
            renew_at: secret.annotations().get(RENEW_ANNOTATION)?.parse().ok()?,
        })
    };
    read().ok_or_else(|| {
        anyhow::anyhow!(
            "the Secret {NAME} is not as regiond wrote it; restore it, or delete it to get a new CA"
        )
    })
}

fn write(mut secret: Secret, authority: &Certified) -> Secret {
    secret.metadata.name = Some(NAME.to_owned());
    secret.annotations_mut().insert(RENEW_ANNOTATION.to_owned(), authority.renew_at.to_string());
    let data =
        [("tls.crt", authority.certificate.as_str()), ("tls.key", authority.key.expose_secret())];
    secret.data = Some(data.map(|(key, pem)| (key.to_owned(), ByteString(pem.into()))).into());
    secret
}
