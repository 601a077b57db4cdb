//! The services' records as DNSEndpoints, one for each service, which external-dns publishes.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use futures::FutureExt;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::KubeBackend;
use super::api::{call, gone_is_fine};
use crate::backend::Services;
use crate::domain::dns::{Name, Naming, Records, TTL_SECONDS, Target};
use crate::identity::Actor;
use crate::ports::StoreError;
use crate::regions::{self, Zone};
use crate::support::periodic::Schedule;

const SCHEDULE: Schedule = Schedule::every(Duration::from_secs(2), "dns_endpoints")
    .backing_off_to(Duration::from_secs(30));
/// How often the objects are compared while the zone stays the same. Their CRD may have come since.
const RECHECK: Duration = Duration::from_mins(1);
/// Marks the objects that are ours.
const LABEL: &str = "region.unikorn-cloud.org/exported-service";

pub async fn publish_periodically(backend: &KubeBackend, services: &Services) -> Infallible {
    let Some(naming) = services.regions.naming() else { return pending().await };
    let kind = GroupVersionKind::gvk("externaldns.k8s.io", "v1alpha1", "DNSEndpoint");
    let resource = ApiResource::from_gvk(&kind);
    let api = Api::namespaced_with(backend.client.clone(), &backend.namespace, &resource);
    let (writer, written) = (Writer { api, resource, naming }, Mutex::new(None::<(Zone, Instant)>));
    let round = || async {
        let zone = services.regions.zone(&Actor::daemon().caller).await?;
        let is_current = |(last, time): &(Zone, Instant)| *last == zone && time.elapsed() < RECHECK;
        if !written.lock().as_ref().is_some_and(is_current) {
            *written.lock() = None;
            writer.write(&zone).await?;
            *written.lock() = Some((zone, Instant::now()));
        }
        Ok(())
    };
    let publish = || {
        round().map(|outcome: Result<(), regions::Error>| match outcome {
            Ok(()) => true,
            Err(regions::Error::NotReadYet(_)) => false,
            Err(error) => {
                tracing::warn!(%error, "the DNSEndpoints are not up to date");
                false
            }
        })
    };
    SCHEDULE.repeat(&services.metrics, publish).await
}

struct Writer<'a> {
    api: Api<DynamicObject>,
    resource: ApiResource,
    naming: &'a Naming,
}

impl Writer<'_> {
    /// One object that fails holds up no other.
    async fn write(&self, zone: &Zone) -> Result<(), StoreError> {
        let Some(mut stored) = self.stored().await? else { return Ok(()) };
        let mut outcome = Ok(());
        for (service @ (namespace, name), records) in &zone.services {
            let object_name = format!("regiond.{name}.{namespace}");
            let before = stored.remove(&object_name).unwrap_or_default();
            let global = self.naming.global(service).filter(|_| zone.may_lack_names);
            let after = endpoints(&with_earlier_names(records, &before, global));
            if after != before {
                outcome = outcome.and(self.apply(&object_name, after).await);
            }
        }
        for name in stored.keys() {
            let deletion =
                call(self.api.delete(name, &DeleteParams::default()).map(gone_is_fine)).await;
            outcome = outcome.and(deletion);
        }
        outcome
    }

    /// Each object's endpoints, by its name. `None` where the kind is not installed.
    async fn stored(&self) -> Result<Option<BTreeMap<String, Value>>, StoreError> {
        let ours = ListParams::default().labels(LABEL);
        let listed = self.api.list(&ours).map(|outcome| match outcome {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            outcome => outcome.map(Some),
        });
        let entry = |it: DynamicObject| (it.name_any(), it.data["spec"]["endpoints"].clone());
        Ok(call(listed).await?.map(|list| list.into_iter().map(entry).collect()))
    }

    async fn apply(&self, name: &str, endpoints: Value) -> Result<(), StoreError> {
        let mut object = DynamicObject::new(name, &self.resource);
        object.labels_mut().insert(LABEL.to_owned(), "true".to_owned());
        let patch = Patch::Apply(object.data(json!({"spec": {"endpoints": endpoints}})));
        call(self.api.patch(name, &PatchParams::apply("regiond").force(), &patch)).await.map(drop)
    }
}

/// A region that has been down since this process started has zones that only the stored object
/// knows of. Their names then lead to `global`, if that is given, rather than vanish.
fn with_earlier_names(records: &Records, before: &Value, global: Option<Name>) -> Records {
    let mut records = records.clone();
    let Some(global) = global else { return records };
    let earlier = before.as_array().into_iter().flatten();
    let earlier = earlier.filter_map(|endpoint| endpoint["dnsName"].as_str()?.parse().ok());
    for name in earlier.filter(|name| *name != global) {
        records.entry(name).or_insert_with(|| Target::Alias(global.clone()));
    }
    records
}

fn endpoints(records: &Records) -> Value {
    let of_name = |(name, target): (&Name, &Target)| {
        let name = name.to_string();
        target.by_type().into_iter().map(move |(kind, targets)| {
            json!({"dnsName": name, "recordType": kind, "recordTTL": TTL_SECONDS, "targets": targets})
        })
    };
    records.iter().flat_map(of_name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_may_still_be_wanted_stays_but_never_with_its_old_address() {
        let name = |text: &str| text.parse::<Name>().unwrap();
        let address = Target::Addresses(["192.0.2.1".parse().unwrap()].into());
        let before = endpoints(&["all", "zone"].map(|it| (name(it), address.clone())).into());
        let kept = with_earlier_names(&Records::new(), &before, Some(name("all")));
        assert_eq!(kept, [(name("zone"), Target::Alias(name("all")))].into());
        assert_eq!(with_earlier_names(&Records::new(), &before, None), Records::new());
    }
}
