//! One kind of object across a whole cluster, cut down and kept current by a watch.
//!
//! The library's own watcher is not used, as it pages and reconnects without any bound or pause.

use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ListParams, ObjectList, ObjectMeta, WatchEvent, WatchParams};
use kube::core::Request;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::client::Client;
use super::objects::{Key, key};
use crate::ports::CloudError;
use crate::support::backoff::Backoff;

const PAGE_SIZE: u32 = 500;
const MAX_PAGES: usize = 2000;
/// Watches are short, so that one whose connection has died is soon noticed.
const WATCH_SECONDS: u32 = 60;
/// For one page, or one event.
const PATIENCE: Duration = Duration::from_secs(75);
const WATCH_SPACING: Duration = Duration::from_secs(1);
/// If nothing seems to change for this long, something on the way may be swallowing the events.
const LONGEST_SILENCE: Duration = Duration::from_mins(5);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_mins(5);
/// The status of a watch that is too far behind to resume.
const EXPIRED: u16 = 410;

/// A kind of object, and the little that is kept of it.
pub trait Reduce: AsRef<ObjectMeta> + Clone + DeserializeOwned + Send + 'static {
    type Kept: PartialEq + Send + Sync;
    const PLURAL: &'static str;
    /// How many a cluster may have.
    const MOST: usize;
    /// These select those that matter.
    const FIELDS: &'static str = "";
    const LABELS: &'static str = "";

    fn reduce(self) -> Option<Self::Kept>;
}

pub struct State<T> {
    pub objects: HashMap<Key, T>,
    /// Whether the objects are whole and current. `None` until the first list ends.
    outcome: Option<Result<(), CloudError>>,
}

pub struct Watched<K: Reduce> {
    state: watch::Receiver<State<K::Kept>>,
    _task: AbortOnDropHandle<()>,
}

impl<K: Reduce> Watched<K> {
    /// Watches until it is dropped, and tells `changes` of each change that matters. `api` is the path of
    /// the kind's API version.
    pub fn start(client: Client, api: &str, changes: Arc<Notify>) -> Self {
        let (sender, state) = watch::channel(State { objects: HashMap::new(), outcome: None });
        let requests = Request::new(format!("{api}/{}", K::PLURAL));
        let follower = Follower::<K> { requests, client, state: sender, changes };
        Self { state, _task: AbortOnDropHandle::new(tokio::spawn(follower.run())) }
    }

    /// The objects, however far behind they are.
    pub fn last(&self) -> watch::Ref<'_, State<K::Kept>> {
        self.state.borrow()
    }

    /// The objects, once they are whole.
    pub async fn listed(&self) -> Result<watch::Receiver<State<K::Kept>>, CloudError> {
        let mut state = self.state.clone();
        let settled = timeout(LONGEST_WAIT, state.wait_for(|it| it.outcome.is_some())).await;
        let outcome = settled.ok().and_then(|it| it.ok()?.outcome.clone());
        assert!(state.has_changed().is_ok(), "the watch of {} died", K::PLURAL);
        let slow = || CloudError::Unavailable(format!("its {} take too long to list", K::PLURAL));
        outcome.unwrap_or_else(|| Err(slow())).map(|()| state)
    }
}

/// Why the objects can no longer be followed.
enum Break {
    Call(kube::Error),
    Silence,
    TooMany,
    Circle,
}

struct Follower<K: Reduce> {
    requests: Request,
    client: Client,
    state: watch::Sender<State<K::Kept>>,
    changes: Arc<Notify>,
}

impl<K: Reduce> Follower<K> {
    async fn run(self) {
        let (mut backoff, kind) = (Backoff::default(), K::PLURAL);
        loop {
            let started = Instant::now();
            let Err(cause) = self.follow().await;
            let error = match &cause {
                Break::Call(error) => self.client.explain(kind, error),
                Break::Silence => {
                    CloudError::Unreachable(format!("the cluster stopped sending its {kind}"))
                }
                Break::TooMany => CloudError::Unavailable(format!(
                    "the cluster lists over {} {kind}, or {MAX_PAGES} pages",
                    K::MOST
                )),
                Break::Circle => CloudError::Unavailable(format!(
                    "the cluster repeats a page of its {kind}; check any proxy in front of it"
                )),
            };
            self.edit(|state| state.outcome.replace(Err(error.clone())) != Some(Err(error)));
            let asked = match cause {
                Break::Call(kube::Error::Api(status)) => {
                    status.details.map(|it| it.retry_after_seconds)
                }
                _ => None,
            };
            if started.elapsed() > PATIENCE {
                backoff = Backoff::default();
            }
            let asked = Duration::from_secs(asked.unwrap_or(0).into()).min(LONGEST_WAIT);
            sleep(backoff.next(false, LONGEST_RETRY).max(asked)).await;
        }
    }

