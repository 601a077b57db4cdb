//! The task that keeps one region's snapshot, capacity and health fresh.
//!
//! It keeps the raw inventory, so an edited Region takes effect at once, even while the cloud is
//! down or a read hangs. A key that is withdrawn during an outage stops counting right away.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{
    ApiServer, Build, Declaration, Listings, Observed, Origin, Provider, Refresh, Region, Shared,
    Snapshot, kept, log_changes,
};
use crate::domain::health::Monitor;
use crate::ports::CloudError;
use crate::support::background::{self, Priority};
use crate::support::backoff::Backoff;
use crate::support::supervisor::Published;
use crate::telemetry::traces::TRACE;

/// How long the first listings wait for the first capacity, so that both usually appear at once.
const CAPACITY_GRACE: Duration = Duration::from_secs(1);
/// A busy cluster is read every second, which is too often to write it to disk.
const SAVE_SPACING: Duration = Duration::from_secs(10);

type Pending<T> = BoxFuture<'static, T>;
type Connected<P> = (Arc<<P as Provider>::Connection>, Arc<<P as Provider>::Settings>);
type Read<P> = Result<Refresh<<P as Provider>::Inventory>, CloudError>;

/// What a region's task has, whichever provider the Region names.
pub struct Task {
    pub(super) declarations: watch::Receiver<Declaration>,
    pub(super) published: Arc<Published<Region>>,
    pub(super) shared: Arc<Shared>,
}

impl Task {
    #[tracing::instrument(name = "region", level = "error", skip_all, fields(region = self.published.get().meta.id))]
    pub async fn run(mut self) {
        while self.declarations.has_changed().is_ok() {
            let driver = self.declarations.borrow().driver;
            driver.refresh(&mut self).await;
        }
    }
}

/// What the provider is being asked, or will be.
struct Calls<P: Provider> {
    read: Pending<Read<P>>,
    measure: Pending<Option<P::Usage>>,
}

pub struct Refresher<P: Provider> {
    /// The next state to publish.
    region: Region,
    /// The settings in force, and the trust rules that they came with.
    settings: Option<(Arc<P::Settings>, Vec<Value>)>,
    connection: Option<Arc<P::Connection>>,
    place: Place<P>,
    backoff: Backoff,
    measure_backoff: Backoff,
    shared: Arc<Shared>,
}

/// All that was learned from one cloud or cluster. It would be wrong for any other.
struct Place<P: Provider> {
    name: Option<String>,
    provider: P,
    inventory: Option<(Arc<P::Inventory>, Observed)>,
    is_measured: bool,
    saved_at: Option<Instant>,
    monitor: Monitor,
}

impl<P: Provider> Place<P> {
    fn new(name: Option<String>, shared: &Shared) -> Self {
        let provider = P::new(shared.metrics.clone());
        Self {
            name,
            provider,
            inventory: None,
            is_measured: false,
            saved_at: None,
            monitor: Monitor::default(),
        }
    }
}

impl<P: Provider> Refresher<P> {
    pub async fn run(Task { declarations, published, shared }: &mut Task) {
        let meta = declarations.borrow().meta.clone();
        let kind = meta.provider;
        let mut this = Self {
            region: Region::starting(meta),
            settings: None,
            connection: None,
            place: Place::new(None, shared),
            backoff: Backoff::default(),
            measure_backoff: Backoff::default(),
            shared: shared.clone(),
        };
        let mut calls = Calls { read: pending().boxed(), measure: pending().boxed() };
        declarations.mark_changed();
        loop {
            tokio::select! {
                biased;
                changed = declarations.changed() => {
                    let declaration = declarations.borrow_and_update().clone();
                    if changed.is_err() || declaration.meta.provider != kind {
                        return;
                    }
                    this.apply(declaration);
                    this.restore().await;
                    this.rebuild(None, Priority::High).await;
                    this.publish(published);
                    log_changes::of_edit(&this.region);
                    calls.read = this.read_after(Duration::ZERO);
                    calls.measure = this.measure_after(Duration::ZERO);
                }
                () = this.absorb_next(&mut calls) => this.publish(published),
            }
        }
    }

