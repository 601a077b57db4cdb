//! Keeps each HTCondor pool's objects in step with its resource, and ends it when it is due.
//!
//! A pool that cannot be admitted, or whose manifest is wrong, keeps running as it was.

mod admission;
mod status;

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use kube::runtime::controller::Action;
use kube::{Resource as _, ResourceExt};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use strum::IntoEnumIterator;
use tokio::time::Instant;

use self::admission::LIMIT_REACHED;
use self::status::{Fault, Observed};
use super::claim::binding::NO_ORGANIZATION;
use super::{
    Reconciler, Triggers, control, finalizers, on_directory_change, wait_for_turn, wait_until,
};
use crate::backend::Services;
use crate::backend::kube::KubeBackend;
use crate::backend::kube::object::{Manifest, Object};
use crate::backend::kube::pools::{Children, Pools, SHORT_GRACE_SECONDS, SetView};
use crate::backend::kube::reflector::Reflector;
use crate::domain::text::fingerprint;
use crate::domain::units::later;
use crate::htcondor::{self, Pool, Role, object_name};
use crate::manifest::htcondor::{HTCondor, HTCondorStatus};
use crate::ports::StoreError;
use crate::support::periodic::Schedule;
use crate::support::shares::Shares;

/// A pool's finalizer is this, after the namespace of the regiond that runs it.
const FINALIZER: &str = ".pools.region.unikorn-cloud.org/workers";
/// Only the StatefulSets and the pods are watched, so the other objects are compared this often.
const RECHECK: Duration = Duration::from_mins(1);
const RETRY: Duration = Duration::from_secs(5);
/// It can wait long for its own turn, which must leave the controller free for the others.
const AT_ONCE_PER_ORGANIZATION: usize = 2;
const PRUNING: Schedule = Schedule::every(Duration::from_mins(1), "pool_grants");

type Resource = Object<Manifest<HTCondor>>;

struct Controller {
    backend: Arc<KubeBackend>,
    pools: Arc<Pools>,
    services: Services,
    /// By pool: a hash of what was last written, and when. A pod's event then costs no write.
    written: Mutex<HashMap<String, (String, Instant)>>,
    /// By organization.
    converging: Shares<String>,
}

pub async fn run(backend: &Arc<KubeBackend>, services: &Services) -> Infallible {
    let Some(pools) = backend.pools.clone() else { return std::future::pending().await };
    tokio::join!(pools.resources.listed(), pools.sets.listed(), pools.pods.listed());
    let prune = || async { !pools.is_behind() && admission::prune(&pools).await.is_ok() };
    let controller = Controller {
        backend: backend.clone(),
        pools: pools.clone(),
        services: services.clone(),
        written: Mutex::default(),
        converging: Shares::default(),
    };
    tokio::join!(control(controller), PRUNING.repeat(&services.metrics, prune)).0
}

impl Reconciler for Controller {
    type Content = Manifest<HTCondor>;
    const CONCURRENCY: u16 = 8;

    fn reflector(&self) -> &Reflector<Self::Content> {
        &self.pools.resources
    }

    fn triggers(&self) -> Vec<Triggers> {
        // A StatefulSet's name adds one word to its pool's, and a pod's adds two.
        let pools_of = |words: usize| {
            move |names: BTreeSet<String>| {
                let pool =
                    |name: &String| Some(name.rsplitn(words + 1, '-').nth(words)?.to_owned());
                names.iter().filter_map(pool).collect()
            }
        };
        let pools = self.pools.clone();
        vec![
            self.pools.sets.changes().into_stream().map(pools_of(1)).boxed(),
            self.pools.pods.changes().into_stream().map(pools_of(2)).boxed(),
            on_directory_change(&self.services, move || pools.resources.names()),
        ]
    }

