//! From a region's reading and rules to its snapshot and capacity.

use std::sync::Arc;

use super::link::Reading;
use super::measurement::Measurement;
use super::{Region, Snapshot};
use crate::background::Priority;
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

    pub async fn rebuild(&mut self, region: &mut Region, priority: Priority) {
        let snapshot = match (region.reading.clone(), region.rules.clone()) {
            (Some(Reading::Cloud(inventory)), Some(Rules::OpenStack(settings))) => {
                let verdicts = self.verdicts.fork();
                let build =
                    move || (Snapshot::build(&inventory.unpack(), &settings, &verdicts), verdicts);
                let snapshot;
                (snapshot, self.verdicts) = priority.compute(build).await;
                self.metrics.signatures_checked(self.verdicts.end_pass());
                Some(snapshot)
            }
            (Some(Reading::Cluster(state)), Some(Rules::Kubernetes(settings))) => {
                let build = move || {
                    let (flavors, capacity) = survey(&state, &settings);
                    (Snapshot::of(flavors, Vec::new(), Vec::new(), Vec::new()), capacity)
                };
                let (snapshot, capacity) = priority.compute(build).await;
                let observed_time =
                    region.observed.map(|it| whole_seconds(it.0)).unwrap_or_default();
                region.capacity = Arc::new(Capacity { observed_time, ..capacity });
                Some(snapshot)
            }
            _ => None,
        };
        region.snapshot = snapshot.map(Arc::new);
        self.recount(region, priority).await;
    }

    /// Brings a cloud's capacity up to date.
    pub async fn recount(&self, region: &mut Region, priority: Priority) {
        if let (Some(snapshot), Some(Reading::Cloud(inventory)), Some(Rules::OpenStack(settings))) =
            (region.snapshot.clone(), region.reading.clone(), region.rules.clone())
        {
            let measurement = self.measurement.clone().unwrap_or_else(Measurement::pending);
            let count = move || measurement.capacity(&snapshot, &inventory, &settings);
            region.capacity = Arc::new(priority.compute(count).await);
        }
    }
}