    fn publish(&mut self, published: &Published<Region>) {
        self.region.health = self.place.monitor.health.clone();
        log_changes::of_change(&published.replace(self.region.clone()), &self.region);
    }

    fn apply(&mut self, declaration: Declaration) {
        let (settings, credentials) = (declaration.settings::<P>(), declaration.credentials::<P>());
        let Declaration { meta, warnings, trust, generation, .. } = declaration;
        self.region.meta.deleting = meta.deleting;
        self.region.problems.warnings = warnings;

        let kept = self.settings.clone().filter(|(_, kept_trust)| *kept_trust == trust);
        self.region.problems.declaration = match (settings, kept) {
            (Ok(settings), _) => {
                let error = self.connect(&settings, credentials).err().or(P::fault(&settings));
                self.region.meta = meta;
                self.settings = Some((settings, trust));
                error
            }
            // A mistake need not take a region down, unless the edit may have withdrawn some trust.
            (Err(error), Some((kept, _))) => {
                let also = self.connect(&kept, credentials).err().map(|also| format!("; {also}"));
                let also = also.unwrap_or_default();
                Some(format!("{error}; the last valid settings stay in force{also}"))
            }
            (Err(error), None) => {
                self.region.meta = meta;
                self.settings = None;
                self.connection = None;
                self.region.api_server = ApiServer::default();
                Some(error)
            }
        };
        let cloud =
            self.connected().and_then(|(connection, settings)| P::cloud(&connection, &settings));
        self.region.origin = Origin::Local { generation, cloud };
        if self.connection.is_none() {
            self.place.monitor = Monitor::default();
            self.place.monitor.health.message.clone_from(&self.region.problems.declaration);
        }
    }

    /// Replaces the connection, unless it is still right.
    fn connect(
        &mut self,
        settings: &P::Settings,
        credentials: Result<Arc<P::Credentials>, String>,
    ) -> Result<(), String> {
        self.region.api_server = P::api_server(settings, credentials.as_deref().ok());
        let place = P::place(settings, credentials.as_deref().ok());
        if place.is_some() && place != self.place.name {
            self.place = Place::new(place, &self.shared);
            self.region.problems.refresh = None;
        }
        let earlier = self.connection.take();
        let credentials = credentials?;
        self.connection = earlier.filter(|earlier| P::can_reuse(earlier, settings, &credentials));
        if self.connection.is_none() {
            self.backoff = Backoff::default();
            let connection = P::connect(settings, &credentials, &self.shared.metrics);
            self.connection = Some(Arc::new(connection.map_err(|error| error.to_string())?));
        }
        Ok(())
    }

    fn connected(&self) -> Option<Connected<P>> {
        Some((self.connection.clone()?, self.settings.as_ref()?.0.clone()))
    }

    fn read_after(&self, delay: Duration) -> Pending<Read<P>> {
        let Some((connection, settings)) = self.connected() else { return pending().boxed() };
        let region = self.region.meta.id.clone();
        let read =
            self.place.provider.read(connection.clone(), settings, self.shared.pacer.clone());
        spawn(async move {
            P::wait(&connection, delay).await;
            let trace = tracing::info_span!(target: TRACE, parent: None, "refresh", region);
            read.instrument(trace).await
        })
    }

    fn measure_after(&self, delay: Duration) -> Pending<Option<P::Usage>> {
        let Some(connection) = self.connection.clone() else { return pending().boxed() };
        let region = self.region.meta.id.clone();
        spawn(async move {
            sleep(delay).await;
            let trace = tracing::info_span!(target: TRACE, parent: None, "measure", region);
            P::measure(&connection).instrument(trace).await
        })
    }

    /// Takes in whichever call ends first, and starts its next. An edit may cut this short.
    async fn absorb_next(&mut self, Calls { read, measure }: &mut Calls<P>) {
        tokio::select! {
            biased;
            outcome = &mut *read => {
                let is_first = outcome.is_ok() && !self.place.is_measured;
                if is_first && let Ok(usage) = timeout(CAPACITY_GRACE, &mut *measure).await {
                    *measure = self.absorb_usage(usage).await;
                }
                *read = self.absorb_read(outcome).await;
            }
            usage = &mut *measure => *measure = self.absorb_usage(usage).await,
        }
    }