    async fn reconcile(&self, resource: &Resource) -> Result<Action, StoreError> {
        let finalizer = format!("{}{FINALIZER}", self.backend.namespace);
        let is_held = resource.finalizers().contains(&finalizer);
        let is_deleting = resource.metadata.deletion_timestamp.is_some();
        if !is_held
            && (is_deleting || resource.finalizers().iter().any(|it| it.ends_with(FINALIZER)))
        {
            return Ok(Action::await_change());
        }
        let (pool, directory) = (self.observe(resource), self.services.identities.directory());
        let organization = directory.owner_of(&resource.namespace().unwrap_or_default());
        let is_due = match is_deleting {
            true => self.take_down(resource, &pool).await?,
            false => !is_held && matches!(organization, Ok(Some(_))),
        };
        if let Some(all) = finalizers(resource, &finalizer, !is_deleting).filter(|_| is_due) {
            self.reflector().patch_metadata(resource, json!({"finalizers": all})).await?;
        }
        if is_deleting || is_due {
            return Ok(Action::await_change());
        }

        let before =
            HTCondorStatus::deserialize(&resource.content.json["status"]).unwrap_or_default();
        // Several installations can share a cluster, and each sees every pool.
        if !is_held && before.controller.as_ref().is_some_and(|it| *it != self.backend.namespace) {
            return Ok(Action::await_change());
        }
        let ending = pool.ending(&before, Timestamp::now()).filter(|_| is_held);
        let fault = match (&ending, organization) {
            // Its pods go only once its status has the outcome, which they alone knew.
            (Some(_), _) if before.outcome.is_none() => None,
            (Some(_), _) => self.stop(resource, &pool).await.err().map(Fault::from),
            (None, Ok(Some(organization))) => {
                let share = (organization.to_owned(), AT_ONCE_PER_ORGANIZATION);
                let Ok(_turn) = self.converging.enter([share]) else {
                    self.shrink(resource).await?;
                    self.note_use(resource, &pool, false).await?;
                    return Ok(Action::requeue(wait_for_turn()));
                };
                self.converge(resource, &pool, organization).await.err()
            }
            (None, Ok(None)) => Some(no_organization()),
            (None, Err(cause)) => Some(Fault::errored(cause)),
        };
        if fault.is_some()
            && is_held
            && let Err(error) = self.shrink(resource).await
        {
            tracing::warn!(%error, "a pool could not shrink");
        }
        let wait =
            fault.as_ref().filter(|_| is_held).map_or(RECHECK, |it| retry_after(it, &before));
        let next = later(Timestamp::now(), wait);
        let next = if ending.is_none() && is_held { next.min(pool.deadline) } else { next };
        let has_ended = before.outcome.is_some();
        self.report(resource, &before, pool.status(&before, ending, fault)).await?;
        if is_held {
            self.note_use(resource, &pool, has_ended).await?;
        }
        Ok(wait_until(Some(next)))
    }

    fn forget(&self, _: &str) {
        self.written.lock().retain(|name, _| self.pools.resources.get(name).is_some());
    }
}

