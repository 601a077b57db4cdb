//! Builds a cloud's snapshot and capacity, and keeps what each build passes on to the next.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::capacity::measurement::Measurement;
use super::inventory::RawInventory;
use super::settings::Settings;
use super::{OpenStack, explain, snapshot};
use crate::catalog::{Build, Snapshot};
use crate::domain::capacity::Capacity;
use crate::domain::image::SignatureHistory;
use crate::domain::signature::Verdicts;
use crate::support::background::Priority;
use crate::support::packed::Packed;
use crate::telemetry::metrics::Metrics;

type Judged = (Arc<Snapshot>, Arc<SignatureHistory>);

/// What a restart takes up again. With the verdicts, it need not check every signature first.
#[derive(Serialize, Deserialize)]
pub struct Saved {
    inventory: Arc<Packed<RawInventory>>,
    verdicts: Vec<([u8; 16], bool)>,
    history: Arc<SignatureHistory>,
}

pub struct Builder {
    pub measurement: Measurement,
    verdicts: Verdicts,
    history: Arc<SignatureHistory>,
    /// The pass at low priority. It runs on if an edit cancels the build that started it.
    slow_pass: Option<BoxFuture<'static, (Judged, Verdicts)>>,
    metrics: Arc<Metrics>,
}

impl Builder {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self {
            measurement: Measurement::pending(),
            verdicts: Verdicts::default(),
            history: Arc::default(),
            slow_pass: None,
            metrics,
        }
    }

    pub fn save(&self, inventory: Arc<Packed<RawInventory>>) -> Saved {
        Saved { inventory, verdicts: self.verdicts.to_vec(), history: self.history.clone() }
    }

    pub fn restore(
        &mut self,
        Saved { inventory, verdicts, history }: Saved,
    ) -> Arc<Packed<RawInventory>> {
        self.verdicts = verdicts.into_iter().collect();
        self.history = history;
        inventory
    }

    pub async fn build(&mut self, build: Build<'_, OpenStack>) -> (Arc<Snapshot>, Capacity) {
        let (inventory, settings) = (Packed::clone(build.inventory), build.settings.clone());
        let (snapshot, history) = match build.unchanged {
            Some(snapshot) => (snapshot, self.history.clone()),
            None => self.judge(inventory.clone(), settings.clone(), build.priority).await,
        };
        let (measurement, listed) = (self.measurement.clone(), snapshot.clone());
        let count = move || measurement.capacity(&listed, &inventory, &settings);
        let capacity = build.priority.compute(count).await;
        // Last, because a build that is cancelled advertises nothing.
        self.history = history;
        (snapshot, capacity)
    }

    /// Applies the Region's rules to the inventory.
    async fn judge(
        &mut self,
        packed: Packed<RawInventory>,
        settings: Arc<Settings>,
        priority: Priority,
    ) -> Judged {
        // Waiting means that no signature is checked twice, and that old passes cannot fill the threads.
        if let (Priority::Low, Some(overtaken)) = (priority, &mut self.slow_pass) {
            let (_outdated, verdicts) = overtaken.await;
            self.keep(verdicts);
        }
        let (verdicts, history) = (self.verdicts.fork(), self.history.clone());
        let pass = priority.compute(move || {
            let inventory = packed.unpack();
            let draft = snapshot::Draft::new(&inventory, &settings, &verdicts);
            let history = history.after(&settings.images, &inventory.images, &draft.exclusions);
            // The listings can then use its memory.
            drop(inventory);
            let mut snapshot = draft.finish();
            snapshot.lost_signatures.clone_from(&history.lost);
            snapshot.explainer = Some(explain::explainer(packed, settings));
            ((Arc::new(snapshot), Arc::new(history)), verdicts)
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
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::image::RawImage;
    use crate::domain::signature::tests::signed;
    use crate::provider::declare;
    use crate::support::background;
    use crate::telemetry::metrics::Gauges;

    #[tokio::test]
    async fn the_verdicts_of_an_overtaken_pass_are_kept() {
        let (key, id, signature) = signed("P-256");
        let openstack = json!({"endpoint": "https://keystone.example", "serviceAccountSecret": {"name": "s"}, "image": {"signingKey": key}});
        let manifest = json!({"metadata": {"name": "r"}, "spec": {"provider": "openstack", "openstack": openstack}});
        let declaration = declare(&manifest, jiff::Timestamp::now(), |_| Err(String::new()));
        let settings = declaration.settings::<OpenStack>().unwrap();
        let image = RawImage {
            id,
            status: "active".into(),
            visibility: "public".into(),
            properties: [("digest", signature.as_str())].into_iter().collect(),
            ..RawImage::default()
        };
        let [old, new] = [vec![], vec![image]]
            .map(|images| Packed::new(&RawInventory { images, ..RawInventory::default() }));
        let mut builder = Builder::new(Arc::default());

        let stalled = background::stall();
        assert!(builder.judge(new, settings.clone(), Priority::Low).now_or_never().is_none());
        builder.judge(old.clone(), settings.clone(), Priority::Normal).await;
        drop(stalled);
        builder.judge(old, settings, Priority::Low).await;
        let metrics = builder.metrics.encode(&Gauges::default()).unwrap();
        assert!(metrics.contains("regiond_signature_checks_total 1\n"), "{metrics}");
    }
}
