//! [`Store`] on Identity resources.

use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use kube::api::{DeleteParams, ListParams, PostParams, Preconditions};
use kube::core::DynamicObject;
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::api::{call, dynamic, gone_is_fine};
use super::cluster_api::ClusterApi;
use super::keys::Keys;
use super::lease::Leases;
use super::objects::{self, IdentityView, Malformed};
use super::protection::{Protection, protected};
use super::reflector::Reflector;
use crate::domain::deletion::Item;
use crate::domain::identity::Identity as Record;
use crate::domain::text::{fingerprint, is_plain_name};
use crate::manifest::identity::Identity;
use crate::ports::{Lock, Overview, Store, StoreError};
use crate::support::coalesce::Coalesce;
use crate::support::newer::keep_unknown_fields;

/// People and other controllers edit labels and specs, which is no conflict over the record.
const EDIT_TRIES: usize = 5;
const PAGE_SIZE: u32 = 500;

pub struct KubeStore {
    installation: String,
    client: Client,
    pub cluster_api: ClusterApi,
    api: Api<Identity>,
    untyped: Api<DynamicObject>,
    leases: Leases,
    keys: Keys,
    pub reflector: Reflector<IdentityView>,
    /// With the version of the reflector that it was made from.
    overview: Mutex<Option<(u64, Overview)>>,
    /// A long list is hard on the API server.
    lists: Coalesce<Result<Vec<Record>, StoreError>>,
}

impl KubeStore {
    pub fn new(
        client: &Client,
        namespace: &str,
        installation: String,
        leases: Leases,
        cluster_api: ClusterApi,
    ) -> Self {
        Self {
            installation,
            client: client.clone(),
            cluster_api,
            api: Api::namespaced(client.clone(), namespace),
            keys: Keys(leases.clone()),
            leases,
            untyped: dynamic::<Identity>(client, namespace),
            reflector: Reflector::new(client, namespace),
            overview: Mutex::default(),
            lists: Coalesce::default(),
        }
    }

    /// An unreadable object is an error, never an absence: its project must not pass for an orphan.
    pub async fn object(&self, id: &str) -> Result<Option<Identity>, StoreError> {
        Ok(self.stored(id).await?.as_ref().map(objects::parse).transpose()?)
    }

    async fn stored(&self, id: &str) -> Result<Option<Value>, StoreError> {
        if !is_plain_name(id) {
            return Ok(None);
        }
        Ok(call(self.untyped.get_opt(id)).await?.map(|object| json!(object)))
    }

    /// Changes an object, if `edit` agrees once it has seen the latest.
    pub async fn edit(
        &self,
        id: &str,
        edit: impl Fn(&mut Identity) -> Result<(), StoreError>,
    ) -> Result<Identity, StoreError> {
        for _ in 0..EDIT_TRIES {
            let stored = self.stored(id).await?.ok_or(StoreError::Conflict)?;
            let mut object = objects::parse(&stored)?;
            let understood = json!(object);
            edit(&mut object)?;
            let mut next = json!(object);
            keep_unknown_fields(&stored, &understood, &mut next);
            let next = serde_json::from_value(next)
                .map_err(|error| StoreError::Unavailable(error.to_string()))?;
            match call(self.untyped.replace(id, &PostParams::default(), &next)).await {
                Err(StoreError::Conflict) => {}
                written => return Ok(objects::parse(&json!(written?))?),
            }
        }
        Err(StoreError::Conflict)
    }

    /// Makes an Identity that has no record yet, as a user would.
    pub async fn create(&self, object: &Identity) -> Result<(), StoreError> {
        call(self.api.create(&PostParams::default(), object)).await.map(drop)
    }

    /// Deletes an Identity as a user would, if it is still as it was `seen`.
    pub async fn delete(&self, seen: &Identity) -> Result<(), StoreError> {
        let same = Preconditions { uid: seen.uid(), resource_version: seen.resource_version() };
        let options = DeleteParams::background().preconditions(same);
        call(self.untyped.delete(&seen.name_any(), &options).map(gone_is_fine)).await
    }

    async fn list_afresh(
        &self,
        selector: String,
        is_wanted: impl Fn(&Record) -> bool,
    ) -> Result<Vec<Record>, StoreError> {
        let mut page = ListParams::default().labels(&selector).limit(PAGE_SIZE);
        let mut records = Vec::new();
        loop {
            let listed = call(self.untyped.list(&page)).await?;
            for object in &listed.items {
                match objects::parse(&json!(object)) {
                    Ok(object) => {
                        records.extend(objects::record(&object).filter(&is_wanted));
                    }
                    Err(Malformed { record: None, .. }) => {}
                    Err(malformed) => return Err(malformed.into()),
                }
            }
            page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                return Ok(records);
            }
        }
    }

    /// Gives a manifest its record. The resource itself is the user's to create.
    async fn attach(&self, record: &Record) -> Result<Identity, StoreError> {
        self.edit(&record.id, |object| {
            let is_waiting = objects::record(object).is_none()
                && object.metadata.deletion_timestamp.is_none()
                && object.spec.region == record.region;
            is_waiting
                .then(|| objects::set_record(object, Some(record)))
                .ok_or(StoreError::Conflict)
        })
        .await
    }
}

fn check_unchanged(object: &Identity, record: &Record) -> Result<(), StoreError> {
    let stored = objects::record(object).filter(|stored| stored.version == record.version);
    stored.map(drop).ok_or(StoreError::Conflict)
}

#[async_trait]
impl Store for KubeStore {
    fn installation(&self) -> &str {
        &self.installation
    }

    fn warning(&self) -> Option<&str> {
        None
    }

