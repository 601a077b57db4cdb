//! Writing a pool's objects in its team's namespace.
//!
//! Only an object that the pool owns is ever changed or used. A pool that was named after a Secret
//! could otherwise mount it, or overwrite it.

use futures::FutureExt;
use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::views::owner;
use crate::backend::kube::api::{call, gone_is_fine};
use crate::domain::text::decode_base64;
use crate::htcondor::{POOL_LABEL, Pool, Role, SigningKey, object_name};
use crate::ports::StoreError;

/// For the workers of a pool that has ended. Nobody is left to take their jobs' results.
pub const SHORT_GRACE_SECONDS: u32 = 30;

pub struct Children<'a> {
    pub client: &'a Client,
    pub namespace: String,
    pub owner: OwnerReference,
}

impl Children<'_> {
    /// It writes nothing unless every name is free or the pool's own, and, for an edit, unless the API
    /// server would take every object. An error is for the pool's status.
    pub async fn write(&self, pool: &Pool, is_edit: bool) -> Result<(), StoreError> {
        let fresh = SigningKey::generate().map_err(|why| StoreError::Unavailable(why.into()))?;
        let names = pool.objects(Some(&fresh));
        let stored = try_join_all(names.iter().map(|object| self.own(object))).await?;
        let manager = object_name(&pool.name, Role::Manager);
        let is_managers = |it: &&Value| it["kind"] == "Secret" && it["metadata"]["name"] == manager;
        let file = stored.iter().flatten().find(is_managers);
        let file =
            file.and_then(|secret| decode_base64(secret["data"][SigningKey::NAME].as_str()?));
        let key = file.and_then(SigningKey::from_file).unwrap_or(fresh);

        let mut objects = pool.objects(Some(&key));
        for object in &mut objects {
            object["metadata"]["ownerReferences"] = json!([self.owner]);
        }
        let options = PatchParams::apply("regiond").force();
        if is_edit {
            self.apply(&objects, &options.clone().dry_run()).await?;
        }
        self.apply(&objects, &options).await?;
        // Left to their StatefulSet, they would drain one by one, and wait for any that has no room.
        self.delete_pods(&pool.outdated_workers(), DeleteParams::default()).await
    }

    async fn apply(&self, objects: &[Value], options: &PatchParams) -> Result<(), StoreError> {
        for object in objects {
            let (api, name) = self.locate(object);
            call(api.patch(name, options, &Patch::Apply(object))).await?;
        }
        Ok(())
    }

    pub async fn scale(&self, set: &str, replicas: u64) -> Result<(), StoreError> {
        let api = Api::<StatefulSet>::namespaced(self.client.clone(), &self.namespace);
        let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
        call(api.patch(set, &PatchParams::default(), &patch).map(gone_is_fine)).await
    }

    /// This also shortens the time of a pod that is already draining.
    pub async fn delete_pods_soon(&self) -> Result<(), StoreError> {
        let soon = DeleteParams::default().grace_period(SHORT_GRACE_SECONDS);
        self.delete_pods(&format!("{POOL_LABEL}={}", self.owner.name), soon).await
    }

    async fn delete_pods(&self, selector: &str, options: DeleteParams) -> Result<(), StoreError> {
        let api = Api::<Pod>::namespaced(self.client.clone(), &self.namespace);
        let selected = ListParams::default().labels(selector);
        call(api.delete_collection(&options, &selected)).await.map(drop)
    }

    /// The stored object that has the name of `wanted`. One that is not the pool's is an error.
    async fn own(&self, wanted: &Value) -> Result<Option<Value>, StoreError> {
        let (api, name) = self.locate(wanted);
        match call(api.get_opt(name)).await?.map(|stored| json!(stored)) {
            Some(stored) if owner(&stored).as_ref() != Some(&self.owner.uid) => {
                Err(StoreError::Unavailable(format!(
                    "the {} {name} exists, and is not this pool's; remove it, or give the pool \
                     another name or serviceName",
                    wanted["kind"].as_str().unwrap_or_default()
                )))
            }
            stored => Ok(stored),
        }
    }

    fn locate<'o>(&self, object: &'o Value) -> (Api<DynamicObject>, &'o str) {
        let text = |value: &'o Value| value.as_str().unwrap_or_default();
        let version = text(&object["apiVersion"]);
        let (group, version) = version.split_once('/').unwrap_or(("", version));
        let kind =
            ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, text(&object["kind"])));
        let api = Api::namespaced_with(self.client.clone(), &self.namespace, &kind);
        (api, text(&object["metadata"]["name"]))
    }
}
