//! The GPUs that each pool has been granted, in one ConfigMap of regiond's own namespace.
//!
//! A team can write its pools, so limits are never counted from those.

use std::collections::BTreeMap;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::PostParams;
use kube::{Api, Client};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::backend::kube::api::call;
use crate::domain::limits::Allotment;
use crate::ports::{Pools, StoreError};

const NAME: &str = "regiond-pools";
const KEY: &str = "pools.json";

/// What one pool takes.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub organization: String,
    /// Its namespace and name, by which its pods are found once it has gone.
    pub pool: (String, String),
    pub allotment: Allotment,
}

/// By the pool's UID.
pub type Book = BTreeMap<String, Grant>;

pub struct Grants {
    api: Api<ConfigMap>,
    /// Spares this replica's own writes from losing to each other.
    writing: Mutex<()>,
}

impl Grants {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self { api: Api::namespaced(client.clone(), namespace), writing: Mutex::default() }
    }

    pub async fn read(&self) -> Result<Book, StoreError> {
        decode(&call(self.api.get_opt(NAME)).await?.unwrap_or_default())
    }

    /// It writes only if `change` changes anything, and nobody else has meanwhile.
    pub async fn edit(&self, change: impl FnOnce(&mut Book)) -> Result<(), StoreError> {
        let _turn = self.writing.lock().await;
        let mut stored = call(self.api.get_opt(NAME)).await?.unwrap_or_default();
        let before = decode(&stored)?;
        let mut after = before.clone();
        change(&mut after);
        if after == before {
            return Ok(());
        }
        stored.data = Some([(KEY.to_owned(), serde_json::json!(after).to_string())].into());
        match stored.metadata.name.replace(NAME.to_owned()) {
            None => call(self.api.create(&PostParams::default(), &stored)).await.map(drop),
            Some(_) => {
                call(self.api.replace(NAME, &PostParams::default(), &stored)).await.map(drop)
            }
        }
    }
}

fn decode(stored: &ConfigMap) -> Result<Book, StoreError> {
    let text = stored.data.as_ref().and_then(|data| data.get(KEY)).map_or("{}", String::as_str);
    let mut book: Book = serde_json::from_str(text).map_err(|_| {
        let fix = "delete it, and each pool is admitted again";
        StoreError::Unavailable(format!("the ConfigMap {NAME} cannot be read; {fix}"))
    })?;
    book.values_mut().for_each(|grant| grant.allotment.is_pool = true);
    Ok(book)
}

#[async_trait]
impl Pools for Grants {
    async fn allotments(&self) -> Result<Vec<(String, Allotment)>, StoreError> {
        Ok(self.read().await?.into_values().map(|it| (it.organization, it.allotment)).collect())
    }
}
