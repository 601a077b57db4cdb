//! Lets the test suite's fault driver treat store writes like cloud calls. Not in normal builds.
//!
//! Before and after each write, the store asks the driver whether to go on. The driver may answer
//! with an error, or kill the process while it waits.

use std::sync::Arc;

use async_trait::async_trait;

use crate::domain::deletion::Item;
use crate::domain::identity::Identity;
use crate::ports::{Lock, Overview, Store, StoreError};

/// Wraps `store` if a driver's URL is in the environment.
pub fn intercept(store: Arc<dyn Store>) -> Arc<dyn Store> {
    match std::env::var("REGIOND_STORE_FAULT_DRIVER") {
        Ok(driver) => Arc::new(Intercepted { store, driver, client: reqwest::Client::new() }),
        Err(_) => store,
    }
}

struct Intercepted {
    store: Arc<dyn Store>,
    driver: String,
    client: reqwest::Client,
}

impl Intercepted {
    async fn write<T>(
        &self,
        name: &str,
        write: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        self.ask(name, "before").await?;
        let written = write.await?;
        self.ask(name, "after").await.map(|()| written)
    }

    async fn ask(&self, name: &str, moment: &str) -> Result<(), StoreError> {
        let reply = self.client.post(format!("{}/{name}/{moment}", self.driver)).send().await;
        let verdict = reply.and_then(reqwest::Response::error_for_status);
        verdict.map(drop).map_err(|_| StoreError::Unavailable("injected fault".to_owned()))
    }
}

#[async_trait]
impl Store for Intercepted {
    fn installation(&self) -> &str {
        self.store.installation()
    }

    fn warning(&self) -> Option<&str> {
        self.store.warning()
    }

    async fn get(&self, id: &str) -> Result<Option<Identity>, StoreError> {
        self.store.get(id).await
    }

    async fn list(&self, region: &str) -> Result<Vec<Identity>, StoreError> {
        self.store.list(region).await
    }

    async fn list_organization(&self, name: &str) -> Result<Vec<Identity>, StoreError> {
        self.store.list_organization(name).await
    }

    async fn overview(&self) -> Result<Overview, StoreError> {
        self.store.overview().await
    }

    async fn dependents(&self, identity: &Identity) -> Result<Vec<Item>, StoreError> {
        self.store.dependents(identity).await
    }

    async fn lock(&self, id: &str) -> Result<Option<Box<dyn Lock>>, StoreError> {
        self.store.lock(id).await
    }

    async fn find_by_key(&self, key: &str) -> Result<Option<Identity>, StoreError> {
        self.store.find_by_key(key).await
    }

    async fn insert(&self, identity: Identity) -> Result<Identity, StoreError> {
        self.write("insert", self.store.insert(identity)).await
    }

    async fn update(&self, identity: &mut Identity) -> Result<(), StoreError> {
        // A writer whose reply is lost does not learn the new version.
        let mut copy = identity.clone();
        self.write("update", self.store.update(&mut copy)).await?;
        *identity = copy;
        Ok(())
    }

    async fn remove(&self, identity: &Identity) -> Result<(), StoreError> {
        self.write("remove", self.store.remove(identity)).await
    }
}
