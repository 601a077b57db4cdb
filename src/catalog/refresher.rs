//! The task that keeps one region's snapshot fresh.
//!
//! It keeps the raw inventory, so an edited Region takes effect at once even while the cloud is
//! down or a fetch hangs: a withdrawn key cannot outlive an outage.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures::FutureExt;
use futures::future::BoxFuture;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::{Instrument, info, warn};

use super::packed::Packed;
use super::{Region, Shared, Snapshot};
use crate::background;
use crate::domain::region::{Account, Declaration, RawInventory, Settings, Site};
use crate::domain::signature::Verdicts;
use crate::ports::CloudError;
use crate::telemetry::traces::TRACE;

const FIRST_RETRY: Duration = Duration::from_secs(1);

type Fetched = Result<Packed<RawInventory>, CloudError>;

pub struct Refresher {
    /// The next state to publish.
    region: Region,
    slot: Arc<ArcSwap<Region>>,
    /// The trust rules of the settings in force.
    trust_revision: String,
    /// What `region.cloud` was opened with, and so what its inventory was read from.
    opened: Option<(Site, Account)>,
    verdicts: Verdicts,
    retry_delay: Duration,
    shared: Arc<Shared>,
}

impl Refresher {
    pub fn new(declaration: &Declaration, shared: Arc<Shared>) -> Self {
        let region = Region::starting(declaration.meta.clone(), shared.timing.max_stale);
        Self {
            slot: Arc::new(ArcSwap::from_pointee(region.clone())),
            region,
            trust_revision: String::new(),
            opened: None,
            verdicts: Verdicts::default(),
            retry_delay: FIRST_RETRY,
            shared,
        }
    }

    /// Where the region is published.
    pub fn slot(&self) -> Arc<ArcSwap<Region>> {
        self.slot.clone()
    }

    #[tracing::instrument(name = "region", level = "error", skip_all, fields(region = self.region.meta.id))]
    pub async fn run(mut self, mut declarations: watch::Receiver<Declaration>) {
        declarations.mark_changed();
        let mut fetch = self.fetch_after(Duration::ZERO);
        loop {
            let delay = tokio::select! {
                biased;
                changed = declarations.changed() => {
                    let Ok(()) = changed else { return };
                    let declaration = declarations.borrow_and_update().clone();
                    self.apply(declaration).await;
                    Duration::ZERO
                }
                fetched = &mut fetch => self.absorb(fetched).await,
            };
            self.slot.store(Arc::new(self.region.clone()));
            fetch = self.fetch_after(delay);
        }
    }

    fn fetch_after(&self, delay: Duration) -> BoxFuture<'static, Fetched> {
        let Some(cloud) = self.region.cloud.clone() else { return std::future::pending().boxed() };
        let (region, shared) = (self.region.meta.id.clone(), self.shared.clone());
        Box::pin(async move {
            tokio::time::sleep(delay).await;
            let trace = tracing::info_span!(target: TRACE, parent: None, "refresh", region);
            let inventory = shared.pacer.pace(cloud.inventory.fetch().instrument(trace)).await?;
            Ok(background::compute(move || Packed::new(&inventory)).await)
        })
    }

    async fn apply(&mut self, declaration: Declaration) {
        let Declaration { meta, settings, account, warnings, trust_revision, generation, .. } =
            declaration;
        self.region.generation = generation;
        self.region.meta.deleting = meta.deleting;
        for warning in &warnings {
            warn!(warning, "region has a doubtful setting");
        }
        self.region.declaration_warnings = warnings;
        let kept = self.region.settings.clone().filter(|_| trust_revision == self.trust_revision);
        self.region.declaration_error = match (settings, kept) {
            (Ok(settings), _) => {
                let error = self.open(&settings, account).err();
                self.region.meta = meta;
                self.region.settings = Some(settings);
                self.trust_revision = trust_revision;
                error
            }
            // A slip need not take a region down, unless the edit may have withdrawn some trust.
            (Err(error), Some(kept)) => {
                let slip = format!("{error}; the last valid settings stay in force");
                Some(
                    self.open(&kept, account)
                        .err()
                        .into_iter()
                        .fold(slip, |all, it| all + "; " + &it),
                )
            }
            (Err(error), None) => {
                self.region.meta = meta;
                self.region.settings = None;
                self.region.cloud = None;
                Some(error)
            }
        };
        match &self.region.declaration_error {
            Some(error) => warn!(error, "region is misconfigured"),
            None => info!("region configured"),
        }
        self.rebuild().await;
    }

    /// Connects anew if the site or the account changed.
    fn open(
        &mut self,
        settings: &Settings,
        account: Result<Account, String>,
    ) -> Result<(), String> {
        let (site, current) = (&settings.site, self.region.cloud.take());
        if let Some((old_site, old_account)) = &self.opened {
            let new_account = account.as_ref().ok();
            let same_login =
                new_account.map(Account::fingerprint) == Some(old_account.fingerprint());
            if current.is_some() && same_login && old_site == site {
                self.region.cloud = current;
                return Ok(());
            }
            // Another cloud's flavors and images would be wrong, not merely old.
            if (&old_site.endpoint, &old_site.region_name) != (&site.endpoint, &site.region_name) {
                self.region.inventory = None;
                self.region.observed = None;
                self.region.refresh_error = None;
            }
        }
        let account = account?;
        let cloud =
            self.shared.connector.connect(site, &account).map_err(|error| error.to_string())?;
        self.region.cloud = Some(cloud);
        self.opened = Some((site.clone(), account));
        self.retry_delay = FIRST_RETRY;
        Ok(())
    }

    /// Takes in the result of a fetch, and returns how long to wait before the next.
    async fn absorb(&mut self, fetched: Fetched) -> Duration {
        let delay = match fetched {
            Ok(inventory) => {
                if self.region.refresh_error.take().is_some() || self.region.inventory.is_none() {
                    info!("region is available");
                }
                self.region.observed = Some((Timestamp::now(), Instant::now()));
                if self.region.inventory.as_ref() != Some(&inventory) {
                    self.region.inventory = Some(inventory);
                    self.rebuild().await;
                }
                self.retry_delay = FIRST_RETRY;
                self.shared.timing.refresh_interval
            }
            Err(error) => {
                let error = error.to_string();
                if self.region.refresh_error.as_ref() != Some(&error) {
                    warn!(error, "refresh failed");
                }
                self.region.refresh_error = Some(error);
                let delay = self.retry_delay.min(self.shared.timing.refresh_interval);
                self.retry_delay = delay * 2;
                delay
            }
        };
        delay.mul_f64(0.9 + 0.2 * fastrand::f64())
    }

    async fn rebuild(&mut self) {
        let before = self.region.snapshot.take();
        let Some((inventory, settings)) =
            self.region.inventory.clone().zip(self.region.settings.clone())
        else {
            return;
        };
        let verdicts = std::mem::take(&mut self.verdicts);
        let build = move || (Snapshot::build(&inventory.unpack(), &settings, &verdicts), verdicts);
        let (snapshot, verdicts) = background::compute(build).await;
        self.verdicts = verdicts;
        self.shared.metrics.signatures_checked(self.verdicts.end_pass());
        for warning in &snapshot.warnings {
            if before.as_ref().is_none_or(|before| !before.warnings.contains(warning)) {
                warn!(warning, "flavor has a doubtful GPU count");
            }
        }
        self.region.snapshot = Some(Arc::new(snapshot));
    }
}