    async fn get(&self, id: &str) -> Result<Option<Record>, StoreError> {
        Ok(self.object(id).await?.as_ref().and_then(objects::record))
    }

    async fn list(&self, region: &str) -> Result<Vec<Record>, StoreError> {
        if !is_plain_name(region) {
            return Ok(Vec::new());
        }
        let selector = format!("{}={region}", objects::REGION_LABEL);
        self.lists.ask(region, self.list_afresh(selector, |it| it.region == region)).await
    }

    async fn list_organization(&self, name: &str) -> Result<Vec<Record>, StoreError> {
        let selector = format!("{}={}", objects::ORGANIZATION_LABEL, fingerprint([name]));
        self.list_afresh(selector, |it| it.organization.as_deref() == Some(name)).await
    }

    async fn overview(&self) -> Result<Overview, StoreError> {
        let version = self.reflector.version().map_err(StoreError::Unavailable)?;
        if self.reflector.is_behind() {
            return Err(StoreError::Unavailable("the watch of Identities is down".to_owned()));
        }
        let mut kept = self.overview.lock();
        kept.take_if(|(made_from, _)| *made_from < version);
        let make = || {
            let all = self.reflector.store.state();
            let records = all.iter().filter_map(|object| object.content.record.clone());
            let unreadable = all
                .iter()
                .filter_map(|object| object.content.object.as_ref().err()?.record.clone());
            (version, Overview::new(records.collect(), unreadable.collect()))
        };
        Ok(kept.get_or_insert_with(make).1.clone())
    }

    async fn find_by_key(&self, key: &str) -> Result<Option<Record>, StoreError> {
        let Some(id) = self.keys.get(key).await? else { return Ok(None) };
        self.get(&id).await
    }

    async fn insert(&self, mut record: Record) -> Result<Record, StoreError> {
        if record.declared {
            return objects::record(&self.attach(&record).await?).ok_or(StoreError::Conflict);
        }
        if let Some(idempotency) = &record.idempotency {
            let id = self.keys.claim(&idempotency.key, &record).await?;
            if record.name == record.id {
                record.name.clone_from(&id);
            }
            record.id = id;
        }
        let stood =
            match call(self.api.create(&PostParams::default(), &objects::new(&record))).await {
                Err(StoreError::Conflict) if record.idempotency.is_some() => {
                    self.get(&record.id).await?
                }
                created => objects::record(&created?),
            };
        stood.ok_or(StoreError::Conflict)
    }

    async fn update(&self, record: &mut Record) -> Result<(), StoreError> {
        let written = self.edit(&record.id, |object| {
            check_unchanged(object, record).map(|()| objects::set_record(object, Some(record)))
        });
        record.version = objects::record(&written.await?).ok_or(StoreError::Conflict)?.version;
        Ok(())
    }

    async fn dependents(&self, record: &Record) -> Result<Vec<Item>, StoreError> {
        if !record.declared {
            return Ok(Vec::new());
        }
        let Some(object) = self.object(&record.id).await? else { return Ok(Vec::new()) };
        let protection = Protection::of(&self.client, &object);
        match protection.own_secret(&object).await? {
            Some(secret) => self.cluster_api.users_of(&protection.namespace, secret).await,
            None => Ok(Vec::new()),
        }
    }

    /// The finalizer goes last, so that a crash in between leaves a deletion for the next turn.
    async fn remove(&self, record: &Record) -> Result<(), StoreError> {
        let object = self.object(&record.id).await?.ok_or(StoreError::Conflict)?;
        check_unchanged(&object, record)?;
        if let Some(idempotency) = &record.idempotency {
            self.keys.free(&idempotency.key, &record.id).await?;
        }
        let same = Preconditions { uid: object.uid(), resource_version: None };
        let keeps_secret = record.released && record.declared && object.spec.claim_ref.is_none();
        let options =
            if keeps_secret { DeleteParams::orphan() } else { DeleteParams::background() };
        call(self.untyped.delete(&record.id, &options.preconditions(same)).map(gone_is_fine))
            .await?;
        if !object.finalizers().is_empty() {
            // Read again: once it is being deleted, no Secret is newly protected.
            let latest = self.object(&record.id).await?.ok_or(StoreError::Conflict)?;
            if let Some(secret) = protected(&latest) {
                Protection::of(&self.client, &latest).release(secret).await?;
            }
            let release = |object: &mut _| {
                check_unchanged(object, record).map(|()| objects::set_record(object, None))
            };
            self.edit(&record.id, release).await?;
        }
        Ok(())
    }

    async fn lock(&self, id: &str) -> Result<Option<Box<dyn Lock>>, StoreError> {
        let name = format!("regiond-lock-{}", fingerprint([id]));
        Ok(Some(Box::new(self.leases.acquire(&name, Duration::from_millis(200)).await?)))
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::super::{KubeBackend, Reach, client};

    #[tokio::test]
    #[ignore = "needs the Kubernetes lab; `make test` runs it"]
    async fn it_keeps_the_store_contract() {
        let lab = std::env::var("KUBE_LAB_URL").expect("run the tests with `make test`");
        let server = kube::Config::infer().await.unwrap().cluster_url.to_string();
        assert_eq!(server.trim_end_matches('/'), lab, "KUBECONFIG must be the lab's");
        let namespace = format!("contract-{}", uuid::Uuid::new_v4());
        assert!(
            Command::new("kubectl")
                .args(["create", "namespace", &namespace])
                .status()
                .unwrap()
                .success()
        );

        let backend =
            KubeBackend::open(client().await.unwrap(), &namespace, &[], None, Reach::default())
                .await
                .unwrap();
        tokio::select! {
            () = crate::ports::contract::check(&*backend.store) => {}
            never = backend.follow() => match never {},
        }
    }
}
