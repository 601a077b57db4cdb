//! The identities' state, as metrics.

use std::collections::BTreeMap;

use jiff::Timestamp;
use strum::IntoEnumIterator;

use super::Identities;
use crate::api::ProvisioningStatus;
use crate::api::identity::describe;
use crate::telemetry::metrics::Gauges;

impl Identities {
    pub async fn observe(&self, gauges: &mut Gauges) {
        let records = self.store.overview().await;
        let records = records.inspect_err(|error| tracing::warn!(%error, "identities not counted"));
        gauges.family("store_up", "1 if the store can be read").add(&[], records.is_ok().into());
        let Ok(records) = records else { return };

        let identities = gauges.family("identities", "Identities, by state");
        let damaged =
            gauges.family("identities_damaged", "Identities whose project or user is gone");
        for region in self.catalog.clouds() {
            let id = ("region", region.meta.id.as_str());
            damaged.add(&[id], 0.0);
            for state in ProvisioningStatus::iter() {
                identities.add(&[id, ("state", state.into())], 0.0);
            }
        }
        let mut nearest = BTreeMap::new();
        for record in records.iter() {
            let id = ("region", record.region.as_str());
            let (state, _) = describe(record, self.catalog.get(&record.region).is_some());
            identities.add(&[id, ("state", state.into())], 1.0);
            damaged.add(&[id], (!record.missing.is_empty()).into());
            for expires in record.live_credentials(Timestamp::now()).filter_map(|it| it.expires) {
                let earliest = nearest.entry(id).or_insert(expires);
                *earliest = expires.min(*earliest);
            }
        }
        let help = "When the next credential expires";
        let expiry = gauges.family("credential_next_expiry_timestamp_seconds", help);
        for (id, expires) in nearest {
            expiry.add(&[id], expires.as_second() as f64);
        }
    }

    /// Only the leader audits regularly, so only its findings are current.
    pub fn observe_audits(&self, gauges: &mut Gauges) {
        let orphans = gauges.family("orphans", "Projects or users of ours that have no record");
        let audited = gauges.family("audit_timestamp_seconds", "When the last audit finished");
        let audits = self.audits.lock();
        for (region, drift) in audits.iter().filter(|(id, _)| self.catalog.get(id).is_some()) {
            orphans.add(&[("region", region)], drift.orphans.len() as f64);
            audited.add(&[("region", region)], drift.observed_time.as_second() as f64);
        }
    }
}
