//! The catalog's state, as metrics.

use super::Catalog;
use crate::api::ProvisioningStatus;
use crate::domain::exclusion::Kind;
use crate::telemetry::metrics::Gauges;

impl Catalog {
    pub fn observe(&self, gauges: &mut Gauges) {
        let available = gauges.family("region_available", "1 if the last refresh succeeded");
        let serving = gauges.family("region_serving", "1 if listings are being served");
        let age = gauges.family("snapshot_age_seconds", "Time since the cloud was last read");
        let flavors = gauges.family("flavors_advertised", "Flavors in the listing");
        let images = gauges.family("images_advertised", "Images in the listing");
        let hidden_flavors = gauges.family("flavors_excluded", "Flavors hidden, by reason");
        let hidden_images = gauges.family("images_excluded", "Images hidden, by reason");
        for region in self.all() {
            let id = ("region", region.meta.id.as_str());
            available.add(&[id], (region.health().0 == ProvisioningStatus::Provisioned).into());
            serving.add(&[id], region.snapshot().is_ok().into());
            if let Some(elapsed) = region.age() {
                age.add(&[id], elapsed.as_secs_f64());
            }
            let Ok(snapshot) = region.snapshot() else { continue };
            flavors.add(&[id], snapshot.flavors.items().len() as f64);
            images.add(&[id], snapshot.images.items().len() as f64);
            for exclusion in snapshot.exclusions.items() {
                let hidden = match exclusion.kind {
                    Kind::Flavor => &hidden_flavors,
                    Kind::Image => &hidden_images,
                };
                hidden.add(&[id, ("reason", exclusion.reason.into())], 1.0);
            }
        }
    }
}
