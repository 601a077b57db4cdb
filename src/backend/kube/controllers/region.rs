//! Regions' status, Events and finalizer.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::ResourceExt;
use kube::core::FinalizerExt;
use kube::runtime::controller::Action;
use serde::Deserialize;
use serde_json::json;

use super::{Reconciler, Triggers, finalizers};
use crate::backend::Services;
use crate::backend::kube::KubeBackend;
use crate::backend::kube::object::{Manifest, Object};
use crate::backend::kube::reflector::Reflector;
use crate::catalog::{Catalog, Listings, Region};
use crate::manifest::region::{self, RegionStatus};
use crate::manifest::{available, ready};
use crate::ports::{Store, StoreError};
use crate::wire::ProvisioningStatus;

/// Keeps a Region while it has identities, and only then, so that an unused one deletes freely.
const FINALIZER: &str = "region.unikorn-cloud.org/identities";
/// Gathers the many writes of one creation, so that identities are not counted after each.
const RECOUNT_DELAY: Duration = Duration::from_millis(200);

type RegionObject = Object<Manifest<region::Region>>;

pub struct Regions {
    backend: Arc<KubeBackend>,
    catalog: Arc<Catalog>,
}

impl Regions {
    pub fn new(backend: &Arc<KubeBackend>, services: &Services) -> Self {
        Self { backend: backend.clone(), catalog: services.catalog.clone() }
    }

    async fn report(
        &self,
        object: &RegionObject,
        region: &Region,
        identities: Option<usize>,
    ) -> Result<(), StoreError> {
        let before = RegionStatus::deserialize(&object.content.json["status"]).unwrap_or_default();
        let Some(after) = status_to_write(object.metadata.generation, region, identities, &before)
        else {
            return Ok(());
        };
        self.backend.regions.patch_status(object, json!(after)).await?;

        let verdict = |status: &RegionStatus| {
            let available = status.conditions.first()?;
            Some((available.reason.clone(), available.message.clone()))
        };
        if let Some((reason, message)) =
            verdict(&after).filter(|_| verdict(&after) != verdict(&before))
        {
            let is_warning = region.status().0 == ProvisioningStatus::Error;
            self.backend.publish_event(object, is_warning, &reason, &message).await;
        }
        Ok(())
    }
}

impl Reconciler for Regions {
    type Content = Manifest<region::Region>;
    const CONCURRENCY: u16 = 8;

    fn reflector(&self) -> &Reflector<Self::Content> {
        &self.backend.regions
    }

    fn triggers(&self) -> Vec<Triggers> {
        let backend = self.backend.clone();
        let identities = self.backend.store.reflector.changes().into_stream();
        let delayed = identities.then(|_| tokio::time::sleep(RECOUNT_DELAY));
        let recounts = delayed.map(move |()| backend.regions.names().into_iter().collect());
        vec![self.catalog.changes().into_stream().boxed(), recounts.boxed()]
    }

    async fn reconcile(&self, object: &RegionObject) -> Result<Action, StoreError> {
        let (name, store) = (object.name_any(), &self.backend.store);
        // The reflector's recovery is a trigger, and it has logged its failure itself.
        let Ok(overview) = store.overview().await else { return Ok(Action::await_change()) };
        let identities = overview.count(&name);
        // Letting go cannot be undone, so the reflector's word is not enough for that.
        let is_used = identities != Ok(0)
            || (object.has_finalizer(FINALIZER) && !store.list(&name).await?.is_empty());
        let region = self.catalog.own(&name);
        if let Some(finalizers) = finalizers(object, FINALIZER, is_used) {
            self.backend.regions.patch_metadata(object, json!({"finalizers": finalizers})).await?;
        } else if let Some(region) = &region {
            self.report(object, region, identities.clone().ok()).await?;
        }
        identities?;
        // Listings grow too old without any event, if a refresh hangs.
        let time_left =
            region.and_then(|region| region.listings.as_ref().and_then(Listings::time_left));
        Ok(time_left.map_or_else(Action::await_change, Action::requeue))
    }

    fn forget(&self, _: &str) {}
}

/// The status that a Region of this `generation` should have, unless `before` can stay.
fn status_to_write(
    generation: Option<i64>,
    region: &Region,
    identities: Option<usize>,
    before: &RegionStatus,
) -> Option<RegionStatus> {
    // A leader that has only just started knows less than the status already says.
    let is_starting = region.status().0 == ProvisioningStatus::Provisioning
        && before.observed_generation == generation;
    let after = status(region, identities, before);
    (region.generation() == generation && !is_starting && after != *before).then_some(after)
}

fn status(region: &Region, identities: Option<usize>, before: &RegionStatus) -> RegionStatus {
    let seen = crate::wire::catalog::Region::from(region).status;
    let (state, mut message) = region.status();
    if region.meta.deleting && identities != Some(0) {
        message.get_or_insert_with(|| match identities {
            Some(count) => format!("its deletion waits for {count} identities"),
            None => "its deletion waits for an Identity that cannot be read".to_owned(),
        });
    }
    RegionStatus {
        conditions: vec![
            available((state, message), region.generation(), &before.conditions),
            ready(&region.health, region.generation(), &before.conditions),
        ],
        observed_generation: region.generation(),
        flavors: seen.flavors,
        images: seen.images,
        excluded: seen.excluded,
        identities,
        warnings: seen.warnings,
        taints: seen.taints,
        cluster_id: seen.cluster.as_ref().and_then(|facts| facts.id.clone()),
        kubernetes_version: seen.cluster.map(|facts| facts.version),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::Origin;
    use crate::catalog::fake::{Remote, Running, Settings, declaration};

    async fn serving() -> Region {
        let running = Running::start(declaration(Settings::default(), &Remote::default())).await;
        let origin = Origin::Local { generation: Some(1), cloud: None };
        Region { origin, ..Region::clone(&running.catalog.get("r").unwrap()) }
    }

    #[tokio::test]
    async fn a_status_is_written_only_when_it_says_something_new_of_the_current_generation() {
        let region = serving().await;
        let first = status_to_write(Some(1), &region, Some(0), &RegionStatus::default()).unwrap();
        assert_eq!(first.conditions[0].reason, "Provisioned");
        assert_eq!(status_to_write(Some(1), &region, Some(0), &first), None);
        assert_eq!(status_to_write(Some(1), &region, Some(2), &first).unwrap().identities, Some(2));
        assert_eq!(status_to_write(Some(2), &region, Some(2), &first), None);

        let restarted = Region { listings: None, ..region };
        assert_eq!(status_to_write(Some(1), &restarted, Some(0), &first), None);
    }

    #[tokio::test]
    async fn a_region_that_is_being_deleted_says_what_it_waits_for() {
        let mut region = serving().await;
        region.meta.deleting = true;
        let message =
            |count| status(&region, count, &RegionStatus::default()).conditions.remove(0).message;
        assert_eq!(message(Some(2)), "its deletion waits for 2 identities");
        assert_eq!(message(None), "its deletion waits for an Identity that cannot be read");
    }
}
