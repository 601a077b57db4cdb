//! The second Secret of an Identity, from which a ClusterResourceSet copies the credential.
//!
//! It is always made from the first, so deleting or editing it costs no rotation.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use crate::backend::kube::cluster_api::ClusterApi;
use crate::backend::kube::secret::{CREDENTIAL_ANNOTATION, OwnedSecret};
use crate::domain::workload::{self, Files};
use crate::ports::DeliveryError;

pub const TYPE: &str = "addons.cluster.x-k8s.io/resource-set";
const KEY: &str = "cloud-config.json";

pub struct ResourceSet {
    pub secret: OwnedSecret,
    pub kubectl_image: Option<String>,
    pub cluster_api: ClusterApi,
}

impl ResourceSet {
    fn content(&self, source: &Secret) -> Vec<u8> {
        let file = |key| source.data.as_ref()?.get(key).map(|bytes| bytes.0.as_slice());
        let files =
            Files { cloud_conf: file("cloud.conf").unwrap_or_default(), cacert: file("cacert") };
        workload::manifests(&files, self.kubectl_image.as_deref()).into_bytes()
    }

    fn updated(&self, mut next: Secret, source: &Secret) -> Secret {
        next.type_ = Some(TYPE.to_owned());
        next.data = Some([(KEY.to_owned(), ByteString(self.content(source)))].into());
        let credential = source.annotations().get_key_value(CREDENTIAL_ANNOTATION);
        next.annotations_mut().extend(credential.map(|(key, id)| (key.clone(), id.clone())));
        next
    }

    pub async fn is_in_step_with(&self, source: &Secret) -> bool {
        let own = self.secret.read().await.ok().flatten();
        own.is_some_and(|now| self.updated(now.clone(), source) == now)
    }

    /// Makes it hold what `source` does.
    pub async fn follow(&self, source: &Secret) -> Result<(), DeliveryError> {
        let existing = self.secret.read().await?;
        let next = self.updated(existing.clone().unwrap_or_default(), source);
        match existing.as_ref() == Some(&next) {
            true => Ok(()),
            false => self.secret.write(next).await.map(drop),
        }
    }

    /// The clusters that do not have what `source` holds yet.
    pub async fn clusters_behind(&self, source: &Secret) -> Result<Vec<String>, DeliveryError> {
        let (namespace, content) = (source.namespace().unwrap_or_default(), self.content(source));
        let behind = self.cluster_api.clusters_without(&namespace, &self.secret.name, &content);
        behind.await.map_err(|error| {
            DeliveryError(format!("it is not known which clusters have the credential: {error}"))
        })
    }
}
