//! The task that keeps one region's snapshot, capacity and health fresh.
//!
//! It keeps the raw inventory, so an edited Region takes effect at once even while the cloud is
//! down, a fetch hangs or a refresh is starved: a withdrawn key cannot outlive an outage.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures::FutureExt;
use futures::future::BoxFuture;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::link::{Address, Link, Reading, Refresh};
use super::{Region, Shared, log_changes};
use crate::domain::health::Monitor;
use crate::domain::network::NONE_SELECTED;
use crate::domain::region::{Credentials, Declaration, Rules};
use crate::ports::{CloudError, Measured};
use crate::provider::openstack::builder::Builder;
use crate::provider::openstack::capacity::measurement::Measurement;
use crate::support::background::{self, Priority};
use crate::support::backoff::Backoff;
use crate::support::supervisor::Published;
use crate::telemetry::traces::TRACE;

/// How long the first listings wait for the first capacity, so that both usually appear at once.
const CAPACITY_GRACE: Duration = Duration::from_secs(1);

type Read = Result<Refresh, CloudError>;
type Pending<T> = BoxFuture<'static, T>;

/// What the provider is being asked, or will be.
struct Calls {
    read: Pending<Read>,
    measure: Pending<Measured>,
}

pub struct Refresher {
    /// The next state to publish.
    region: Region,
    published: Published<Region>,
    /// The trust rules of the settings in force.
    trust_revision: String,
    address: Address,
    builder: Builder,
    monitor: Monitor,
    backoff: Backoff,
    measure_backoff: Backoff,
    shared: Arc<Shared>,
}

impl Refresher {
    pub fn new(declaration: &Declaration, shared: Arc<Shared>) -> Self {
        let region = Region::starting(declaration.meta.clone(), shared.timing.max_stale);
        Self {
            published: Arc::new(ArcSwap::from_pointee(region.clone())),
            region,
            trust_revision: String::new(),
            address: Address::default(),
            builder: Builder::new(shared.metrics.clone()),
            monitor: Monitor::default(),
            backoff: Backoff::default(),
            measure_backoff: Backoff::default(),
            shared,
        }
    }

    /// Where the region is published.
    pub fn published(&self) -> Published<Region> {
        self.published.clone()
    }

    #[tracing::instrument(name = "region", level = "error", skip_all, fields(region = self.region.meta.id))]
    pub async fn run(mut self, mut declarations: watch::Receiver<Declaration>) {
        let mut calls = Calls { read: pending().boxed(), measure: pending().boxed() };
        loop {
            tokio::select! {
                biased;
                changed = declarations.changed() => {
                    let Ok(()) = changed else { return };
                    let declaration = declarations.borrow_and_update().clone();
                    self.edit(declaration).await;
                    calls.read = self.read_after(Duration::ZERO);
                    calls.measure = self.measure_after(Duration::ZERO);
                }
                () = self.absorb_next(&mut calls) => self.publish(),
            }
        }
    }

    /// Puts a declaration in force, whole and as soon as can be.
    async fn edit(&mut self, declaration: Declaration) {
        // A reading that was half taken in is dropped, as it may hold many new signatures.
        self.region = Region::clone(&self.published.load());
        self.apply(declaration);
        self.builder.rebuild(&mut self.region, Priority::Normal).await;
        self.publish();
        log_changes::of_edit(&self.region);
    }

    /// Takes in whichever call ends first, and starts its next. An edit may cut it short.
    async fn absorb_next(&mut self, Calls { read, measure }: &mut Calls) {
        tokio::select! {
            biased;
            reading = &mut *read => {
                let is_first = matches!(reading, Ok(Refresh { reading: Reading::Cloud(_), .. })) && self.builder.measurement.is_none();
                if is_first && let Ok(measured) = timeout(CAPACITY_GRACE, &mut *measure).await {
                    *measure = self.absorb_measured(measured).await;
                }
                *read = self.absorb(reading).await;
            }
            measured = &mut *measure => *measure = self.absorb_measured(measured).await,
        }
    }

    fn publish(&mut self) {
        self.region.health = self.monitor.health.clone();
        let before = self.published.swap(Arc::new(self.region.clone()));
        log_changes::of_change(&before, &self.region);
    }

    fn read_after(&self, delay: Duration) -> Pending<Read> {
        let Some(link) = self.region.link.clone() else { return pending().boxed() };
        let (id, shared) = (self.region.meta.id.clone(), self.shared.clone());
        let rules = self.region.rules.clone();
        spawn(async move { link.read(rules.as_ref(), delay, &shared.pacer, &id).await })
    }

