//! Identities that are applied by hand or by GitOps.
//!
//! The reflectors only say which of them may need something. The step then reads the truth, under
//! the identity's lock.

mod destination;
mod need;
mod protect;
mod resource_set;
mod spec;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::destination::{RECHECK, Withheld};
use self::need::{Circumstances, Need, RegionState};
use super::claim::binding;
use super::{Reconciler, Triggers, on_directory_change, wait_for_turn, wait_until};
use crate::backend::Services;
use crate::backend::kube::KubeBackend;
use crate::backend::kube::object::Object;
use crate::backend::kube::objects::{self, IdentityView};
use crate::backend::kube::protection::protected;
use crate::backend::kube::reflector::Reflector;
use crate::domain::limits::Limits;
use crate::domain::units::later;
use crate::identity::{Declared, Error, Progress};
use crate::manifest::identity::{HAND_SET, Identity, IdentitySpec};
use crate::ports::{Delivery, StoreError};
use crate::support::backoff::Backoff;
use crate::support::shares::{Shares, Ticket};
use crate::support::unasked;

/// The pause after a step. It lets the reflectors catch up with what the step wrote.
const PAUSE: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_mins(2);
/// So that a cloud that hangs holds up no other region's manifests.
const STEPS_PER_REGION: usize = 16;
/// One with limits can wait long for its own turn, which must leave steps for the others.
const STEPS_PER_ORGANIZATION: usize = 4;

pub struct Identities {
    backend: Arc<KubeBackend>,
    services: Services,
    /// By name.
    last_steps: Mutex<BTreeMap<String, LastStep>>,
    steps: Shares<Share>,
}

/// A region, and within it perhaps one organization.
type Share = (String, Option<String>);

/// A step's own writes are events too. Without this, one that fails would repeat with no pause.
struct LastStep {
    /// With why it gets no Secret, and its organization's limits.
    circumstances: (Circumstances, Option<String>, Option<Limits>),
    next_at: Instant,
    backoff: Backoff,
}

impl Reconciler for Identities {
    type Content = IdentityView;
    const CONCURRENCY: u16 = 128;

    fn reflector(&self) -> &Reflector<IdentityView> {
        &self.backend.store.reflector
    }

    fn triggers(&self) -> Vec<Triggers> {
        let backend = self.backend.clone();
        let of_secrets =
            self.backend.secrets.changes().into_stream().map(move |secrets| {
                names_where(&backend, &secrets, |spec| spec.secret_name.as_ref())
            });
        let (backend, catalog) = (self.backend.clone(), self.services.catalog.clone());
        let mut states = BTreeMap::new();
        // A region is published after each refresh, and seldom with anything new for its identities.
        let of_regions = catalog.changes().into_stream().map(move |mut regions| {
            regions.retain(|id| {
                let before = match catalog.get(id) {
                    Some(region) => states.insert(id.clone(), RegionState::of(&region)),
                    None => states.remove(id),
                };
                before.is_none() || before.as_ref() != states.get(id)
            });
            names_where(&backend, &regions, |spec| Some(&spec.region))
        });
        let of_claims = self.backend.claims.changes().into_stream().map(|claims| {
            let names = claims.iter().filter_map(|it| it.split_once('/'));
            names.map(|(namespace, name)| binding::name_for(namespace, name)).collect()
        });
        let backend = self.backend.clone();
        let of_organizations = on_directory_change(&self.services, move || {
            let has_one = |kept: &Object<IdentityView>| {
                kept.content.object.as_ref().is_ok_and(|it| it.spec.organization.is_some())
            };
            backend
                .store
                .reflector
                .store
                .state_filter(|kept| has_one(kept))
                .iter()
                .map(|kept| kept.name_any())
                .collect()
        });
        vec![of_secrets.boxed(), of_regions.boxed(), of_claims.boxed(), of_organizations]
    }

    async fn reconcile(&self, kept: &Object<IdentityView>) -> Result<Action, StoreError> {
        let Ok(object) = &kept.content.object else { return Ok(Action::await_change()) };
        let name = object.name_any();
        let is_a_claims = object.spec.claim_ref.is_some();
        if is_a_claims && self.backend.takes_claims && self.backend.claims.version().is_err() {
            return Ok(Action::requeue(RECHECK));
        }
        let destination = self.destination(object);
        let is_polled = is_a_claims || object.spec.cluster_resource_set.is_some();
        let (secret, is_in_step) = match &destination {
            Ok(destination) if is_polled => {
                let (secret, is_in_step) = destination.view().await;
                (secret.map(Arc::new), is_in_step)
            }
            Ok(destination) => {
                let secret = self.backend.secrets.get(&destination.secret.name);
                (secret.map(|secret| secret.content.clone()), true)
            }
            Err(_) => (None, true),
        };
        let seen = destination.as_ref().ok().map(|it| (&it.secret, secret.as_deref()));
        let is_protection_settled = match self.protect(object, seen).await {
            // What is known of the Identity or its Secret is now out of date.
            Ok(true) | Err(StoreError::Conflict) => return Ok(Action::requeue(PAUSE)),
            Ok(false) => true,
            Err(error) => {
                tracing::warn!(identity = name, %error, "Secret's finalizer not updated");
                false
            }
        };
        let (secret, obstacle) = (secret.filter(|_| is_in_step), destination.err());
        let region =
            self.services.catalog.get(&object.spec.region).map(|region| RegionState::of(&region));
        let circumstances = match need::of(object, secret.as_deref(), region, Timestamp::now()) {
            Need::Step(circumstances) => {
                let limits =
                    self.services.identities.limits_of(object.spec.organization.as_deref(), None);
                (circumstances, obstacle, limits.ok())
            }
            Need::Wait(until) => {
                self.forget(&name);
                let recheck =
                    (is_polled || !is_protection_settled).then(|| later(Timestamp::now(), RECHECK));
                return Ok(wait_until(until.into_iter().chain(recheck).min()));
            }
        };

        let last =
            self.last_steps.lock().remove(&name).filter(|last| last.circumstances == circumstances);
        let mut step = last.unwrap_or(LastStep {
            circumstances,
            next_at: Instant::now(),
            backoff: Backoff::starting_at(PAUSE * 2),
        });
        if step.next_at <= Instant::now() {
            let pause = match self.try_turn(&object.spec, step.circumstances.2.as_ref()) {
                Some(_turn) => {
                    let has_advanced = unasked::scope(self.take_step(kept, object)).await;
                    // Nothing tells of a right that was granted, or of room under a limit.
                    let is_watched = !is_polled || step.circumstances.1.is_some();
                    let retry = step
                        .backoff
                        .next(has_advanced, if is_watched { LONGEST_RETRY } else { RECHECK });
                    if has_advanced { PAUSE } else { retry }
                }
                None => wait_for_turn(),
            };
            step.next_at = Instant::now() + pause;
        }
        let wait = step.next_at - Instant::now();
        self.last_steps.lock().insert(name, step);
        Ok(Action::requeue(wait))
    }

