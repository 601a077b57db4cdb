//! From a region's reading and rules to its snapshot and capacity.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::capacity::measurement::Measurement;
use crate::catalog::link::Reading;
use crate::catalog::{Region, Snapshot};
use crate::domain::capacity::Capacity;
use crate::domain::image::SignatureHistory;
use crate::domain::region::{RawInventory, Rules, Settings};
use crate::domain::signature::Verdicts;
use crate::domain::units::whole_seconds;
use crate::provider::kubernetes::capacity::survey;
use crate::support::background::Priority;
use crate::support::packed::Packed;
use crate::telemetry::metrics::Metrics;

type Judged = (Snapshot, SignatureHistory);
type Pass = (Judged, Verdicts);

/// What one region's builds carry from each to the next.
pub struct Builder {
    /// `None` until Placement has been asked.
    pub measurement: Option<Measurement>,
    verdicts: Verdicts,
    /// The pass at low priority, which runs on if an edit overtakes it.
    slow_pass: Option<BoxFuture<'static, Pass>>,
    metrics: Arc<Metrics>,
}

impl Builder {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self { measurement: None, verdicts: Verdicts::default(), slow_pass: None, metrics }
    }

    pub async fn rebuild(&mut self, region: &mut Region, priority: Priority) {
        let snapshot = match (region.reading.clone(), region.rules.clone()) {
            (Some(Reading::Cloud(inventory)), Some(Rules::OpenStack(settings))) => {
                let history = region.signatures.clone();
                let (snapshot, history) = self.judge(inventory, settings, history, priority).await;
                region.signatures = Arc::new(history);
                Some(snapshot)
            }
            (Some(Reading::Cluster(state)), Some(Rules::Kubernetes(settings))) => {
                let build = move || {
                    let (flavors, capacity) = survey(&state, &settings);
                    let snapshot = Snapshot::of(flavors, Vec::new(), Vec::new(), Vec::new());
                    let warnings = Vec::from_iter(capacity.message.clone());
                    (Snapshot { warnings, ..snapshot }, capacity)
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

    /// Applies a cloud's rules to its inventory.
    async fn judge(
        &mut self,
        inventory: Packed<RawInventory>,
        settings: Arc<Settings>,
        history: Arc<SignatureHistory>,
        priority: Priority,
    ) -> Judged {
        // So no signature is checked twice, and overtaken passes cannot fill the threads.
        if let (Priority::Low, Some(overtaken)) = (priority, &mut self.slow_pass) {
            let (_outdated, verdicts) = overtaken.await;
            self.keep(verdicts);
        }
        let verdicts = self.verdicts.fork();
        let pass = priority.compute(move || {
            let inventory = inventory.unpack();
            let snapshot = Snapshot::build(&inventory, &settings, &verdicts);
            let history =
                history.after(&settings.images, &inventory.images, snapshot.exclusions.items());
            ((snapshot, history), verdicts)
        });
        let (judged, verdicts) = match priority {
            Priority::Normal => pass.await,
            Priority::Low => {
                let pass = self.slow_pass.insert(pass.boxed()).await;
                self.slow_pass = None;
                pass
            }
        };
        self.keep(verdicts);
        judged
    }

    fn keep(&mut self, verdicts: Verdicts) {
        self.verdicts = verdicts;
        self.metrics.signatures_checked(self.verdicts.end_pass());
    }

    /// Brings a cloud's capacity up to date.
    pub async fn recount(&mut self, region: &mut Region, priority: Priority) {
        if let (Some(snapshot), Some(Reading::Cloud(inventory)), Some(Rules::OpenStack(settings))) =
            (region.snapshot.clone(), region.reading.clone(), region.rules.clone())
        {
            let measurement = self.measurement.clone().unwrap_or_else(Measurement::pending);
            let count = move || measurement.capacity(&snapshot, &inventory, &settings);
            region.capacity = Arc::new(priority.compute(count).await);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::image::RawImage;
    use crate::domain::signature::tests::signed;
    use crate::manifest::declare;
    use crate::support::background;
    use crate::telemetry::metrics::Gauges;

    #[tokio::test]
    async fn the_verdicts_of_an_overtaken_pass_are_kept() {
        let (key, id, signature) = signed("P-256");
        let openstack = json!({"endpoint": "https://keystone.example", "serviceAccountSecret": {"name": "s"}, "image": {"signingKey": key}});
        let manifest = json!({"metadata": {"name": "r"}, "spec": {"provider": "openstack", "openstack": openstack}});
        let rules = declare(&manifest, jiff::Timestamp::now(), |_| Err(String::new())).rules;
        let Ok(Rules::OpenStack(settings)) = rules else { panic!("{rules:?}") };
        let image = RawImage {
            id,
            status: "active".into(),
            visibility: "public".into(),
            properties: [("digest".to_owned(), signature)].into(),
            ..RawImage::default()
        };
        let [old, new] = [vec![], vec![image]]
            .map(|images| Packed::new(&RawInventory { images, ..RawInventory::default() }));
        let mut builder = Builder::new(Arc::default());

        let stalled = background::stall();
        assert!(
            builder
                .judge(new, settings.clone(), Arc::default(), Priority::Low)
                .now_or_never()
                .is_none()
        );
        builder.judge(old.clone(), settings.clone(), Arc::default(), Priority::Normal).await;
        drop(stalled);
        builder.judge(old, settings, Arc::default(), Priority::Low).await;
        let metrics = builder.metrics.encode(&Gauges::default()).unwrap();
        assert!(metrics.contains("regiond_signature_checks_total 1\n"), "{metrics}");
    }
}
