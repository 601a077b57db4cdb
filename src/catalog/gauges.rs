//! The catalog's state, as metrics.

use std::collections::BTreeMap;
use std::sync::Arc;

use strum::IntoEnumIterator;

use super::{Catalog, Region};
use crate::domain::capacity::Count;
use crate::domain::exclusion::Kind;
use crate::domain::health::State;
use crate::domain::region::Feature;
use crate::telemetry::metrics::Gauges;
use crate::wire::ProvisioningStatus;

impl Catalog {
    pub fn observe(&self, gauges: &mut Gauges) {
        self.observe_listings(gauges);
        self.observe_capacity(gauges);
    }

    fn observe_capacity(&self, gauges: &mut Gauges) {
        let health = gauges.family("region_health", "1 for the published state of health");
        let taints = gauges.family("region_taints", "Taints that the Region declares");
        let uncounted =
            gauges.family("cluster_nodes_uncounted", "Nodes with GPUs that cannot be counted");
        let nodes = gauges.family("cluster_nodes", "A cluster's nodes, by readiness");
        let resources =
            gauges.family("cluster_resources", "A cluster's totals, in cores, bytes or pieces");
        for region in self.all() {
            let id = ("region", region.meta.id.as_str());
            for state in State::iter() {
                health.add(&[id, ("state", state.into())], (state == region.health.state).into());
            }
            taints.add(&[id], region.meta.taints.len() as f64);
            let Ok(capacity) = region.capacity() else { continue };
            if let Some(totals) = capacity.nodes {
                uncounted.add(&[id], totals.uncounted as f64);
                nodes.add(&[id, ("ready", "true")], totals.ready as f64);
                nodes.add(
                    &[id, ("ready", "false")],
                    totals.total.saturating_sub(totals.ready) as f64,
                );
            }
            let Some(all) = &capacity.resources else { continue };
            let states = [
                ("allocatable", &all.allocatable),
                ("allocated", &all.allocated),
                ("allocating", &all.allocating),
            ];
            for (state, amounts) in states {
                for (name, amount) in amounts {
                    resources.add(&[id, ("resource", name), ("state", state)], *amount);
                }
            }
        }
    }

    fn observe_listings(&self, gauges: &mut Gauges) {
        let available = gauges.family("region_available", "1 if the last refresh succeeded");
        let serving = gauges.family("region_serving", "1 if listings are being served");
        let age = gauges.family("snapshot_age_seconds", "Time since the cloud was last read");
        let flavors = gauges.family("flavors_advertised", "Flavors in the listing");
        let images = gauges.family("images_advertised", "Images in the listing");
        let hidden_flavors = gauges.family("flavors_excluded", "Flavors hidden, by reason");
        let hidden_images = gauges.family("images_excluded", "Images hidden, by reason");
        let stripped = gauges.family(
            "images_signature_lost",
            "Images that lost the signature they were advertised with",
        );
        for region in self.all() {
            let id = ("region", region.meta.id.as_str());
            available.add(&[id], (region.status().0 == ProvisioningStatus::Provisioned).into());
            serving.add(&[id], region.snapshot().is_ok().into());
            if let Some(elapsed) = region.age() {
                age.add(&[id], elapsed.as_secs_f64());
            }
            let Ok(snapshot) = region.snapshot() else { continue };
            flavors.add(&[id], snapshot.flavors.items().len() as f64);
            if region.has(Feature::Images) {
                images.add(&[id], snapshot.images.items().len() as f64);
            }
            if region.cloud().is_ok() {
                stripped.add(&[id], snapshot.lost_signatures.len() as f64);
            }
            let mut counts = BTreeMap::<_, u32>::new();
            for exclusion in snapshot.exclusions.items() {
                *counts.entry((exclusion.kind, exclusion.reason.into())).or_default() += 1;
            }
            for ((kind, reason), count) in counts {
                let hidden = match kind {
                    Kind::Flavor => &hidden_flavors,
                    Kind::Image => &hidden_images,
                };
                hidden.add(&[id, ("reason", reason)], count.into());
            }
        }
    }
}

/// The free counts of `regions`. They come apart from the rest, so that holds can be left out first.
pub fn observe_free(regions: &[Arc<Region>], gauges: &mut Gauges) {
    observe_counts(
        regions,
        gauges,
        "flavor_free",
        "Servers that fit, or idle nodes, where that is known",
        |count| count.free,
    );
    observe_counts(
        regions,
        gauges,
        "flavor_free_at_most",
        "The most that fit, where only bounds are known",
        |count| count.at_most,
    );
    observe_counts(
        regions,
        gauges,
        "flavor_free_at_least",
        "The fewest that fit, where only bounds are known",
        |count| count.at_least,
    );
}

/// One series for each flavor of each region.
fn observe_counts(
    regions: &[Arc<Region>],
    gauges: &mut Gauges,
    name: &str,
    help: &str,
    value: fn(Count) -> Option<u64>,
) {
    let regions = regions.to_vec();
    gauges.stream(name, help, move |series| {
        for region in &regions {
            let (Ok(snapshot), Ok(capacity)) = (region.snapshot(), region.capacity()) else {
                continue;
            };
            for (flavor, counted) in snapshot.flavors.items().iter().zip(&capacity.flavors) {
                if let Some(count) = value(counted.count).filter(|_| counted.id == flavor.id) {
                    series(
                        &[
                            ("region", &region.meta.id),
                            ("flavor", &flavor.id),
                            ("name", &flavor.name),
                        ],
                        count,
                    )?;
                }
            }
        }
        Ok(())
    });
}