    fn measure_after(&self, delay: Duration) -> Pending<Measured> {
        let Some(Link::Cloud(cloud)) = self.region.link.clone() else { return pending().boxed() };
        let region = self.region.meta.id.clone();
        spawn(async move {
            sleep(delay).await;
            let trace = tracing::info_span!(target: TRACE, parent: None, "measure", region);
            cloud.inventory.measure().instrument(trace).await
        })
    }

    fn apply(&mut self, declaration: Declaration) {
        let Declaration { meta, rules, credentials, warnings, trust_revision, generation, .. } =
            declaration;
        self.region.generation = generation;
        self.region.meta.deleting = meta.deleting;
        self.region.declaration_warnings = warnings;

        let kept = self.region.rules.clone().filter(|_| trust_revision == self.trust_revision);
        self.region.declaration_error = match (rules, kept) {
            (Ok(rules), _) => {
                let fault = rules.openstack().and_then(|settings| settings.fault.clone());
                let error = self.open(&rules, credentials).err().or(fault);
                (self.region.meta, self.region.rules) = (meta, Some(rules));
                self.trust_revision = trust_revision;
                error
            }
            // A slip need not take a region down, unless the edit may have withdrawn some trust.
            (Err(error), Some(kept)) => {
                let also = self.open(&kept, credentials).err().map(|it| format!("; {it}"));
                Some(format!(
                    "{error}; the last valid settings stay in force{}",
                    also.unwrap_or_default()
                ))
            }
            (Err(error), None) => {
                (self.region.meta, self.region.rules, self.region.link) = (meta, None, None);
                Some(error)
            }
        };
        if self.region.link.is_none() {
            self.monitor = Monitor::default();
            self.monitor.health.message.clone_from(&self.region.declaration_error);
        }
    }

    /// Connects anew if the address changed.
    fn open(
        &mut self,
        rules: &Rules,
        credentials: Result<Credentials, String>,
    ) -> Result<(), String> {
        let address = Address::of(rules, credentials.as_ref().ok(), &self.address);
        if self.region.link.is_some() && address == self.address {
            return Ok(());
        }
        if address.place != self.address.place {
            (self.region.reading, self.region.observed, self.region.refresh_error) =
                (None, None, None);
            (self.builder.measurement, self.monitor) = (None, Monitor::default());
        }
        (self.address, self.backoff, self.region.link) = (address, Backoff::default(), None);
        self.region.link = Some(self.shared.connectors.open(rules, &credentials?)?);
        Ok(())
    }

    /// Takes in a reading, and returns the next.
    async fn absorb(&mut self, read: Read) -> Pending<Read> {
        let fault = match read {
            Ok(Refresh { reading, obstacle }) => {
                self.take_in(reading).await;
                obstacle.or_else(|| self.lack_of_network())
            }
            Err(error) => Some(error),
        };
        let fault = fault.map(|error| (error.health(), error.to_string()));
        let error = fault.clone().map(|(_, message)| message);
        let (timing, now) = (self.shared.timing, Timestamp::now());
        let delay = self.backoff.next(error.is_none(), timing.refresh_interval);
        self.monitor.note(fault, now, timing.health_threshold);
        self.region.refresh_error = error;
        self.read_after(self.monitor.due_in(now).map_or(delay, |due| due.min(delay)))
    }

    async fn take_in(&mut self, reading: Reading) {
        self.region.observed = Some((Timestamp::now(), Instant::now()));
        let before = self.region.reading.replace(reading.clone());
        if !matches!((before, reading), (Some(Reading::Cloud(a)), Reading::Cloud(b)) if a == b) {
            self.builder.rebuild(&mut self.region, Priority::Low).await;
        }
    }

    fn lack_of_network(&self) -> Option<CloudError> {
        let settings = self.region.rules.as_ref()?.openstack()?;
        let has_none = self.region.snapshot.as_ref()?.networks.items().is_empty();
        (has_none && settings.networks.is_selective())
            .then(|| CloudError::Refused(NONE_SELECTED.to_owned()))
    }

    /// Takes in a measurement, and returns the next.
    async fn absorb_measured(&mut self, measured: Measured) -> Pending<Measured> {
        let timing = self.shared.timing;
        let is_settled = measured.hosts.as_ref().err().is_none_or(CloudError::is_refusal);
        let measurement = self.builder.measurement.get_or_insert_with(Measurement::pending);
        measurement.update(measured, timing.max_stale);
        self.builder.recount(&mut self.region, Priority::Low).await;
        let delay = self.measure_backoff.next(is_settled, timing.refresh_interval);
        self.measure_after(delay)
    }
}

/// Lets calls go on while the refresher computes, so that they hold no turn for longer than they need.
fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Pending<T> {
    background::join(AbortOnDropHandle::new(tokio::spawn(work.in_current_span()))).boxed()
}

#[cfg(test)]
mod tests;
