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
        if let Ok(listed) = leases.list(LABEL).await {
            let lacking =
                Vec::from_iter(&others.serving(&listed, Instant::now()) - &catalog.serving());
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
    /// What the live replicas serve.
    fn serving(&mut self, leases: &[Lease], now: Instant) -> BTreeSet<String> {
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
        lists.flat_map(|list| list.split_terminator(',')).map(str::to_owned).collect()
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
        let mut serving = |version, now| {
            let leases =
                [lease("live", version, "a,b"), lease("dead", "1", "c"), lease("new", version, "")];
            Vec::from_iter(replicas.serving(&leases, now))
        };
        assert_eq!(serving("1", start), ["a", "b", "c"]);
        assert_eq!(serving("2", start + lease::DURATION), ["a", "b"]);
    }
}
