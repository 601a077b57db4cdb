//! Letting a pool have the GPUs that it asks for.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::ResourceExt;

use super::status::{Fault, Observed};
use super::{Controller, Resource};
use crate::backend::kube::object::Object;
use crate::backend::kube::pools::{Grant, PodView, Pools};
use crate::catalog::Region;
use crate::domain::gpu_quota::{self, GpuCounts, GpuQuota, UNKNOWN_MODEL};
use crate::domain::limits::{Allotment, Holder};
use crate::domain::organization::OrganizationError;
use crate::identity;
use crate::ports::StoreError;

pub const LIMIT_REACHED: &str = "LimitReached";
const MOST_OF_ONE_ORGANIZATION: usize = 100;
/// Their grants must fit one ConfigMap.
const MOST: usize = 2000;
const NO_REGION: &str = "needs a Region for this cluster, which your organization may use; ask an \
    operator to add one, or to fix it";

impl Controller {
    /// The region that is this cluster.
    pub(super) async fn home(&self, organization: &str) -> Result<Arc<Region>, String> {
        let uid = self.pools.cluster_uid().await.map_err(|error| format!("is unknown: {error}"))?;
        let is_home = |region: &Arc<Region>| {
            let facts = region.capacity().ok().and_then(|capacity| capacity.cluster.as_ref());
            facts.is_some_and(|facts| facts.uid.as_deref() == Some(uid))
                && region.meta.audience.includes(organization)
        };
        self.services.catalog.all().into_iter().find(is_home).ok_or_else(|| NO_REGION.to_owned())
    }

    /// Records that the pool takes `wanted`, if its organization has room. To shrink needs none.
    pub(super) async fn admit(
        &self,
        resource: &Resource,
        (organization, region): (&str, &str),
        wanted: GpuCounts,
    ) -> Result<(), Fault> {
        let (uid, identities) = (resource.uid().unwrap_or_default(), &self.services.identities);
        let has_unknown = wanted.contains_key(UNKNOWN_MODEL);
        let wanted = GpuQuota::ByModel(wanted).normalized();
        let book = self.pools.grants.read().await?;
        let before = book.get(&uid).filter(|grant| grant.organization == organization);
        let siblings = book.values().filter(|grant| grant.organization == organization).count();
        if before.is_none() && (siblings >= MOST_OF_ONE_ORGANIZATION || book.len() >= MOST) {
            return Err(limit_reached(format!(
                "an organization can have {MOST_OF_ONE_ORGANIZATION} pools, and a cluster {MOST}; \
                 delete one"
            )));
        }
        let granted = before.and_then(|grant| grant.allotment.gpus.clone());
        let is_growth = !granted.unwrap_or(GpuQuota::NONE).covers(&wanted);
        let allotment = Allotment {
            id: uid.clone(),
            name: format!("the pool {}", self.pools.resources.name_of(resource)),
            region: region.to_owned(),
            gpus: Some(wanted),
            holder: Holder::Pool,
            ..Allotment::default()
        };
        let record = self.pools.grants.edit(|book| {
            let gpus_in_use =
                book.remove(&uid).map(|it| it.allotment.gpus_in_use).unwrap_or_default();
            let allotment = Allotment { gpus_in_use, ..allotment.clone() };
            let pool = (resource.namespace().unwrap_or_default(), resource.name_any());
            // It takes over the count of any pods that an earlier pool of its name has left.
            book.retain(|_, grant| grant.pool != pool);
            book.insert(
                uid.clone(),
                Grant { organization: organization.to_owned(), pool, allotment },
            );
        });
        let limited = Some(organization).filter(|_| is_growth);
        let limits = identities.limits_of(limited, None).map_err(Fault::errored)?;
        let is_by_model = matches!(limits.gpus, Some(GpuQuota::ByModel(_)));
        let admit = async {
            // A pool that waits for room asks again and again, and need not take a Lease each time.
            if is_growth {
                identities.check_limits(organization, &limits, &allotment).await?;
            }
            identities.within_limits(limited, &limits, &allotment, record).await
        };
        match admit.await {
            Ok(recorded) => Ok(recorded?),
            Err(identity::Error::Organization(OrganizationError::LimitReached(cause))) => {
                Err(limit_reached(match has_unknown && is_by_model {
                    true => "the organization's limit is by model, so only workers can have GPUs, \
                        and they need an execute.flavor"
                        .to_owned(),
                    false => cause,
                }))
            }
            Err(error) => Err(Fault::errored(error)),
        }
    }

    /// Keeps the grant at what the pods hold, so that GPUs are free only once their workers have gone.
    pub(super) async fn note_use(
        &self,
        resource: &Resource,
        pool: &Observed<'_>,
        has_ended: bool,
    ) -> Result<(), StoreError> {
        let note = self.pools.grants.note(|book| {
            if let Some(grant) = book.get_mut(&resource.uid().unwrap_or_default()) {
                grant.allotment.gpus_in_use = gpus_in_use(&pool.pods);
                grant.allotment.gpus.take_if(|_| has_ended);
            }
        });
        note.await
    }
}

/// The grant of a pool that has gone counts the pods that it left, until they have gone too.
pub async fn prune(pools: &Pools) -> Result<(), StoreError> {
    let prune = pools.grants.edit(|book| {
        let all =
            BTreeSet::from_iter(pools.resources.store.state().iter().filter_map(|it| it.uid()));
        book.retain(|uid, Grant { pool: (namespace, name), allotment, .. }| {
            if all.contains(uid) {
                return true;
            }
            let pods = pools.pods_of(namespace, name);
            (allotment.gpus, allotment.gpus_in_use) = (None, gpus_in_use(&pods));
            !pods.is_empty()
        });
    });
    prune.await
}

fn gpus_in_use(pods: &[Arc<Object<PodView>>]) -> GpuCounts {
    let mut counts = GpuCounts::new();
    for pod in pods.iter().filter(|pod| pod.content.gpus > 0) {
        gpu_quota::add(&mut counts, &pod.content.model, pod.content.gpus);
    }
    counts
}

fn limit_reached(message: String) -> Fault {
    Fault { reason: LIMIT_REACHED, message }
}
