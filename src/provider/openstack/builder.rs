//! Builds a cloud's snapshot and capacity, and keeps what each build passes on to the next.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::capacity::measurement::Measurement;
use super::inventory::{ImagePreview, RawInventory};
use super::settings::Settings;
use super::{OpenStack, explain, snapshot};
use crate::catalog::{Build, Snapshot};
use crate::domain::capacity::Capacity;
use crate::domain::image::SignatureHistory;
use crate::domain::signature::Verdicts;
use crate::support::background::{self, Priority};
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
    /// Those that reads have reached before the first pass, which takes them over.
    previewed: Option<Arc<Verdicts>>,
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
            previewed: Some(Arc::default()),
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

    /// Checks signatures while Glance is still listing, if the first listings wait for them all.
    pub fn preview(&self, settings: &Arc<Settings>) -> Option<ImagePreview> {
        let verdicts = self.previewed.clone().filter(|_| !settings.images.keys.is_empty())?;
        let settings = settings.clone();
        Some(Arc::new(move |page| {
            let images = Vec::from_iter(page.iter().flatten());
            background::map(&images, |image| drop(settings.images.judge(image, &verdicts)));
        }))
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
        if let Some(previewed) = self.previewed.take() {
            verdicts.take_over(&previewed);
        }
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
            Priority::Normal | Priority::High => pass.await,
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
    use crate::telemetry::metrics::Gauges;

    /// Settings with a key, and an image that it has signed.
    fn signed_image() -> (Arc<Settings>, RawImage) {
        let (key, id, signature) = signed("P-256");
        let openstack = json!({"endpoint": "https://keystone.example", "serviceAccountSecret": {"name": "s"}, "image": {"signingKey": key}});
        let manifest = json!({"metadata": {"name": "r"}, "spec": {"provider": "openstack", "openstack": openstack}});
        let declaration = declare(&manifest, jiff::Timestamp::now(), |_| Err(String::new()));
        let image = RawImage {
            id,
            status: "active".into(),
            visibility: "public".into(),
            properties: [("digest", signature.as_str())].into_iter().collect(),
            ..RawImage::default()
        };
        (declaration.settings::<OpenStack>().unwrap(), image)
    }

    fn inventory(images: Vec<RawImage>) -> Packed<RawInventory> {
        Packed::new(&RawInventory { images, ..RawInventory::default() })
    }

    fn assert_checks(builder: &Builder, count: u32) {
        let metrics = builder.metrics.encode(&Gauges::default()).unwrap();
        assert!(
            metrics.contains(&format!("regiond_signature_checks_total {count}\n")),
            "{metrics}"
        );
    }

    #[tokio::test]
    async fn the_verdicts_of_an_overtaken_pass_are_kept() {
        let (settings, image) = signed_image();
        let [old, new] = [vec![], vec![image]].map(inventory);
        let mut builder = Builder::new(Arc::default());

        let stalled = background::stall();
        assert!(builder.judge(new, settings.clone(), Priority::Low).now_or_never().is_none());
        builder.judge(old.clone(), settings.clone(), Priority::High).await;
        drop(stalled);
        builder.judge(old, settings, Priority::Low).await;
        assert_checks(&builder, 1);
    }

    #[tokio::test]
    async fn a_preview_counts_for_the_first_pass_but_only_for_the_image_that_it_saw() {
        let (settings, image) = signed_image();
        let mut builder = Builder::new(Arc::default());
        builder.preview(&settings).unwrap()(&[Ok(image.clone())]);

        let forged = RawImage { id: "another".into(), ..image };
        let (snapshot, _) =
            builder.judge(inventory(vec![forged]), settings.clone(), Priority::Low).await;
        assert_eq!(snapshot.images.items().len(), 0);
        assert_checks(&builder, 2);
        assert!(builder.preview(&settings).is_none());
    }
}
