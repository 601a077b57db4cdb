//! Keeps a rolling update from replacing replicas that have listings with ones that have none.
//!
//! Each replica lists the regions that it serves on a Lease of its own. A new replica is not ready
//! until it serves all that a live one does. During a cloud's outage the update therefore waits, and
//! the old replicas go on serving. If no replica has a region, there is nothing to wait for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::lease::{self, Leases};
use crate::catalog::Catalog;
use crate::domain::text::enumerate;
use crate::support::periodic::Schedule;
use crate::telemetry::metrics::Metrics;

/// Selects these Leases.
const LABEL: &str = "region.unikorn-cloud.org/replica";
/// Holds the regions' IDs, with commas between them.
const ANNOTATION: &str = "region.unikorn-cloud.org/serving";
const RENEWAL: Schedule = Schedule::every(Duration::from_secs(3), "replica_lease");
const POLL_PERIOD: Duration = Duration::from_secs(1);

pub async fn advertise(
    leases: &Leases,
    catalog: &Catalog,
    metrics: &Metrics,
    stop: &CancellationToken,
) {
    let (name, holder) =
        (format!("regiond-replica-{:016x}", fastrand::u64(..)), lease::new_holder());
    let renew = || async {
        let serving = Vec::from_iter(catalog.serving()).join(",");
        let renewed = leases.renew_own(&name, &holder, LABEL, (ANNOTATION, serving)).await;
        renewed
            .inspect_err(|error| tracing::debug!(%error, "the replica's Lease was not renewed"))
            .is_ok()
    };
    stop.run_until_cancelled(RENEWAL.repeat(metrics, renew)).await;
    // If this takes longer, the Lease lapses by itself.
    let _best_effort = timeout(POLL_PERIOD, leases.release(&name, &holder)).await;
}

pub async fn catch_up(leases: &Leases, catalog: &Catalog) {
    let (mut others, mut reported) = (Replicas::default(), Vec::new());
    loop {
        let listed = leases.list(LABEL).await.ok();
        if let Some(served) = others.serving(listed.as_deref(), Instant::now()) {
            let lacking = Vec::from_iter(&served - &catalog.serving());
            if lacking.is_empty() {
                return;
            }
            if lacking != reported {
                tracing::info!(
                    regions = enumerate(&lacking),
                    "not ready until it has the listings that other replicas have"
                );
                reported = lacking;
            }
        }
        tokio::time::sleep(POLL_PERIOD).await;
    }
}

/// By name: each Lease's version, and when that was first seen. No two clocks are compared.
#[derive(Default)]
struct Replicas(BTreeMap<String, (Option<String>, Instant)>);

impl Replicas {
    /// What the live replicas serve, if the Leases could be listed.
    fn serving(&mut self, leases: Option<&[Lease]>, now: Instant) -> Option<BTreeSet<String>> {
        let Some(leases) = leases else {
            // Nobody can renew while the API server is away, so that time must not count.
            self.0.clear();
            return None;
        };
        let mut is_live = |lease: &&Lease| {
            let seen = self.0.entry(lease.name_any()).or_insert((lease.resource_version(), now));
            if seen.0 != lease.resource_version() {
                *seen = (lease.resource_version(), now);
            }
            now - seen.1 < lease::DURATION
        };
        let lists = leases
            .iter()
            .filter(&mut is_live)
            .filter_map(|lease| lease.annotations().get(ANNOTATION));
        Some(lists.flat_map(|list| list.split_terminator(',')).map(str::to_owned).collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_replica_counts_for_as_long_as_its_lease_keeps_changing() {
        let lease = |name: &str, version: &str, serving: &str| {
            let metadata = json!({"name": name, "resourceVersion": version, "annotations": {ANNOTATION: serving}});
            serde_json::from_value(json!({"metadata": metadata})).unwrap()
        };
        let (mut replicas, start) = (Replicas::default(), Instant::now());
        let mut serving = |version: Option<&str>, periods| {
            let leases = version.map(|version| {
                vec![
                    lease("live", version, "a,b"),
                    lease("dead", "1", "c"),
                    lease("new", version, ""),
                ]
            });
            let served = replicas.serving(leases.as_deref(), start + lease::DURATION * periods);
            served.map(|served| Vec::from_iter(served).concat())
        };
        assert_eq!(serving(Some("1"), 0).unwrap(), "abc");
        assert_eq!(serving(Some("2"), 1).unwrap(), "ab");
        assert_eq!(serving(None, 2), None);
        assert_eq!(serving(Some("2"), 3).unwrap(), "abc");
    }
}
