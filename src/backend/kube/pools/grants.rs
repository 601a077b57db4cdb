//! The GPUs that each pool has been granted, in one ConfigMap of regiond's own namespace.
//!
//! A team can write its pools, so limits are never counted from those.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Client, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::backend::kube::document::Document;
use crate::backend::kube::object::{Content, Object};
use crate::domain::limits::{Allotment, Holder};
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

pub struct BookView(Result<Book, StoreError>);

impl Content for BookView {
    type Kind = ConfigMap;

    fn read(object: Value) -> Self {
        let book = serde_json::from_str::<Book>(object["data"][KEY].as_str().unwrap_or("{}"));
        let mut book = book.map_err(|_| {
            let fix = "delete it, and each pool is admitted again";
            StoreError::Unavailable(format!("the ConfigMap {NAME} cannot be read; {fix}"))
        });
        let grants = book.iter_mut().flat_map(Book::values_mut);
        grants.for_each(|grant| grant.allotment.holder = Holder::Pool);
        Self(book)
    }
}

pub struct Grants {
    pub document: Document<BookView>,
    /// The version that the last edit left. The lock spares our own writes from losing to each other.
    edited: Mutex<Option<String>>,
}

impl Grants {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self { document: Document::new(client, namespace, NAME, KEY), edited: Mutex::default() }
    }

    pub async fn read(&self) -> Result<Book, StoreError> {
        book_of(self.document.get().await?.as_deref())
    }

    /// It writes only if `change` changes anything, and nobody else has meanwhile.
    pub async fn edit(&self, change: impl FnOnce(&mut Book)) -> Result<(), StoreError> {
        self.edit_from(None, change).await
    }

    /// The same, for what is noted often and seldom changes. It mostly calls nothing.
    pub async fn note(&self, change: impl FnOnce(&mut Book)) -> Result<(), StoreError> {
        self.edit_from(self.document.peek().ok().flatten(), change).await
    }

    /// The watch's `copy` will do if it has caught up with the last edit.
    async fn edit_from(
        &self,
        copy: Option<Arc<Object<BookView>>>,
        change: impl FnOnce(&mut Book),
    ) -> Result<(), StoreError> {
        let mut edited = self.edited.lock().await;
        let expected = edited.take();
        let stored = match copy.filter(|copy| copy.resource_version() == expected) {
            None => self.document.get().await?,
            current => current,
        };
        let version = stored.as_ref().and_then(|it| it.resource_version());
        let before = book_of(stored.as_deref())?;
        let mut after = before.clone();
        change(&mut after);
        *edited = match after == before {
            true => version,
            false => self.document.put(&after, version).await?,
        };
        Ok(())
    }
}

fn book_of(object: Option<&Object<BookView>>) -> Result<Book, StoreError> {
    object.map_or_else(|| Ok(Book::new()), |it| it.content.0.clone())
}

fn allotments_in(book: Book) -> Vec<(String, Allotment)> {
    book.into_values().map(|grant| (grant.organization, grant.allotment)).collect()
}

#[async_trait]
impl Pools for Grants {
    async fn allotments(&self) -> Result<Vec<(String, Allotment)>, StoreError> {
        self.read().await.map(allotments_in)
    }

    fn peek(&self) -> Result<Vec<(String, Allotment)>, StoreError> {
        book_of(self.document.peek()?.as_deref()).map(allotments_in)
    }
}
