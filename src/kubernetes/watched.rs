//! One kind of object across a whole cluster, cut down and kept current by a watch.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::client::Client;
use super::objects::{Key, key};
use crate::ports::CloudError;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
const PAGE_TIMEOUT: Duration = Duration::from_mins(1);
const LONGEST_WAIT: Duration = Duration::from_mins(5);

/// A kind of object, and the little that is kept of it.
pub trait Reduce:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static
{
    type Kept: PartialEq + Send + Sync;
    /// How many a cluster may have.
    const MOST: usize;
    /// Selects those that matter.
    const FIELDS: &'static str;

    fn reduce(self) -> Option<Self::Kept>;
}

pub struct State<T> {
    pub objects: HashMap<Key, T>,
    /// Whether the objects are whole and current. `None` while they are being listed.
    outcome: Option<Result<(), CloudError>>,
}

pub struct Watched<K: Reduce> {
    state: watch::Receiver<State<K::Kept>>,
    _task: AbortOnDropHandle<()>,
}

impl<K: Reduce> Watched<K> {
    /// Watches until it is dropped, and tells `changes` of each change that matters.
    pub fn start(client: Client, changes: Arc<Notify>) -> Self {
        let (sender, state) = watch::channel(State { objects: HashMap::new(), outcome: None });
        let follower = Follower::<K> { client, state: sender, changes };
        Self { state, _task: AbortOnDropHandle::new(tokio::spawn(follower.run())) }
    }

    /// The objects, once they are whole.
    pub async fn listed(&self) -> Result<watch::Receiver<State<K::Kept>>, CloudError> {
        let mut state = self.state.clone();
        let settled = timeout(LONGEST_WAIT, state.wait_for(|it| it.outcome.is_some())).await;
        let outcome = settled.ok().and_then(|it| it.ok()?.outcome.clone());
        assert!(state.has_changed().is_ok(), "the watch of {} died", K::plural(&()));
        let slow =
            || CloudError::Unavailable(format!("its {} take too long to list", K::plural(&())));
        outcome.unwrap_or_else(|| Err(slow())).map(|()| state)
    }
}

struct Follower<K: Reduce> {
    client: Client,
    state: watch::Sender<State<K::Kept>>,
    changes: Arc<Notify>,
}

impl<K: Reduce> Follower<K> {
    async fn run(self) {
        let mut delay = FIRST_RETRY;
        loop {
            let started = Instant::now();
            let error = self.list_and_watch().await;
            self.edit(|state| {
                state.objects = HashMap::new();
                state.outcome.replace(Err(error.clone())) != Some(Err(error))
            });
            delay = if started.elapsed() > LONGEST_RETRY { FIRST_RETRY } else { delay };
            sleep(delay.mul_f64(0.5 + fastrand::f64())).await;
            delay = LONGEST_RETRY.min(delay * 2);
        }
    }

    async fn list_and_watch(&self) -> CloudError {
        let kind = K::plural(&());
        let config = watcher::Config::default().fields(K::FIELDS);
        let mut events = watcher(Api::<K>::all(self.client.kube.clone()), config).boxed();
        // A new list is gathered aside, so that half of one is never read.
        let mut listing: Option<HashMap<Key, K::Kept>> = None;
        loop {
            let patience = if listing.is_some() { PAGE_TIMEOUT } else { Duration::MAX };
            let Ok(Some(event)) = timeout(patience, events.next()).await else {
                return CloudError::Unavailable(format!("the cluster stopped listing its {kind}"));
            };
            match event {
                Ok(Event::Init) => listing = Some(HashMap::new()),
                Ok(Event::InitApply(object)) => {
                    let key = key_of(&object);
                    listing.get_or_insert_default().extend(object.reduce().map(|kept| (key, kept)));
                }
                Ok(Event::InitDone) => self.edit(|state| {
                    *state = State {
                        objects: listing.take().unwrap_or_default(),
                        outcome: Some(Ok(())),
                    };
                    true
                }),
                Ok(Event::Apply(object)) => self.set(key_of(&object), object.reduce()),
                Ok(Event::Delete(object)) => self.set(key_of(&object), None),
                // The watcher resumes a stream that broke, and lists again if it is too far behind.
                Err(watcher::Error::WatchFailed(kube::Error::ReadEvents(_))) => {
                    sleep(FIRST_RETRY).await
                }
                Err(watcher::Error::WatchError(status)) if status.code == 410 => {
                    sleep(FIRST_RETRY).await
                }
                Err(error) => return self.explain(error),
            }
            if listing.as_ref().map_or(self.state.borrow().objects.len(), HashMap::len) > K::MOST {
                return CloudError::Unavailable(format!("the cluster has over {} {kind}", K::MOST));
            }
        }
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

    fn explain(&self, error: watcher::Error) -> CloudError {
        use watcher::Error::*;
        let kind = K::plural(&());
        match error {
            InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => {
                self.client.explain(&kind, &error)
            }
            WatchError(status) => self.client.explain(&kind, &kube::Error::Api(status)),
            NoResourceVersion => {
                CloudError::Unavailable(format!("the cluster's {kind} cannot be watched"))
            }
        }
    }
}

fn key_of(object: &impl Resource) -> Key {
    let text = |name: &Option<String>| name.clone().unwrap_or_default();
    key(&text(&object.meta().namespace), &text(&object.meta().name))
}