    async fn absorb_read(&mut self, read: Read<P>) -> Pending<Read<P>> {
        let fault = match read {
            Ok(Refresh { inventory, obstacle }) => {
                self.absorb_inventory(Arc::new(inventory)).await;
                obstacle
            }
            Err(error) => Some(error),
        };
        let (timing, now) = (self.shared.timing, Timestamp::now());
        let delay = self.backoff.next(fault.is_none(), timing.refresh_interval);
        self.region.problems.refresh = fault.as_ref().map(CloudError::to_string);
        let fault = fault.map(|error| (error.health(), error.to_string()));
        self.place.monitor.note(fault, now, timing.health_threshold);
        self.read_after(self.place.monitor.due_in(now).map_or(delay, |due| due.min(delay)))
    }

    async fn absorb_inventory(&mut self, inventory: Arc<P::Inventory>) {
        let observed = Observed::now();
        match (&self.place.inventory, &mut self.region.listings) {
            (Some((before, _)), Some(listings)) if !P::has_changed(before, &inventory) => {
                listings.observed = observed;
            }
            _ => self.region.listings = self.build(&inventory, observed, None, Priority::Low).await,
        }
        // Only now, so that an edit does not have to check a new inventory's many new signatures.
        self.place.inventory = Some((inventory.clone(), observed));
        self.save(&inventory, observed);
    }

    fn save(&mut self, inventory: &Arc<P::Inventory>, observed: Observed) {
        let spacing = SAVE_SPACING.min(self.shared.timing.refresh_interval / 2);
        if let Some((store, place)) = self.shared.inventories.clone().zip(self.place.name.clone())
            && self.place.saved_at.is_none_or(|time| time.elapsed() >= spacing)
        {
            self.place.saved_at = Some(Instant::now());
            kept::save::<P>(
                store,
                self.region.meta.id.clone(),
                place,
                observed,
                self.place.provider.save(inventory),
            );
        }
    }

    /// Takes up the inventory that an earlier process kept, if there is none yet.
    async fn restore(&mut self) {
        let (id, max_stale) = (self.region.meta.id.clone(), self.shared.timing.max_stale);
        if let Some((store, place)) = self.shared.inventories.clone().zip(self.place.name.clone())
            && self.place.inventory.is_none()
            && let Some((saved, observed)) = kept::load::<P>(store, id, place, max_stale).await
        {
            self.place.inventory = Some((self.place.provider.restore(saved), observed));
        }
    }

    async fn absorb_usage(&mut self, usage: Option<P::Usage>) -> Pending<Option<P::Usage>> {
        self.place.is_measured = true;
        let Some(usage) = usage else { return pending().boxed() };
        let timing = self.shared.timing;
        let is_settled = self.place.provider.note_usage(usage, timing.max_stale);
        let snapshot = self.region.listings.as_ref().map(|listings| listings.snapshot.clone());
        self.rebuild(snapshot, Priority::Low).await;
        let delay = self.measure_backoff.next(is_settled, timing.refresh_interval);
        self.measure_after(delay)
    }

    /// Builds the listings again from the inventory that is kept.
    async fn rebuild(&mut self, unchanged: Option<Arc<Snapshot>>, priority: Priority) {
        self.region.listings = match self.place.inventory.clone() {
            Some((inventory, observed)) => {
                self.build(&inventory, observed, unchanged, priority).await
            }
            None => None,
        };
    }

    async fn build(
        &mut self,
        inventory: &Arc<P::Inventory>,
        observed: Observed,
        unchanged: Option<Arc<Snapshot>>,
        priority: Priority,
    ) -> Option<Listings> {
        let (settings, _) = self.settings.as_ref()?;
        let build = Build { settings, inventory, observed: observed.time, unchanged, priority };
        let (snapshot, capacity) = self.place.provider.build(build).await;
        let max_stale = self.shared.timing.max_stale;
        Some(Listings { snapshot, capacity: Arc::new(capacity), observed, max_stale })
    }
}

/// Runs a call as a task of its own, so that it goes on while the refresher computes.
fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Pending<T> {
    background::join(AbortOnDropHandle::new(tokio::spawn(work.in_current_span()))).boxed()
}

#[cfg(test)]
mod tests;
