//! Keeps a rolling update from replacing replicas that have listings with ones that have none.
//!
//! Each replica lists the regions that it serves on a Lease of its own. A new replica is not ready
//! until it serves all that a live one does. During a cloud's outage the update therefore waits, and
//! the old replicas go on serving. If no replica has a region, there is nothing to wait for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::lease::{self, Leases};
use crate::catalog::Catalog;
use crate::domain::text::enumerate;
use crate::support::periodic::Schedule;
use crate::telemetry::metrics::Metrics;

/// Comes before a replica's ID, in the name of its Lease.
const PREFIX: &str = "regiond-replica-";
/// Selects these Leases.
const LABEL: &str = "region.unikorn-cloud.org/replica";
/// Holds the regions' IDs, with commas between them.
const ANNOTATION: &str = "region.unikorn-cloud.org/serving";
const RENEWAL: Schedule = Schedule::every(Duration::from_secs(3), "replica_lease");
const POLL_PERIOD: Duration = Duration::from_secs(1);

/// This replica among the others.
pub struct Replicas {
    leases: Leases,
    /// This one's ID.
    pub own: String,
    liveness: Mutex<Liveness>,
}

impl Replicas {
    pub fn new(leases: Leases) -> Self {
        Self { leases, own: format!("{:016x}", fastrand::u64(..)), liveness: Mutex::default() }
    }

    pub async fn advertise(&self, catalog: &Catalog, metrics: &Metrics, stop: &CancellationToken) {
        let (name, holder) = (format!("{PREFIX}{}", self.own), lease::new_holder());
        let renew = || async {
            let serving = Vec::from_iter(catalog.serving()).join(",");
            let renewed = self.leases.renew_own(&name, &holder, LABEL, (ANNOTATION, serving)).await;
            renewed
                .inspect_err(|error| tracing::debug!(%error, "the replica's Lease was not renewed"))
                .is_ok()
        };
        stop.run_until_cancelled(RENEWAL.repeat(metrics, renew)).await;
        // If this takes longer, the Lease lapses by itself.
        let _best_effort = timeout(POLL_PERIOD, self.leases.release(&name, &holder)).await;
    }

    pub async fn catch_up(&self, catalog: &Catalog, is_excused: impl Fn(&str) -> bool) {
        let mut reported = Vec::new();
        loop {
            if let Some(live) = self.live().await {
                let mut lacking = Vec::from_iter(&serving(&live) - &catalog.serving());
                lacking.retain(|region| !is_excused(region));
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

    pub async fn ids(&self) -> Option<BTreeSet<String>> {
        let id = |lease: &Lease| Some(lease.name_any().strip_prefix(PREFIX)?.to_owned());
        Some(self.live().await?.iter().filter_map(id).collect())
    }

    async fn live(&self) -> Option<Vec<Lease>> {
        let listed = self.leases.list(LABEL).await.ok();
        self.liveness.lock().sift(listed, Instant::now())
    }
}

fn serving(leases: &[Lease]) -> BTreeSet<String> {
    let lists = leases.iter().filter_map(|lease| lease.annotations().get(ANNOTATION));
    lists.flat_map(|list| list.split_terminator(',')).map(str::to_owned).collect()
}

/// By name: each Lease's version, and when that was first seen. No two clocks are compared.
#[derive(Default)]
struct Liveness(BTreeMap<String, (Option<String>, Instant)>);

impl Liveness {
    /// The Leases of the live replicas, if they could be listed.
    fn sift(&mut self, leases: Option<Vec<Lease>>, now: Instant) -> Option<Vec<Lease>> {
        // Nobody can renew while the API server is away, so a failed list forgets all.
        let mut before = std::mem::take(&mut self.0);
        let mut leases = leases?;
        leases.retain(|lease| {
            let (name, version) = (lease.name_any(), lease.resource_version());
            let unchanged = before.remove(&name).filter(|(earlier, _)| *earlier == version);
            let since = unchanged.map_or(now, |(_, since)| since);
            self.0.insert(name, (version, since));
            now - since < lease::DURATION
        });
        Some(leases)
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
        let (mut replicas, start) = (Liveness::default(), Instant::now());
        let mut serving = |version: Option<&str>, periods| {
            let leases = version.map(|version| {
                vec![
                    lease("live", version, "a,b"),
                    lease("dead", "1", "c"),
                    lease("new", version, ""),
                ]
            });
            let served = replicas.sift(leases, start + lease::DURATION * periods);
            served.map(|live| Vec::from_iter(serving(&live)).concat())
        };
        assert_eq!(serving(Some("1"), 0).unwrap(), "abc");
        assert_eq!(serving(Some("2"), 1).unwrap(), "ab");
        assert_eq!(serving(None, 2), None);
        assert_eq!(serving(Some("2"), 3).unwrap(), "abc");
    }
}
