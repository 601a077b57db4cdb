//! A copy in memory of one kind of object, kept current by a watch.
//!
//! A broken or expired watch is listed again in the background. The old copy stays until the new
//! one is whole, so an outage never looks like a deletion.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::core::DynamicObject;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use serde_json::Value;
use tokio::sync::watch;

use super::describe;

const RETRY_DELAY: Duration = Duration::from_secs(1);

/// Objects by name.
pub type Objects<T> = BTreeMap<String, Arc<T>>;

pub struct Reflector<T> {
    api: Api<DynamicObject>,
    /// Keeps only what is needed of an object.
    reduce: fn(Value) -> T,
    state: watch::Sender<State<T>>,
}

pub struct State<T> {
    /// `None` until the first list is whole.
    objects: Option<Objects<T>>,
    /// Why the copy may be behind.
    error: Option<String>,
}

impl<T> Reflector<T> {
    pub fn new(api: Api<DynamicObject>, reduce: fn(Value) -> T) -> Self {
        Self { api, reduce, state: watch::Sender::new(State { objects: None, error: None }) }
    }

    pub fn api(&self) -> &Api<DynamicObject> {
        &self.api
    }

    /// The last known objects, or why there have never been any.
    pub fn objects(&self) -> Result<Objects<T>, String> {
        let state = self.state.borrow();
        let cause =
            || state.error.clone().unwrap_or_else(|| "they are still being read".to_owned());
        state.objects.clone().ok_or_else(cause)
    }

    pub fn changes(&self) -> watch::Receiver<State<T>> {
        self.state.subscribe()
    }

    /// Waits until the first list has come, or has failed.
    pub async fn first_try(&self) {
        let _ =
            self.changes().wait_for(|state| state.objects.is_some() || state.error.is_some()).await;
    }

    /// Whether the last list or watch failed, with nothing heard since.
    pub fn is_behind(&self) -> bool {
        self.state.borrow().error.is_some()
    }

    pub async fn follow(&self) -> Infallible {
        loop {
            let error = self.list_and_watch().await;
            if self.state.borrow().error.as_ref() != Some(&error) {
                tracing::warn!(resource = self.api.resource_url(), error, "watch failed");
                self.state.send_modify(|state| state.error = Some(error));
            }
            tokio::time::sleep(RETRY_DELAY.mul_f64(0.5 + fastrand::f64())).await;
        }
    }

    /// Starting over after any failure means that a finished list is the sign of recovery.
    async fn list_and_watch(&self) -> String {
        let mut events = watcher::watcher(self.api.clone(), watcher::Config::default()).boxed();
        let mut listed = Objects::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => listed.extend([self.entry(object)]),
                Ok(Event::InitDone) => {
                    let objects = Some(std::mem::take(&mut listed));
                    self.state.send_replace(State { objects, error: None });
                }
                Ok(Event::Apply(object)) => self.edit(|all| all.extend([self.entry(object)])),
                Ok(Event::Delete(object)) => self.edit(|all| drop(all.remove(&object.name_any()))),
                Err(error) => return explain(&error),
            }
        }
        "the watch ended".to_owned()
    }

    fn entry(&self, mut object: DynamicObject) -> (String, Arc<T>) {
        object.metadata.managed_fields = None;
        (object.name_any(), Arc::new((self.reduce)(serde_json::json!(object))))
    }

    fn edit(&self, edit: impl FnOnce(&mut Objects<T>)) {
        self.state.send_modify(|state| edit(state.objects.get_or_insert_default()));
    }
}

fn explain(error: &watcher::Error) -> String {
    use watcher::Error::*;
    match error {
        InitialListFailed(kube::Error::Api(status)) if status.code == 404 => {
            "the resource is not installed; run `regiond crd | kubectl apply -f -`".to_owned()
        }
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => describe(error),
        other => crate::domain::text::excerpt(&other.to_string()),
    }
}
