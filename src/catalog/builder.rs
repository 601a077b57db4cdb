//! From a region's reading and rules to its snapshot and capacity, on the background threads.

use std::sync::Arc;

use super::link::Reading;
use super::measurement::Measurement;
use super::{Region, Snapshot};
use crate::background::compute;
use crate::domain::capacity::Capacity;
use crate::domain::cluster::survey;
use crate::domain::region::Rules;
use crate::domain::signature::Verdicts;
use crate::domain::units::whole_seconds;
use crate::telemetry::metrics::Metrics;

/// What one region's builds carry from each to the next.
pub struct Builder {
    /// `None` until Placement has been asked.
    pub measurement: Option<Measurement>,
    verdicts: Verdicts,
    metrics: Arc<Metrics>,
}

impl Builder {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self { measurement: None, verdicts: Verdicts::default(), metrics }
    }

    pub async fn rebuild(&mut self, region: &mut Region) {
        let before = region.snapshot.take();
        let snapshot = match (region.reading.clone(), region.rules.clone()) {
            (Some(Reading::Cloud(inventory)), Some(Rules::OpenStack(settings))) => {
                let verdicts = std::mem::take(&mut self.verdicts);
                let build =
                    move || (Snapshot::build(&inventory.unpack(), &settings, &verdicts), verdicts);
                let snapshot;
                (snapshot, self.verdicts) = compute(build).await;
                self.metrics.signatures_checked(self.verdicts.end_pass());
                snapshot
            }
            (Some(Reading::Cluster(state)), Some(Rules::Kubernetes(settings))) => {
                let (flavors, capacity) = compute(move || survey(&state, &settings)).await;
                let observed_time =
                    region.observed.map(|it| whole_seconds(it.0)).unwrap_or_default();
                region.capacity = Arc::new(Capacity { observed_time, ..capacity });
                compute(|| Snapshot::of(flavors, Vec::new(), Vec::new(), Vec::new())).await
            }
            _ => return,
        };
        for warning in &snapshot.warnings {
            if before.as_ref().is_none_or(|before| !before.warnings.contains(warning)) {
                tracing::warn!(warning, "flavor has a doubtful GPU count");
            }
        }
        region.snapshot = Some(Arc::new(snapshot));
        self.recount(region).await;
    }

    /// Brings a cloud's capacity up to date.
    pub async fn recount(&self, region: &mut Region) {
        if let (Some(snapshot), Some(Reading::Cloud(inventory)), Some(Rules::OpenStack(settings))) =
            (region.snapshot.clone(), region.reading.clone(), region.rules.clone())
        {
            let measurement = self.measurement.clone().unwrap_or_else(Measurement::pending);
            let count = move || measurement.capacity(&snapshot, &inventory, &settings);
            region.capacity = Arc::new(compute(count).await);
        }
    }
}
