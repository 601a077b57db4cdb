//! The organizations' limits and use, as metrics.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{Actor, Identities};
use crate::domain::gpu_quota;
use crate::domain::identity::Identity;
use crate::domain::limits::Allotment;
use crate::support::background::Priority;
use crate::telemetry::metrics::Gauges;
use crate::usage::Window;
use crate::wire::usage::UsageQuery;

/// The label of the sum over all models.
const ALL: &str = "all";
const HOUR: f64 = 3600.0;

impl Identities {
    /// What is at a hub's sites is in the sites' own metrics. `pools` is `None` if they are not known.
    pub(super) fn observe_organizations(
        &self,
        records: &[Arc<Identity>],
        pools: Option<&[(String, Allotment)]>,
        gauges: &mut Gauges,
    ) {
        let directory = self.directory();
        let mut members: BTreeMap<&str, Vec<Allotment>> =
            directory.organizations.keys().map(|name| (name.as_str(), Vec::new())).collect();
        let excess = gauges.family(
            "identities_over_gpu_quota",
            "Identities whose servers hold more GPUs than their quota",
        );
        let unread = gauges.family("identities_unmetered", "Identities whose usage cannot be read");
        for region in self.catalog.clouds() {
            excess.add(&[("region", &region.meta.id)], 0.0);
            unread.add(&[("region", &region.meta.id)], 0.0);
        }
        for region in self.meter.unread().into_iter().flatten() {
            unread.add(&[("region", &region)], 1.0);
        }
        for record in records {
            if record.gpus.excess().is_some() {
                excess.add(&[("region", &record.region)], 1.0);
            }
            let own = record.organization.as_deref().filter(|_| record.peer.is_none());
            if let Some(members) = own.and_then(|name| members.get_mut(name)) {
                members.push(Allotment::of(record));
            }
        }

        let valid = gauges.family("organization_valid", "1 if an Organization is valid");
        let count = gauges.family("organization_identities", "An organization's identities");
        let most = gauges.family("organization_identities_limit", "Its limit on them");
        let limit = gauges.family("organization_gpus_limit", "An organization's limit on GPUs");
        let allotted =
            gauges.family("organization_gpus_allotted", "The GPUs that count against that limit");
        let in_use =
            gauges.family("organization_gpus_in_use", "The GPUs that its servers and pools hold");
        let pool_count = gauges.family("organization_pools", "Its HTCondor pools");
        let book = self.holds.as_ref().and_then(|holds| holds.peek().ok()).unwrap_or_default();
        for (name, members) in members {
            let holds = book.allotments(name, Timestamp::now());
            let own_pools = pools.into_iter().flatten().filter(|(owner, _)| owner == name);
            let own_pools = Vec::from_iter(own_pools.map(|(_, pool)| pool));
            let counted = Allotment::joined(members.iter().chain(&holds).chain(own_pools.clone()));
            let (own, limits) = (("organization", name), directory.limits(name).ok().flatten());
            valid.add(&[own], limits.is_some().into());
            count.add(&[own], members.len() as f64);
            limits
                .and_then(|it| it.identities)
                .into_iter()
                .for_each(|it| most.add(&[own], it.into()));
            if pools.is_none() {
                continue;
            }
            pool_count.add(&[own], own_pools.len() as f64);
            let gpus = limits.and_then(|it| it.gpus.as_ref());
            let used = counted.iter().flat_map(|it| it.gpus_in_use.keys().map(String::as_str));
            let models =
                BTreeSet::from_iter(used.chain(gpus.into_iter().flat_map(|it| it.models())));
            for model in models.into_iter().map(Some).chain([None]) {
                let labels = [own, ("model", model.unwrap_or(ALL))];
                let held = |it: &Allotment| {
                    model.map_or(gpu_quota::total(&it.gpus_in_use), |model| {
                        gpu_quota::count_of(&it.gpus_in_use, model)
                    })
                };
                let users = members.iter().chain(own_pools.iter().copied());
                in_use.add(&labels, users.map(held).sum::<u64>() as f64);
                allotted.add(&labels, counted.iter().map(|it| it.takes(model)).sum::<u64>() as f64);
                if let Some(gpus) = gpus {
                    limit.add(
                        &labels,
                        model.map_or(gpus.total(), |model| gpus.most_of(model)) as f64,
                    );
                }
            }
        }
    }

    /// Only the leader gives these, as they take a while to add up.
    pub async fn observe_usage(&self, gauges: &mut Gauges) {
        let (meter, directory) = (self.meter.clone(), self.directory());
        let report = move || {
            let month =
                Window::new(&UsageQuery::default(), Timestamp::now(), meter.timing.retention)
                    .ok()?;
            meter.report(&Actor::daemon().caller, month, None, &directory).ok()
        };
        let Some(usage) = Priority::High.compute(report).await else { return };
        let servers = gauges
            .family("usage_server_seconds", "Server time since the start of the month in UTC");
        let gpus = gauges.family("usage_gpu_seconds", "GPU time since then");
        for it in usage.organizations {
            let own = [
                ("organization", it.name.as_deref().unwrap_or_default()),
                ("hub", it.peer.as_deref().unwrap_or_default()),
            ];
            servers.add(&own, it.hours.server_hours * HOUR);
            gpus.add(
                &[own[0], own[1], ("model", ALL)],
                it.hours.gpu_hours.values().sum::<f64>() * HOUR,
            );
            for (model, hours) in &it.hours.gpu_hours {
                gpus.add(&[own[0], own[1], ("model", model)], hours * HOUR);
            }
        }
    }
}
