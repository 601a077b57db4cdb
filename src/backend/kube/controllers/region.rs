//! Regions' status, Events and finalizer. Nothing is written unless it has changed.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{Patch, PatchParams};
use kube::runtime::events::{Event, EventType, Recorder};
use serde_json::{Value, json};

use crate::backend::kube::{Cluster, call, has_finalizer, set_finalizer};
use crate::catalog::{Catalog, Region};
use crate::domain::text::excerpt;
use crate::manifest::region::RegionStatus;
use crate::manifest::{API_VERSION, available, ready};
use crate::ports::{Store, StoreError};
use crate::wire::ProvisioningStatus;

/// Holds a Region while it has identities, and only then, so that an unused one deletes freely.
const FINALIZER: &str = "region.unikorn-cloud.org/identities";

impl Cluster {
    pub async fn report_each_region(&self, catalog: &Catalog) -> Vec<(String, StoreError)> {
        let (Ok(objects), Ok(overview)) = (self.regions.objects(), self.store.overview().await)
        else {
            return Vec::new();
        };
        let mut counts = BTreeMap::new();
        for record in overview.readable() {
            *counts.entry(record.region.clone()).or_insert(0) += 1;
        }
        let mut errors = Vec::new();
        for (name, object) in objects {
            let identities = counts.get(&name).copied().unwrap_or(0);
            let report = async {
                let whole = overview.whole(|unreadable| unreadable.region == name);
                if !self.hold(&name, &object, identities > 0 || whole.is_err()).await?
                    && let Some(region) = catalog.own(&name)
                {
                    self.report(&object, &region, whole.is_ok().then_some(identities)).await?;
                }
                whole.map(drop)
            };
            errors.extend(report.await.err().map(|error| (name, error)));
        }
        errors
    }

    /// Adds or removes the finalizer, and returns whether it wrote.
    async fn hold(&self, name: &str, object: &Value, wanted: bool) -> Result<bool, StoreError> {
        // Letting go cannot be undone, so the reflector's word is not enough.
        let wanted =
            wanted || has_finalizer(object, FINALIZER) && !self.store.list(name).await?.is_empty();
        set_finalizer(self.regions.api(), object, FINALIZER, wanted).await
    }

    async fn report(
        &self,
        object: &Value,
        region: &Region,
        identities: Option<usize>,
    ) -> Result<(), StoreError> {
        let before: RegionStatus =
            serde_json::from_value(object["status"].clone()).unwrap_or_default();
        let is_current = region.generation() == object["metadata"]["generation"].as_i64();
        // A leader that has only just started knows less than the status already says.
        let is_starting = region.status().0 == ProvisioningStatus::Provisioning
            && before.observed_generation == region.generation();
        let after = status(region, identities, &before);
        if !is_current || is_starting || after == before {
            return Ok(());
        }
        let metadata = json!({"resourceVersion": object["metadata"]["resourceVersion"]});
        let patch = Patch::Merge(json!({"metadata": metadata, "status": after}));
        call(self.regions.api().patch_status(&region.meta.id, &PatchParams::default(), &patch))
            .await?;

        let verdict = |status: &RegionStatus| {
            status.conditions.first().map(|it| (it.reason.clone(), it.message.clone()))
        };
        if let Some((reason, message)) =
            verdict(&after).filter(|it| Some(it) != verdict(&before).as_ref())
        {
            let uid = object["metadata"]["uid"].as_str().map(str::to_owned);
            self.publish_event("Region", &region.meta.id, uid, &reason, &message).await;
        }
        Ok(())
    }

    /// Publishes an Event. They are a courtesy, so a failure is only logged.
    pub async fn publish_event(
        &self,
        kind: &str,
        name: &str,
        uid: Option<String>,
        reason: &str,
        note: &str,
    ) {
        let about = ObjectReference {
            api_version: Some(API_VERSION.to_owned()),
            kind: Some(kind.to_owned()),
            namespace: Some(self.namespace.clone()),
            name: Some(name.to_owned()),
            uid,
            ..ObjectReference::default()
        };
        let event = Event {
            type_: if matches!(reason, "Errored" | "Expiring") {
                EventType::Warning
            } else {
                EventType::Normal
            },
            reason: reason.to_owned(),
            note: Some(excerpt(note)).filter(|note| !note.is_empty()),
            action: "Reconcile".to_owned(),
            secondary: None,
        };
        // A recorder that is kept would fold Events with different notes into one.
        let recorder = Recorder::new(self.client.clone(), "regiond".into());
        if let Err(error) = call(recorder.publish(&event, &about)).await {
            tracing::warn!(kind, name, %error, "Event not published");
        }
    }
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
