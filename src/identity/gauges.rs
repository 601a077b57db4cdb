//! The identities' state, as metrics.

use std::collections::BTreeMap;

use jiff::Timestamp;
use strum::IntoEnumIterator;

use super::{Identities, Lane};
use crate::telemetry::metrics::Gauges;
use crate::wire::ProvisioningStatus;
use crate::wire::drift::Damaged;
use crate::wire::identity::describe;

impl Identities {
    pub async fn observe(&self, gauges: &mut Gauges) {
        let pending = gauges.family("work_pending", "Work for callers that is waiting or running");
        for (lane, name) in
            [(Lane::Change, "change"), (Lane::Access, "access"), (Lane::Read, "read")]
        {
            pending.add(&[("lane", name)], self.admission.count(lane) as f64);
        }
        let overview = self.store.overview().await;
        let whole = overview.as_ref().map_err(Clone::clone).and_then(|it| it.whole(|_| true));
        let whole = whole.inspect_err(|error| tracing::warn!(%error, "identities not counted"));
        gauges
            .family("store_up", "1 if the whole store can be read")
            .add(&[], whole.is_ok().into());
        gauges
            .family("store_lost_writes", "1 if the store was found older than it had been, or gone")
            .add(&[], self.store.warning().is_some().into());
        // One record that cannot be read must not silence the alerts on the others.
        let Ok(overview) = &overview else { return };

        let pools = self.pools.as_ref().map_or(Some(Vec::new()), |pools| pools.peek().ok());
        self.observe_organizations(overview.readable(), pools.as_deref(), gauges);
        let identities = gauges.family("identities", "Identities, by state");
        let damaged = gauges.family(
            "identities_damaged",
            "Identities with a part gone or disabled, or a quota changed",
        );
        let suspended = gauges.family("identities_suspended", "Identities that are suspended");
        for region in self.catalog.clouds() {
            let id = ("region", region.meta.id.as_str());
            damaged.add(&[id], 0.0);
            suspended.add(&[id], 0.0);
            for state in ProvisioningStatus::iter() {
                identities.add(&[id, ("state", state.into())], 0.0);
            }
        }
        let identity_expiry =
            ("identity_next_expiry_timestamp_seconds", "When the next identity expires");
        let credential_expiry =
            ("credential_next_expiry_timestamp_seconds", "When the next credential expires");
        let (mut nearest, now) = (BTreeMap::new(), Timestamp::now());
        for record in overview.readable() {
            let id = ("region", record.region.as_str());
            let (state, _) = describe(record, self.catalog.get(&record.region).is_some());
            identities.add(&[id, ("state", state.into())], 1.0);
            damaged.add(&[id], Damaged::of(record).is_some().into());
            suspended.add(&[id], record.is_suspended().into());
            let credentials =
                record.live_credentials(now).map(|it| (credential_expiry, it.expires));
            for (gauge, expires) in
                credentials.chain([(identity_expiry, record.coming_expiry(now))])
            {
                let Some(expires) = expires else { continue };
                let earliest = nearest.entry((gauge, id)).or_insert(expires);
                *earliest = expires.min(*earliest);
            }
        }
        for gauge @ (name, help) in [identity_expiry, credential_expiry] {
            let family = gauges.family(name, help);
            for ((_, id), expires) in nearest.iter().filter(|((of, _), _)| *of == gauge) {
                family.add(&[*id], expires.as_second() as f64);
            }
        }
    }

    /// Only the leader audits regularly, so only its findings are current.
    pub fn observe_drift(&self, gauges: &mut Gauges) {
        let orphans = gauges.family("orphans", "Projects or users of ours that have no record");
        let audited = gauges.family("audit_timestamp_seconds", "When the last audit finished");
        let unchecked =
            gauges.family("identities_unchecked", "Identities that the last audit could not check");
        let drift_reports = self.drift_reports.lock();
        for (region, drift) in drift_reports.iter().filter(|(id, _)| self.catalog.get(id).is_some())
        {
            orphans.add(&[("region", region)], drift.orphans.len() as f64);
            unchecked.add(&[("region", region)], drift.unchecked.len() as f64);
            audited.add(&[("region", region)], drift.observed_time.as_second() as f64);
        }
    }
}
