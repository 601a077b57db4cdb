//! What is known of the cluster's HTCondor pools. Their controller is in `controllers/pool.rs`.

mod children;
mod grants;
mod views;

use std::convert::Infallible;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt};
use tokio::sync::OnceCell;

pub use self::children::{Children, SHORT_GRACE_SECONDS};
pub use self::grants::{Grant, Grants};
pub use self::views::{PodView, SetView};
use super::api::call;
use super::object::{Manifest, Object};
use super::reflector::Reflector;
use crate::htcondor::POOL_LABEL;
use crate::manifest::htcondor::HTCondor;
use crate::ports::StoreError;

pub struct Pools {
    client: Client,
    /// These three cover the whole cluster.
    pub resources: Reflector<Manifest<HTCondor>>,
    pub sets: Reflector<SetView>,
    pub pods: Reflector<PodView>,
    pub grants: Arc<Grants>,
    cluster_uid: OnceCell<String>,
}

impl Pools {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self {
            client: client.clone(),
            resources: Reflector::everywhere(client),
            sets: Reflector::labelled(client, POOL_LABEL),
            pods: Reflector::labelled(client, POOL_LABEL),
            grants: Arc::new(Grants::new(client, namespace)),
            cluster_uid: OnceCell::new(),
        }
    }

    pub async fn follow(&self) -> Infallible {
        let grants = self.grants.document.reflector.follow();
        tokio::join!(self.resources.follow(), self.sets.follow(), self.pods.follow(), grants).0
    }

    pub fn is_behind(&self) -> bool {
        self.resources.is_behind() || self.pods.is_behind()
    }

    /// In the order of their names, with those that are being deleted.
    pub fn pods_of(&self, namespace: &str, pool: &str) -> Vec<Arc<Object<PodView>>> {
        let mut pods = self.pods.store.state_filter(|pod| {
            pod.content.pool == pool && pod.metadata.namespace.as_deref() == Some(namespace)
        });
        pods.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        pods
    }

    /// The UID of this cluster's `kube-system`.
    pub async fn cluster_uid(&self) -> Result<&str, StoreError> {
        let read = || async {
            let namespace =
                call(Api::<Namespace>::all(self.client.clone()).get("kube-system")).await;
            Ok(namespace?.uid().unwrap_or_default())
        };
        self.cluster_uid.get_or_try_init(read).await.map(String::as_str)
    }
}
