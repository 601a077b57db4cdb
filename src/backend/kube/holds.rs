//! [`HoldStore`] on one ConfigMap.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use serde_json::Value;

use super::document::Document;
use super::object::{Content, Object};
use crate::domain::hold::Book;
use crate::ports::{HoldStore, StoreError};

const NAME: &str = "regiond-holds";
const KEY: &str = "holds.json";
/// How long a write waits to come back through the watch.
const ECHO_TIMEOUT: Duration = Duration::from_secs(2);

pub struct KubeHolds {
    pub document: Document<BookView>,
}

pub struct BookView(Result<Arc<Book>, StoreError>);

impl Content for BookView {
    type Kind = ConfigMap;

    fn read(object: Value) -> Self {
        let version = object["metadata"]["resourceVersion"].as_str().map(str::to_owned);
        let book = serde_json::from_str(object["data"][KEY].as_str().unwrap_or_default());
        Self(book.map(|book| Arc::new(Book { version, ..book })).map_err(|_| {
            let fix = "delete it, which releases every hold";
            StoreError::Unavailable(format!("the ConfigMap {NAME} cannot be read; {fix}"))
        }))
    }
}

impl KubeHolds {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self { document: Document::new(client, namespace, NAME, KEY) }
    }
}

fn book_of(object: Option<&Object<BookView>>) -> Result<Arc<Book>, StoreError> {
    object.map_or_else(|| Ok(Arc::default()), |it| it.content.0.clone())
}

#[async_trait]
impl HoldStore for KubeHolds {
    /// The last copy stays in use while the API server is away, as no hold can be taken then.
    fn peek(&self) -> Result<Arc<Book>, StoreError> {
        book_of(self.document.peek()?.as_deref())
    }

    async fn get(&self) -> Result<Arc<Book>, StoreError> {
        book_of(self.document.get().await?.as_deref())
    }

    async fn put(&self, mut book: Book) -> Result<(), StoreError> {
        book.revision = book.revision.saturating_add(1);
        let changes = self.document.reflector.changes();
        self.document.put(&book, book.version.clone()).await?;
        // So that the caller's next count on this replica has the change.
        let echo = async {
            while self.peek().is_ok_and(|seen| seen.revision < book.revision) {
                changes.next().await;
            }
        };
        let _written_all_the_same = tokio::time::timeout(ECHO_TIMEOUT, echo).await;
        Ok(())
    }
}
