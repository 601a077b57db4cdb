//! A copy in memory of one kind of object, kept current by a watch.
//!
//! The copy is kube's own reflector store. This adds what that cannot say: whether the copy may be
//! behind, and why. After a broken watch the old copy stays until a new list is whole, so an outage
//! never looks like a deletion.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::api::{call, describe};
use super::object::{Content, Object};
use crate::domain::text::excerpt;
use crate::ports::StoreError;
use crate::support::changes::{Changes, Subscription};

const RETRY_DELAY: Duration = Duration::from_secs(1);

const UNINSTALLED: &str = "the resource is not installed; run `regiond crd | kubectl apply -f -`";

/// One that covers all namespaces names each object as `NAMESPACE/NAME`.
pub struct Reflector<T: Content> {
    client: Client,
    /// Empty for all of them.
    pub namespace: String,
    selection: watcher::Config,
    pub store: Store<Object<T>>,
    writer: Mutex<Writer<Object<T>>>,
    state: watch::Sender<State>,
    changes: Changes,
}

#[derive(Default)]
struct State {
    /// Counts the changes to the copy. It is 0 until the first list is whole.
    version: u64,
    /// Why the copy may be behind.
    error: Option<String>,
}

impl<T: Content> Reflector<T> {
    pub fn new(client: &Client, namespace: &str) -> Self {
        let (store, writer) = reflector::store();
        Self {
            client: client.clone(),
            namespace: namespace.to_owned(),
            selection: watcher::Config::default(),
            store,
            writer: Mutex::new(writer),
            state: watch::Sender::default(),
            changes: Changes::default(),
        }
    }

    /// It needs no right to any other object of the kind.
    pub fn of_one(client: &Client, namespace: &str, name: &str) -> Self {
        let selection = watcher::Config::default().fields(&format!("metadata.name={name}"));
        Self { selection, ..Self::new(client, namespace) }
    }

    pub fn everywhere(client: &Client) -> Self {
        Self::new(client, "")
    }

    /// Those of the whole cluster that have a label.
    pub fn labelled(client: &Client, label: &str) -> Self {
        Self { selection: watcher::Config::default().labels(label), ..Self::everywhere(client) }
    }

    fn api(&self, namespace: &str) -> Api<Object<T>> {
        match namespace {
            "" => Api::all(self.client.clone()),
            _ => Api::namespaced(self.client.clone(), namespace),
        }
    }

    pub fn name_of(&self, object: &Object<T>) -> String {
        match self.namespace.as_str() {
            "" => format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any()),
            _ => object.name_any(),
        }
    }

    /// A number that grows with each change, or why there has never been a copy.
    pub fn version(&self) -> Result<u64, String> {
        match &*self.state.borrow() {
            State { version: 0, error } => {
                Err(error.clone().unwrap_or_else(|| "they are still being read".to_owned()))
            }
            State { version, .. } => Ok(*version),
        }
    }

    pub fn get(&self, name: &str) -> Option<Arc<Object<T>>> {
        self.store.get(&reference(&self.namespace, name))
    }

    /// An object's metadata as the API server has it now.
    pub async fn fetch(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<ObjectMeta>, StoreError> {
        Ok(call(self.api(namespace).get_opt(name)).await?.map(|object| object.metadata))
    }

    pub fn names(&self) -> Vec<String> {
        self.store.state().iter().map(|object| self.name_of(object)).collect()
    }

    /// Tells which objects have been changed, added or deleted.
    pub fn changes(&self) -> Subscription {
        self.changes.subscribe()
    }

    /// Waits until the first list has come.
    pub async fn listed(&self) {
        let _never_closed =
            self.state.subscribe().wait_for(|state| state.version > 0).await.is_ok();
    }

    /// Waits until the first list has come, or has failed.
    pub async fn first_try(&self) {
        let has_tried = |state: &State| state.version > 0 || state.error.is_some();
        let _never_closed = self.state.subscribe().wait_for(has_tried).await.is_ok();
    }

    /// Whether the last list or watch failed, with nothing heard since.
    pub fn is_behind(&self) -> bool {
        self.state.borrow().error.is_some()
    }

    pub fn is_uninstalled(&self) -> bool {
        self.state.borrow().error.as_deref() == Some(UNINSTALLED)
    }

    /// Merges fields into an object's metadata, if the object is still as it was `seen`.
    pub async fn patch_metadata(
        &self,
        seen: &Object<T>,
        mut metadata: Value,
    ) -> Result<(), StoreError> {
        metadata["resourceVersion"] = json!(seen.metadata.resource_version);
        let patch = Patch::Merge(json!({"metadata": metadata}));
        let api = self.api(&seen.namespace().unwrap_or_default());
        call(api.patch(&seen.name_any(), &PatchParams::default(), &patch)).await.map(drop)
    }

    /// Writes an object's status, if the object is still as it was `seen`.
    pub async fn patch_status(&self, seen: &Object<T>, status: Value) -> Result<(), StoreError> {
        let metadata = json!({"resourceVersion": seen.metadata.resource_version});
        let patch = Patch::Merge(json!({"metadata": metadata, "status": status}));
        let api = self.api(&seen.namespace().unwrap_or_default());
        call(api.patch_status(&seen.name_any(), &PatchParams::default(), &patch)).await.map(drop)
    }

    pub async fn follow(&self) -> Infallible {
        loop {
            let error = self.list_and_watch().await;
            if self.state.borrow().error.as_ref() != Some(&error) {
                tracing::warn!(
                    resource = self.api(&self.namespace).resource_url(),
                    error,
                    "watch failed"
                );
                self.state.send_modify(|state| state.error = Some(error));
                self.changes.note(&[]);
            }
            tokio::time::sleep(RETRY_DELAY.mul_f64(0.5 + fastrand::f64())).await;
        }
    }

    /// Any failure starts a new watcher, so that a finished list is the sign of recovery.
    async fn list_and_watch(&self) -> String {
        let mut events =
            watcher::watcher(self.api(&self.namespace), self.selection.clone()).boxed();
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => self.apply(&event),
                Err(error) => return explain(&error),
            }
        }
        "the watch ended".to_owned()
    }

    fn apply(&self, event: &Event<Object<T>>) {
        let before = if matches!(event, Event::InitDone) { self.names() } else { Vec::new() };
        self.writer.lock().apply_watcher_event(event);
        let changed = match event {
            Event::Init | Event::InitApply(_) => return,
            Event::InitDone => [before, self.names()].concat(),
            Event::Apply(object) | Event::Delete(object) => vec![self.name_of(object)],
        };
        self.state.send_modify(|state| *state = State { version: state.version + 1, error: None });
        self.changes.note(&changed);
    }
}

/// The object that a reflector of `namespace` knows by `name`.
pub fn reference<T: Content>(namespace: &str, name: &str) -> ObjectRef<Object<T>> {
    let qualified = name.split_once('/').filter(|_| namespace.is_empty());
    let (namespace, name) = qualified.unwrap_or((namespace, name));
    ObjectRef::new(name).within(namespace)
}

fn explain(error: &watcher::Error) -> String {
    use watcher::Error::*;
    match error {
        InitialListFailed(kube::Error::Api(status)) if status.code == 404 => UNINSTALLED.to_owned(),
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => describe(error),
        other => excerpt(&other.to_string()),
    }
}
