//! Identities: one project, user and set of credentials for each cluster.
//!
//! The rule is *record, then act*. A record is stored before the first cloud call and removed
//! after the last, and every cloud name derives from its ID. Each step adopts what an earlier
//! attempt made or else makes it, so recovery is the same code as the first attempt, and a crash
//! at any point leaves a record from which the work can be finished or undone.

mod access;
mod admission;
mod adoption;
mod agenda;
mod change_log;
mod cleanup;
mod create;
mod credentials;
mod damage;
mod declared;
mod delete;
mod delete_request;
mod drift;
mod error;
mod gauges;
mod gpus;
mod held;
mod job;
mod locks;
mod metering;
mod organization_gauges;
mod organizations;
mod provision;
mod quotas;
mod read;
mod request;
mod revoke;
mod roll_back;
mod turns;
mod update;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

pub use self::access::AccessChange;
pub use self::admission::{Admission, Lane, Overload, Ticket};
pub use self::change_log::{Actor, Change, Verdict};
pub use self::declared::{Declared, Progress};
pub use self::error::Error;
pub use self::gpus::stated as stated_gpus;
use self::locks::Locks;
pub use self::read::{Cursor, Page};
pub use self::request::{Amendment, CreateRequest, hash_key, parse_ttl};
use self::turns::Turns;
use crate::catalog::Catalog;
use crate::domain::identity::Identity;
use crate::domain::organization::Directory;
use crate::ports::{HoldStore, LedgerStore, Pools, Sites, Store};
use crate::support::unasked;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::traces;
use crate::usage::{Meter, Timing};
use crate::wire::drift::Drift;

/// The operator's limits and timings.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub abandon_after: Duration,
    pub drift_check_interval: Duration,
    pub creations_per_minute: NonZeroU32,
    /// Whether IdentityClaims are bound here.
    pub takes_claims: bool,
}

/// What identities are counted by.
pub struct Accounts {
    pub organizations: watch::Receiver<Arc<Directory>>,
    pub sites: Option<Arc<dyn Sites>>,
    pub holds: Option<Arc<dyn HoldStore>>,
    pub pools: Option<Arc<dyn Pools>>,
    pub meter: Arc<Meter>,
}

impl Accounts {
    /// With no organizations, sites, holds or pools.
    pub fn alone(ledgers: Arc<dyn LedgerStore>, catalog: Arc<Catalog>) -> Self {
        let timing =
            Timing { interval: Duration::from_hours(1), retention: Duration::from_hours(1) };
        let meter = Arc::new(Meter::new(ledgers, catalog, timing));
        Self {
            organizations: watch::channel(Arc::default()).1,
            sites: None,
            holds: None,
            pools: None,
            meter,
        }
    }
}

/// Creates, rotates and deletes identities.
pub struct Identities {
    store: Arc<dyn Store>,
    catalog: Arc<Catalog>,
    metrics: Arc<Metrics>,
    limits: Limits,
    pub organizations: watch::Receiver<Arc<Directory>>,
    sites: Option<Arc<dyn Sites>>,
    holds: Option<Arc<dyn HoldStore>>,
    pools: Option<Arc<dyn Pools>>,
    pub meter: Arc<Meter>,
    /// By caller, and by the hub that it comes through.
    creations: DefaultKeyedRateLimiter<(String, Option<String>)>,
    turns: Arc<Turns>,
    /// The identities whose forced deletion is running in this process.
    forced: Locks,
    changes: TaskTracker,
    pub admission: Admission,
    /// The last drift check of each region.
    drift_reports: Mutex<BTreeMap<String, Drift>>,
}

impl Identities {
    pub fn new(
        store: Arc<dyn Store>,
        catalog: Arc<Catalog>,
        metrics: Arc<Metrics>,
        limits: Limits,
        Accounts { organizations, sites, holds, pools, meter }: Accounts,
    ) -> Self {
        Self {
            turns: Arc::new(Turns::new(store.clone())),
            store,
            catalog,
            metrics,
            limits,
            organizations,
            sites,
            holds,
            pools,
            meter,
            creations: RateLimiter::keyed(Quota::per_minute(limits.creations_per_minute)),
            forced: Locks::default(),
            changes: TaskTracker::new(),
            admission: Admission::default(),
            drift_reports: Mutex::default(),
        }
    }

    pub fn takes_claims(&self) -> bool {
        self.limits.takes_claims
    }

    /// Waits for the changes under way, those whose caller has gone included.
    pub async fn drain(&self) {
        self.changes.close();
        self.changes.wait().await;
    }

    /// Runs a change in its own task, so that a caller that hangs up cancels nothing half way.
    async fn detach<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        self.changes.spawn(traces::carry(unasked::carry(work))).await.unwrap_or(Err(Error::Crashed))
    }

    /// Carries out what a caller asked for: in a task of its own, and with one line in the audit log.
    async fn audited<T: Send + 'static>(
        self: &Arc<Self>,
        actor: &Actor,
        lane: Lane,
        mut change: Change,
        work: impl for<'a> FnOnce(
            &'a Self,
            &'a Actor,
            &'a mut Change,
        ) -> BoxFuture<'a, Result<T, Error>>
        + Send
        + 'static,
    ) -> Result<T, Error> {
        let ticket = match self.admission.enter(lane, &actor.caller, &change.region) {
            Ok(ticket) => ticket,
            Err(overload) => return self.audit(actor, change, Err(overload.into())),
        };
        let (this, actor) = (self.clone(), actor.clone());
        self.detach(async move {
            let _ticket = ticket;
            let outcome = work(&this, &actor, &mut change).await;
            this.audit(&actor, change, outcome)
        })
        .await
    }

    /// The same, for a change to an identity that exists. `work` gets its record, and runs only if
    /// the caller manages it.
    async fn audited_on<T: Send + 'static>(
        self: &Arc<Self>,
        actor: &Actor,
        lane: Lane,
        change: Change,
        work: impl for<'a> FnOnce(&'a Self, Identity, &'a mut Change) -> BoxFuture<'a, Result<T, Error>>
        + Send
        + 'static,
    ) -> Result<T, Error> {
        self.audited(actor, lane, change, |this, actor, change| {
            Box::pin(async move {
                let id = change.identity.as_deref().unwrap_or_default();
                let record = this.get(&actor.caller, &change.region, id).await?;
                work(this, record, change).await
            })
        })
        .await
    }

    /// Writes the audit line of a change, and passes its outcome on.
    fn audit<T>(
        &self,
        actor: &Actor,
        change: Change,
        outcome: Result<T, Error>,
    ) -> Result<T, Error> {
        let error = outcome.as_ref().err();
        change.record(&self.metrics, actor, Verdict::of(error, Error::is_failure), error);
        outcome
    }
}

#[cfg(test)]
mod tests;
