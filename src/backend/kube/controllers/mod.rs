//! One controller for each kind of resource. They run on the leader, and act on events.
//!
//! Each file has a function that decides, which is tested without a server, and a [`Reconciler`]
//! that carries the decision out. Nothing is written unless it has changed.

mod claim;
mod expiry;
mod hub;
mod identity;
mod organization;
mod peer;
mod pool;
mod region;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::future::ready;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::runtime::reflector::ObjectRef;
use kube::{Resource, ResourceExt};

use super::KubeBackend;
use super::api::{call, is_namespace_leaving};
use super::object::{Content, Object, set_finalizer};
use super::reflector::{Reflector, reference};
use crate::backend::Services;
use crate::domain::text::excerpt;
use crate::ports::StoreError;

const RETRY_DELAY: Duration = Duration::from_secs(1);
/// A wait for a time of day is cut into pieces, since the clock can be set meanwhile.
const LONGEST_WAIT: Duration = Duration::from_mins(10);

/// The names of objects that must be looked at again.
type Triggers = BoxStream<'static, BTreeSet<String>>;

/// What one controller does.
trait Reconciler: Send + Sync + 'static {
    type Content: Content;
    /// How many objects it works on at once.
    const CONCURRENCY: u16;

    fn reflector(&self) -> &Reflector<Self::Content>;
    /// What makes an object due, apart from a change to the object itself.
    fn triggers(&self) -> Vec<Triggers>;
    fn reconcile(
        &self,
        object: &Object<Self::Content>,
    ) -> impl Future<Output = Result<Action, StoreError>> + Send;
    /// Drops what is remembered of an object that is gone.
    fn forget(&self, name: &str);
}

pub async fn run(backend: &Arc<KubeBackend>, services: &Services) -> Infallible {
    services.catalog.loaded().await;
    tokio::join!(
        control(region::Regions::new(backend, services)),
        control(peer::Peers::new(backend, services)),
        control(hub::Hubs { backend: backend.clone(), hubs: services.hubs.clone() }),
        control(identity::Identities::new(backend, services)),
        control(expiry::Expiries::new(backend)),
        control(organization::Organizations {
            backend: backend.clone(),
            services: services.clone()
        }),
        control(claim::Claims { backend: backend.clone(), services: services.clone() }),
        pool::run(backend, services),
    )
    .0
}

async fn control<R: Reconciler>(reconciler: R) -> Infallible {
    let reconciler = Arc::new(reconciler);
    let reflector = reconciler.reflector();
    reflector.listed().await;

    // The watch is the reflector's, which every replica runs. So the controller gets only names.
    let mut triggers = reconciler.triggers();
    triggers.push(reflector.changes().into_stream().boxed());
    let namespace = reflector.namespace.clone();
    let names =
        stream::iter(reflector.names()).chain(stream::select_all(triggers).flat_map(stream::iter));
    let due = names.map(move |name| reference(&namespace, &name));
    let outcomes = Controller::for_stream(stream::pending(), reflector.store.clone())
        .reconcile_on(due)
        .with_config(controller::Config::default().concurrency(R::CONCURRENCY))
        .run(
            |object, reconciler: Arc<R>| async move { reconciler.reconcile(&object).await },
            |_, _, _| Action::requeue(RETRY_DELAY),
            reconciler.clone(),
        );

    let mut reported = BTreeMap::new();
    let note = |outcome: Result<(ObjectRef<_>, _), _>| {
        match outcome {
            Ok((object, _)) => drop(reported.remove(&object.name)),
            Err(controller::Error::ObjectNotFound(object)) => {
                reconciler.forget(&object.name);
                reported.remove(&object.name);
            }
            // A conflict is left out. It only means that the reflector is a moment behind.
            Err(controller::Error::ReconcilerFailed(
                error @ StoreError::Unavailable(_),
                object,
            )) => {
                if reported.insert(object.name.clone(), error.clone()).as_ref() != Some(&error) {
                    let kind = Object::<R::Content>::kind(&());
                    tracing::warn!(name = object.name, %error, "{kind} not updated");
                }
            }
            Err(_) => {}
        }
        ready(())
    };
    outcomes.for_each(note).await;
    unreachable!("a controller whose triggers never end does not end")
}

/// Makes the objects that `names` gives due whenever an Organization changes.
fn on_directory_change(
    services: &Services,
    names: impl Fn() -> Vec<String> + Send + 'static,
) -> Triggers {
    let changes =
        stream::unfold(services.identities.organizations.clone(), async |mut directory| {
            directory.changed().await.ok().map(|()| ((), directory))
        });
    changes.map(move |()| names().into_iter().collect()).boxed()
}

/// When to try again, for an object whose share of its controller is in use.
fn wait_for_turn() -> Duration {
    Duration::from_millis(fastrand::u64(500..4000))
}

/// Looks at an object again at `time`, or else only when something changes.
fn wait_until(time: Option<Timestamp>) -> Action {
    let left =
        |time: Timestamp| time.duration_since(Timestamp::now()).try_into().unwrap_or_default();
    time.map_or_else(Action::await_change, |time| Action::requeue(LONGEST_WAIT.min(left(time))))
}

/// An object's finalizers with one added or removed, if that changes them.
pub fn finalizers<T: Content>(
    object: &Object<T>,
    finalizer: &str,
    wanted: bool,
) -> Option<Vec<String>> {
    let mut object = object.clone();
    set_finalizer(&mut object, finalizer, wanted).then(|| object.finalizers().to_vec())
}

impl KubeBackend {
    /// Events are a courtesy, so a failure is only logged.
    async fn publish_event<T: Content>(
        &self,
        about: &Object<T>,
        is_warning: bool,
        reason: &str,
        note: &str,
    ) {
        let event = Event {
            type_: if is_warning { EventType::Warning } else { EventType::Normal },
            reason: reason.to_owned(),
            note: Some(excerpt(note)).filter(|note| !note.is_empty()),
            action: "Reconcile".to_owned(),
            secondary: None,
        };
        // A recorder that is kept would fold Events with different notes into one.
        let recorder = Recorder::new(self.client.clone(), "regiond".into());
        let about = about.object_ref(&());
        let publish = recorder.publish(&event, &about).map(|outcome| match outcome {
            Err(kube::Error::Api(status)) if is_namespace_leaving(&status) => Ok(()),
            outcome => outcome,
        });
        if let Err(error) = call(publish).await {
            tracing::warn!(kind = about.kind, name = about.name, %error, "Event not published");
        }
    }
}
