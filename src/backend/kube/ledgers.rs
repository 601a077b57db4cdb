//! [`LedgerStore`] on UsageLedger resources.

use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::{Api, Client};
use serde_json::Value;

use super::api::{call, gone_is_fine};
use super::object::{Content, Object};
use super::reflector::Reflector;
use crate::domain::usage::Ledger;
use crate::manifest::ledger::{UsageLedger, UsageLedgerSpec};
use crate::ports::{LedgerStore, StoreError, StoredLedger};

pub struct KubeLedgers {
    api: Api<UsageLedger>,
    views: Api<Object<LedgerView>>,
    pub reflector: Reflector<LedgerView>,
}

pub struct LedgerView(StoredLedger);

impl Content for LedgerView {
    type Kind = UsageLedger;

    fn read(object: Value) -> Self {
        let text = |field| object["metadata"][field].as_str().unwrap_or_default().to_owned();
        let name = format!("the UsageLedger {}", text("name"));
        Self(UsageLedgerSpec::read(&name, &object["spec"], text("resourceVersion")).map(Arc::new))
    }
}

impl KubeLedgers {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self {
            api: Api::namespaced(client.clone(), namespace),
            views: Api::namespaced(client.clone(), namespace),
            reflector: Reflector::new(client, namespace),
        }
    }
}

fn ledger_of(object: Option<&Object<LedgerView>>) -> Result<Option<Arc<Ledger>>, StoreError> {
    object.map(|it| it.content.0.clone()).transpose().map_err(StoreError::Unavailable)
}

#[async_trait]
impl LedgerStore for KubeLedgers {
    fn all(&self) -> Result<Vec<StoredLedger>, StoreError> {
        let unknown =
            |cause| StoreError::Unavailable(format!("the UsageLedgers are not known: {cause}"));
        self.reflector.version().map_err(unknown)?;
        if self.reflector.is_behind() {
            return Err(unknown("their watch is down".to_owned()));
        }
        Ok(self.reflector.store.state().iter().map(|it| it.content.0.clone()).collect())
    }

    /// One that the reflector has not seen yet makes the write that follows a conflict.
    fn peek(&self, key: &str) -> Result<Option<Arc<Ledger>>, StoreError> {
        ledger_of(self.reflector.get(key).as_deref())
    }

    async fn get(&self, key: &str) -> Result<Option<Arc<Ledger>>, StoreError> {
        ledger_of(call(self.views.get_opt(key)).await?.as_ref())
    }

    async fn put(&self, ledger: Ledger) -> Result<(), StoreError> {
        let (key, options) = (ledger.key(), PostParams::default());
        let mut object = UsageLedger::new(&key, UsageLedgerSpec::of(&ledger));
        object.metadata.resource_version = Some(ledger.version).filter(|it| !it.is_empty());
        let written = match object.metadata.resource_version {
            None => call(self.api.create(&options, &object)).await,
            Some(_) => call(self.api.replace(&key, &options, &object)).await,
        };
        written.map(drop)
    }

    async fn remove(&self, ledger: &Ledger) -> Result<(), StoreError> {
        let same = Preconditions { uid: None, resource_version: Some(ledger.version.clone()) };
        call(
            self.api
                .delete(&ledger.key(), &DeleteParams::default().preconditions(same))
                .map(gone_is_fine),
        )
        .await
    }
}
