//! One JSON document in a ConfigMap of its own. The API server accepts only one of two racing writes to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use serde_json::json;

use super::api::call;
use super::object::{Content, Object};
use super::reflector::Reflector;
use crate::ports::StoreError;

/// `None` until it is first written.
type Stored<T> = Option<Arc<Object<T>>>;

pub struct Document<T: Content> {
    name: &'static str,
    key: &'static str,
    api: Api<ConfigMap>,
    views: Api<Object<T>>,
    pub reflector: Reflector<T>,
}

impl<T: Content<Kind = ConfigMap>> Document<T> {
    pub fn new(client: &Client, namespace: &str, name: &'static str, key: &'static str) -> Self {
        Self {
            name,
            key,
            api: Api::namespaced(client.clone(), namespace),
            views: Api::namespaced(client.clone(), namespace),
            reflector: Reflector::of_one(client, namespace, name),
        }
    }

    /// The watch's last copy, which stays in use while the API server is away.
    pub fn peek(&self) -> Result<Stored<T>, StoreError> {
        self.reflector.version().map_err(StoreError::Unavailable)?;
        Ok(self.reflector.get(self.name))
    }

    /// As the API server has it now.
    pub async fn get(&self) -> Result<Stored<T>, StoreError> {
        Ok(call(self.views.get_opt(self.name)).await?.map(Arc::new))
    }

    /// Replaces that `version`, or with none creates the ConfigMap. Returns the new version.
    pub async fn put(
        &self,
        value: &impl Serialize,
        version: Option<String>,
    ) -> Result<Option<String>, StoreError> {
        let data = BTreeMap::from([(self.key.to_owned(), json!(value).to_string())]);
        let written = match version {
            // A patch keeps what others have added, such as a label for backups.
            Some(version) => {
                let patch =
                    Patch::Merge(json!({"metadata": {"resourceVersion": version}, "data": data}));
                call(self.api.patch(self.name, &PatchParams::default(), &patch)).await?
            }
            None => {
                let metadata =
                    ObjectMeta { name: Some(self.name.to_owned()), ..ObjectMeta::default() };
                let object = ConfigMap { metadata, data: Some(data), ..ConfigMap::default() };
                call(self.api.create(&PostParams::default(), &object)).await?
            }
        };
        Ok(written.resource_version())
    }
}