impl Controller {
    fn observe<'a>(&self, resource: &'a Resource) -> Observed<'a> {
        let (name, spec) = (resource.name_any(), &resource.content.json["spec"]);
        let created = resource.creation_timestamp().map_or_else(Timestamp::now, |time| time.0);
        let pods = self.pools.pods_of(&resource.namespace().unwrap_or_default(), &name);
        let submit_set = self.set(resource, Role::Submit).filter(|set| owns(resource, set));
        let submit_set = submit_set.and_then(|set| set.uid());
        Observed { name, spec, deadline: htcondor::deadline(spec, created), pods, submit_set }
    }

    fn set(&self, resource: &Resource, role: Role) -> Option<Arc<Object<SetView>>> {
        self.pools.sets.get(&object_name(&self.pools.resources.name_of(resource), role))
    }

    /// Those that exist. `None` if any of them is not the pool's.
    fn own_sets(&self, resource: &Resource) -> Option<Vec<Arc<Object<SetView>>>> {
        let sets = Role::iter().filter_map(|role| self.set(resource, role));
        sets.map(|set| owns(resource, &set).then_some(set)).collect()
    }

    fn children(&self, resource: &Resource) -> Result<Children<'_>, StoreError> {
        let unnamed = || StoreError::Unavailable("the pool has no UID".to_owned());
        let owner = resource.controller_owner_ref(&()).ok_or_else(unnamed)?;
        let namespace = resource.namespace().unwrap_or_default();
        Ok(Children { client: &self.backend.client, namespace, owner })
    }

    async fn converge(
        &self,
        resource: &Resource,
        observed: &Observed<'_>,
        organization: &str,
    ) -> Result<(), Fault> {
        let home = self.home(organization).await;
        let flavors = || {
            let capacity = home.as_ref().map_err(String::clone)?.capacity();
            Ok(&capacity.map_err(|error| format!("is unknown: {error}"))?.targets)
        };
        let pool = Pool::check(&resource.content.json, flavors).map_err(Fault::errored)?;
        // A set that someone has edited or deleted has another generation, or none.
        let sets =
            Role::iter().map(|role| self.set(resource, role).map(|it| it.metadata.generation));
        let gpus = pool.peak_gpus(observed.holders());
        let wanted = json!([
            organization,
            gpus,
            resource.metadata.generation,
            resource.uid(),
            Vec::from_iter(sets)
        ]);
        let hash = fingerprint([wanted.to_string(), json!(pool.objects(None)).to_string()]);
        let name = self.pools.resources.name_of(resource);
        let written = self.written.lock().get(&name).filter(|it| it.0 == hash).map(|it| it.1);
        if written.is_some_and(|time| time.elapsed() < RECHECK / 2) {
            return Ok(());
        }
        let region = home.as_ref().map_or("this cluster", |region| &region.meta.id);
        self.note_use(resource, observed, false).await?;
        self.admit(resource, (organization, region), gpus).await?;
        self.children(resource)?.write(&pool, written.is_none()).await?;
        self.written.lock().insert(name, (hash, Instant::now()));
        Ok(())
    }

    /// Nothing that is wrong with a pool keeps it from giving up workers.
    async fn shrink(&self, resource: &Resource) -> Result<(), StoreError> {
        let wanted =
            resource.content.json["spec"]["size"].as_u64().and_then(|it| it.checked_sub(1));
        match self.set(resource, Role::Execute).zip(wanted) {
            Some((set, wanted)) if owns(resource, &set) && wanted < set.content.replicas => {
                self.children(resource)?.scale(&set.name_any(), wanted).await
            }
            _ => Ok(()),
        }
    }

    /// Removes its pods, and keeps the rest.
    async fn stop(&self, resource: &Resource, pool: &Observed<'_>) -> Result<(), StoreError> {
        let children = self.children(resource)?;
        let Some(sets) = self.own_sets(resource) else { return Ok(()) };
        for set in sets.iter().filter(|set| set.content.replicas > 0) {
            children.scale(&set.name_any(), 0).await?;
        }
        let is_going_soon = |grace: i64| grace <= SHORT_GRACE_SECONDS.into();
        match pool
            .pods
            .iter()
            .all(|it| it.metadata.deletion_grace_period_seconds.is_some_and(is_going_soon))
        {
            true => Ok(()),
            false => children.delete_pods_soon().await,
        }
    }

    /// Returns whether a pool that is being deleted may go. Kubernetes then removes what it owns.
    async fn take_down(
        &self,
        resource: &Resource,
        pool: &Observed<'_>,
    ) -> Result<bool, StoreError> {
        let uid = resource.uid().unwrap_or_default();
        if pool.pods.is_empty() {
            return self.pools.grants.edit(|book| drop(book.remove(&uid))).await.map(|()| true);
        }
        if !self.pools.grants.read().await?.contains_key(&uid) {
            return Ok(true);
        }
        // Such as after `kubectl delete --cascade=orphan`.
        let is_left_running = resource.finalizers().iter().any(|finalizer| finalizer == "orphan")
            || self.own_sets(resource).is_none();
        // The grant lasts as long as the pods. So the pool need not wait for a right that has gone.
        self.note_use(resource, pool, true).await?;
        Ok(is_left_running || self.stop(resource, pool).await.is_err())
    }

    async fn report(
        &self,
        resource: &Resource,
        before: &HTCondorStatus,
        mut after: HTCondorStatus,
    ) -> Result<(), StoreError> {
        after.controller = Some(self.backend.namespace.clone());
        after.observed_generation = resource.metadata.generation;
        after
            .conditions
            .iter_mut()
            .for_each(|it| it.observed_generation = after.observed_generation);
        if after == *before {
            return Ok(());
        }
        self.reflector().patch_status(resource, json!(after)).await?;
        let reason =
            |status: &HTCondorStatus| status.conditions.first().map(|it| it.reason.clone());
        if let Some(now) = after.conditions.first().filter(|_| reason(before) != reason(&after)) {
            let is_warning =
                !["Provisioning", "Provisioned", "Ended"].contains(&now.reason.as_str());
            self.backend.publish_event(resource, is_warning, &now.reason, &now.message).await;
        }
        for warning in after.warnings.iter().filter(|it| !before.warnings.contains(it)) {
            self.backend.publish_event(resource, true, "Doubtful", warning).await;
        }
        Ok(())
    }
}

/// The longer a pool has been unavailable, the less often it asks for room, as each try counts afresh.
fn retry_after(fault: &Fault, before: &HTCondorStatus) -> Duration {
    let refused = before
        .conditions
        .first()
        .filter(|it| it.reason == LIMIT_REACHED && it.reason == fault.reason);
    let waited = refused.map(|it| Timestamp::now().duration_since(it.last_transition_time.0));
    waited.map_or(RETRY, |waited| (waited.unsigned_abs() / 2).clamp(RETRY, RECHECK))
}

fn owns(resource: &Resource, set: &Object<SetView>) -> bool {
    set.content.owner == resource.metadata.uid
}

fn no_organization() -> Fault {
    let message = "no Organization lists this namespace; ask an operator to add it to one";
    Fault { reason: NO_ORGANIZATION, message: message.to_owned() }
}