    async fn follow(&self) -> Result<Infallible, Break> {
        let (mut version, mut heard) = (self.list().await?, Instant::now());
        loop {
            let before = version.clone();
            let (ended, ()) = tokio::join!(self.watch(&mut version), sleep(WATCH_SPACING));
            match ended {
                Err(Break::Call(kube::Error::Api(status))) if status.code == EXPIRED => {
                    version = self.list().await?
                }
                Err(cause) => return Err(cause),
                Ok(()) if version == before && heard.elapsed() > LONGEST_SILENCE => {
                    version = self.list().await?
                }
                Ok(()) if version == before => continue,
                Ok(()) => {}
            }
            heard = Instant::now();
        }
    }

    /// Returns the version to watch from. The list is gathered aside, so half of one is never read.
    async fn list(&self) -> Result<String, Break> {
        let mut params = ListParams::default().fields(K::FIELDS).labels(K::LABELS).limit(PAGE_SIZE);
        let mut objects = HashMap::new();
        for _ in 0..MAX_PAGES {
            let request = self.requests.list(&params).map_err(kube::Error::BuildRequest);
            let page = self.client.kube.request::<ObjectList<K>>(request.map_err(Break::Call)?);
            let page = in_time(page).await?.map_err(Break::Call)?;
            objects
                .extend(page.items.into_iter().filter_map(|it| Some((key_of(&it), it.reduce()?))));
            if objects.len() > K::MOST {
                break;
            }
            let next = page.metadata.continue_.filter(|token| !token.is_empty());
            if next.is_some() && next == params.continue_token {
                return Err(Break::Circle);
            }
            params.continue_token = next;
            if params.continue_token.is_none() {
                self.edit(|state| {
                    *state = State { objects, outcome: Some(Ok(())) };
                    true
                });
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
        Err(Break::TooMany)
    }

    /// Follows one watch to its end, and moves `version` along.
    async fn watch(&self, version: &mut String) -> Result<(), Break> {
        let params =
            WatchParams::default().fields(K::FIELDS).labels(K::LABELS).timeout(WATCH_SECONDS);
        let request = self.requests.watch(&params, version).map_err(kube::Error::BuildRequest);
        let events = self.client.kube.request_events::<K>(request.map_err(Break::Call)?);
        let mut events = pin!(in_time(events).await?.map_err(Break::Call)?);
        while let Some(event) = in_time(events.next()).await? {
            let (object, exists) = match event {
                Ok(WatchEvent::Added(object) | WatchEvent::Modified(object)) => (object, true),
                Ok(WatchEvent::Deleted(object)) => (object, false),
                Ok(WatchEvent::Bookmark(mark)) => {
                    *version = mark.metadata.resource_version;
                    continue;
                }
                Ok(WatchEvent::Error(status)) => return Err(Break::Call(kube::Error::Api(status))),
                // A stream that breaks can be resumed.
                Err(kube::Error::ReadEvents(_)) => break,
                Err(error) => return Err(Break::Call(error)),
            };
            *version = object.as_ref().resource_version.clone().unwrap_or_default();
            self.set(key_of(&object), object.reduce().filter(|_| exists));
            if self.state.borrow().objects.len() > K::MOST {
                return Err(Break::TooMany);
            }
        }
        Ok(())
    }

    fn set(&self, key: Key, kept: Option<K::Kept>) {
        self.edit(|State { objects, .. }| {
            let is_change = objects.get(&key) != kept.as_ref();
            match kept {
                Some(kept) => objects.insert(key, kept),
                None => objects.remove(&key),
            };
            is_change
        });
    }

    /// `edit` returns whether it changed anything.
    fn edit(&self, edit: impl FnOnce(&mut State<K::Kept>) -> bool) {
        if self.state.send_if_modified(edit) {
            self.changes.notify_one();
        }
    }
}

async fn in_time<T>(work: impl Future<Output = T>) -> Result<T, Break> {
    timeout(PATIENCE, work).await.map_err(|_| Break::Silence)
}

fn key_of(object: &impl AsRef<ObjectMeta>) -> Key {
    let metadata = object.as_ref();
    key(
        metadata.namespace.as_deref().unwrap_or_default(),
        metadata.name.as_deref().unwrap_or_default(),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::provider::kubernetes::capacity::ClusterAccess;
    use crate::provider::kubernetes::objects::NodeObject;

    #[tokio::test]
    async fn a_list_that_never_ends_is_given_up() {
        let page = async || {
            axum::Json(json!({"items": [], "metadata": {"continue": uuid::Uuid::new_v4()}}))
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let access = ClusterAccess {
            server: format!("http://{}", listener.local_addr().unwrap()).parse().unwrap(),
            ca_bundle: None,
            tls_server_name: None,
            skip_tls_verify: false,
            proxy: None,
            proxy_headers: Default::default(),
            token: None,
            client: None,
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(page)).into_future());
        let nodes =
            Watched::<NodeObject>::start(Client::new(&access).unwrap(), "/api/v1", Arc::default());
        let error = nodes.listed().await.err().unwrap().to_string();
        assert!(error.ends_with("or 2000 pages"), "{error}");
    }
}