    fn forget(&self, name: &str) {
        self.last_steps.lock().remove(name);
    }
}

/// The Identities whose `field` is one of `wanted`.
fn names_where(
    backend: &KubeBackend,
    wanted: &BTreeSet<String>,
    field: fn(&IdentitySpec) -> Option<&String>,
) -> BTreeSet<String> {
    if wanted.is_empty() {
        return BTreeSet::new();
    }
    let found = backend.store.reflector.store.state_filter(|kept| {
        let value = kept.content.object.as_ref().ok().and_then(|object| field(&object.spec));
        value.is_some_and(|value| wanted.contains(value))
    });
    found.iter().map(|kept| kept.name_any()).collect()
}

impl Identities {
    pub fn new(backend: &Arc<KubeBackend>, services: &Services) -> Self {
        Self {
            backend: backend.clone(),
            services: services.clone(),
            last_steps: Mutex::default(),
            steps: Shares::default(),
        }
    }

    /// Waiting for a turn would keep one of the controller's own.
    fn try_turn(&self, spec: &IdentitySpec, limits: Option<&Limits>) -> Option<Ticket<Share>> {
        let has_limits = limits.is_some_and(|limits| *limits != Limits::default());
        let own = ((spec.region.clone(), spec.organization.clone()), STEPS_PER_ORGANIZATION);
        let all = ((spec.region.clone(), None), STEPS_PER_REGION);
        self.steps.enter(has_limits.then_some(own).into_iter().chain([all])).ok()
    }

    /// Takes one step, says in the resource how it went, and returns whether it got anywhere.
    async fn take_step(&self, kept: &Object<IdentityView>, object: &Identity) -> bool {
        let outcome = match need::is_from_the_api(object) {
            true => Ok(Progress::Made),
            false => self.advance(object).await,
        };
        let problem = outcome.as_ref().err().map(Error::to_string);
        let has_changed = |object: &Identity| {
            problem.as_ref() != objects::problem(object)
                || (problem.is_none() && !objects::is_delivered(object))
        };
        if has_changed(object) {
            // The reflector may not have seen the last report yet.
            let report = |latest: &mut Identity| {
                (latest.uid() == object.uid() && has_changed(latest))
                    .then(|| objects::set_outcome(latest, problem.clone()))
                    .ok_or(StoreError::Conflict)
            };
            let name = object.name_any();
            match (self.backend.store.edit(&name, report).await, &problem) {
                (Ok(_), None) => self.backend.publish_event(kept, false, "Provisioned", "").await,
                (Ok(_), Some(problem)) => {
                    self.backend.publish_event(kept, true, "Errored", problem).await
                }
                (Err(StoreError::Conflict), _) => {}
                (Err(error), _) => tracing::warn!(identity = name, %error, "Identity not updated"),
            }
        }
        matches!(outcome, Ok(Progress::Made))
    }

    /// A first Secret is protected before anyone is told that it is there.
    async fn advance(&self, object: &Identity) -> Result<Progress, Error> {
        let progress = self.services.identities.reconcile(self.declared(object)?).await?;
        if protected(object).is_none()
            && let Some(latest) = self.backend.store.object(&object.name_any()).await?
            && let Ok(destination) = self.destination(&latest)
        {
            let (seen, _) = destination.view().await;
            // The next look at the Identity tries again, and reports a failure.
            let _first_try =
                self.protect(&latest, Some((&destination.secret, seen.as_ref()))).await;
        }
        Ok(progress)
    }

    fn declared(&self, object: &Identity) -> Result<Declared, Error> {
        let spec = object.spec.clone();
        let delivery: Box<dyn Delivery> = match self.destination(object) {
            Ok(destination) => Box::new(destination),
            Err(obstacle) if spec.claim_ref.is_some() || protected(object).is_some() => {
                Box::new(Withheld(obstacle))
            }
            Err(fix) => return Err(Error::InvalidRequest(fix)),
        };
        if spec.openstack.is_some() && objects::record(object).is_none() {
            return Err(Error::InvalidRequest(HAND_SET.to_owned()));
        }
        Ok(Declared {
            id: object.name_any(),
            region: spec.region,
            owner: spec.claim_ref.map(|claim| format!("namespace:{}", claim.namespace)),
            wanted: spec::request(object)?,
            credential_generation: spec.credential_generation,
            rotation: spec::rotation(&spec.rotation)?,
            delivery,
        })
    }
}
