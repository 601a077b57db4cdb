//! An organization's limits, held against what its identities have.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::gpu_quota::{self, GpuCounts, GpuQuota};
use super::identity::Identity;
use super::text::{enumerate, excerpt};

/// The most that an organization may have, over all regions. What is left out has no limit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ToSchema)]
pub struct Limits {
    /// The number of identities.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identities: Option<u32>,
    /// The sum of its identities' GPU quotas: a number, or one for each model that it may use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus: Option<GpuQuota>,
}

/// What one identity, hold or pool takes of its organization's limits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Allotment {
    pub id: String,
    pub name: String,
    pub region: String,
    /// Its quota.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus: Option<GpuQuota>,
    /// What its servers hold. Where that is more than its quota, it counts instead.
    #[serde(default, skip_serializing_if = "GpuCounts::is_empty")]
    #[schema(value_type = std::collections::BTreeMap<String, u32>)]
    pub gpus_in_use: GpuCounts,
    /// For a hub, a hash of the `Idempotency-Key` that made it, so that a retry is not counted twice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip)]
    pub holder: Holder,
}

/// What has an allotment. Only identities count against the limit on their number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Holder {
    #[default]
    Identity,
    /// It has the ID of its identity, if it has one, and what that will have in use.
    Hold,
    /// An HTCondor pool.
    Pool,
}

impl Allotment {
    pub fn of(record: &Identity) -> Self {
        Self {
            id: record.id.clone(),
            name: record.name.clone(),
            region: record.region.clone(),
            gpus: record.gpus.quota.clone(),
            gpus_in_use: record.gpus.in_use.clone(),
            ..Self::default()
        }
    }

    /// Makes one of each identity and its hold, which counts as whichever takes more.
    pub fn joined<'a>(all: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let (holds, mut joined): (Vec<_>, Vec<_>) =
            all.into_iter().cloned().partition(|it| it.is_hold());
        for hold in holds {
            let Some(identity) = joined.iter_mut().find(|it| it.is(&hold)) else {
                joined.push(hold);
                continue;
            };
            for (model, held) in hold.gpus_in_use {
                let count = identity.gpus_in_use.entry(model).or_default();
                *count = held.max(*count);
            }
        }
        joined
    }

    /// The GPUs that it takes of one model, or of all.
    pub fn takes(&self, model: Option<&str>) -> u64 {
        let quota = self.gpus.as_ref().unwrap_or(&GpuQuota::NONE);
        match (model, quota) {
            (Some(model), _) => {
                quota.most_of(model).max(gpu_quota::count_of(&self.gpus_in_use, model))
            }
            (None, GpuQuota::Any(_)) => quota.total().max(gpu_quota::total(&self.gpus_in_use)),
            (None, GpuQuota::ByModel(_)) => {
                let beyond = |(model, count): (&String, &u32)| {
                    u64::from(*count).saturating_sub(quota.most_of(model))
                };
                quota.total() + self.gpus_in_use.iter().map(beyond).sum::<u64>()
            }
        }
    }

    fn is_hold(&self) -> bool {
        self.holder == Holder::Hold
    }

    fn is(&self, other: &Self) -> bool {
        // A claim may be applied for another region than its hold's, and a pool's region can be renamed.
        if self.holder != Holder::Identity || other.is_hold() {
            return self.id == other.id;
        }
        self.region == other.region
            && (self.id == other.id || self.key.is_some() && self.key == other.key)
    }

    fn label(&self) -> String {
        format!("{} in {}", excerpt(&self.name), self.region)
    }
}

impl Limits {
    /// The quota for an identity that asks for `asked`. Under a limit, none means no GPUs.
    pub fn settle(&self, asked: Option<GpuQuota>) -> Result<Option<GpuQuota>, String> {
        let Some(limit) = &self.gpus else { return Ok(asked) };
        Ok(Some(match (asked.unwrap_or(GpuQuota::NONE), &Vec::from_iter(limit.models())[..]) {
            (GpuQuota::Any(count @ 1..), [only]) => {
                GpuQuota::ByModel([((*only).to_owned(), count)].into())
            }
            (GpuQuota::Any(count @ 1..), [first, ..]) => {
                return Err(format!(
                    "the organization's limit is by model ({limit}), so give the gpus quota by \
                     model too, such as {count} for {first}"
                ));
            }
            (asked, _) => asked,
        }))
    }

    /// Whether `wanted` may join `all`, or replace itself there. What does not grow is never refused.
    pub fn check(
        &self,
        organization: &str,
        all: &[Allotment],
        wanted: &Allotment,
    ) -> Result<(), String> {
        let (before, others): (Vec<_>, Vec<_>) = all.iter().partition(|it| it.is(wanted));
        let is_new = wanted.holder == Holder::Identity && before.iter().all(|it| it.is_hold());
        let identities = Vec::from_iter(others.iter().filter(|it| it.holder == Holder::Identity));
        if let Some(limit) = self.identities.filter(|it| is_new && identities.len() >= *it as usize)
        {
            let names = enumerate(&Vec::from_iter(identities.iter().map(|it| it.label())));
            return Err(format!(
                "the organization {organization} has a limit of {limit} identities, and has {} \
                 ({names}); delete one, or ask an operator for more",
                identities.len()
            ));
        }
        let Some(limit) = &self.gpus else { return Ok(()) };
        let models = wanted.gpus.iter().flat_map(GpuQuota::models).chain(limit.models());
        let held = wanted.gpus_in_use.keys().filter(|_| wanted.is_hold()).map(String::as_str);
        let models: BTreeSet<Option<&str>> = match limit {
            GpuQuota::Any(_) => [None].into(),
            GpuQuota::ByModel(_) => models.chain(held).map(Some).collect(),
        };
        let kept = before.iter().copied().filter(|it| it.is_hold() != wanted.is_hold());
        let after = Allotment::joined(kept.chain([wanted]));
        let (before, others) = (Allotment::joined(before), Allotment::joined(others));
        for model in models {
            let most = model.map_or(limit.total(), |model| limit.most_of(model));
            let takes = |all: &[Allotment]| all.iter().map(|it| it.takes(model)).sum::<u64>();
            let (asked, taken) = (takes(&after), takes(&others));
            if asked + taken > most && asked > before.first().map_or(0, |it| it.takes(model)) {
                let mut holders = Vec::from_iter(others.iter().filter(|it| it.takes(model) > 0));
                holders.sort_by_key(|it| std::cmp::Reverse(it.takes(model)));
                let holders =
                    holders.iter().map(|it| format!("{} by {}", it.takes(model), it.label()));
                let holders = enumerate(&Vec::from_iter(holders));
                let holders = if taken > 0 { format!(" ({holders})") } else { holders };
                let has = |kind| others.iter().any(|it| it.holder == kind && it.takes(model) > 0);
                let release = if has(Holder::Hold) { ", or release a hold" } else { "" };
                let shrink = if has(Holder::Pool) { ", or shrink a pool" } else { "" };
                let kind = model.map(|model| format!("{} ", excerpt(model))).unwrap_or_default();
                return Err(format!(
                    "the organization {organization} has a limit of {most} {kind}GPUs, and {taken} \
                     are in use{holders}, so {asked} more do not fit; ask for fewer, or lower \
                     another identity's quota{release}{shrink}"
                ));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::gpu_quota::tests::quota;

    fn allotment(name: &str, gpus: &str) -> Allotment {
        let (id, name, region) = (name.to_owned(), name.to_owned(), "r".to_owned());
        Allotment { id, name, region, gpus: Some(quota(gpus)), ..Allotment::default() }
    }

    fn check(limit: &str, all: &[Allotment], wanted: Allotment) -> String {
        let limits = Limits { identities: Some(3), gpus: Some(quota(limit)) };
        limits.check("acme", all, &wanted).err().unwrap_or_default()
    }

    #[test]
    fn a_refusal_gives_the_limit_what_is_in_use_and_by_whom() {
        let all = [allotment("a", "4"), allotment("b", "{H100: 8}")];
        assert_eq!(check("16", &all, allotment("c", "4")), "");
        let refusal = check("16", &all, allotment("c", "5"));
        assert!(
            refusal.contains("limit of 16 GPUs, and 12 are in use (8 by b in r, 4 by a in r)"),
            "{refusal}"
        );
        let full = [&all[..], &[allotment("c", "0")]].concat();
        assert!(check("16", &full, allotment("d", "0")).contains("limit of 3 identities"));
        assert_eq!(check("16", &full, allotment("c", "4")), "");
    }

    #[test]
    fn a_quota_of_any_model_counts_against_each_and_an_unlisted_model_gets_none() {
        let (limit, all) = ("{H100: 8, A100: 8}", [allotment("a", "4")]);
        assert_eq!(check(limit, &all, allotment("b", "{H100: 4, A100: 4}")), "");
        assert!(check(limit, &all, allotment("b", "{A100: 5}")).contains("limit of 8 A100 GPUs"));
        assert!(check(limit, &[], allotment("b", "{T4: 1}")).contains("limit of 0 T4 GPUs"));
    }

    #[test]
    fn gpus_that_run_beyond_a_lowered_quota_still_count_and_shrinking_is_always_allowed() {
        let lowered = Allotment { gpus_in_use: [("H100".into(), 8)].into(), ..allotment("a", "0") };
        assert!(check("8", &[lowered], allotment("b", "1")).contains("8 by a"));
        assert_eq!(check("2", &[allotment("a", "8")], allotment("a", "6")), "");
    }

    #[test]
    fn changing_the_model_does_not_free_the_gpus_that_run() {
        let running =
            |gpus| Allotment { gpus_in_use: [("H100".into(), 8)].into(), ..allotment("a", gpus) };
        assert!(
            check("8", &[running("{H100: 8}")], running("{A100: 8}"))
                .contains("16 more do not fit")
        );
    }

    fn hold(id: &str, gpus: u32) -> Allotment {
        let gpus_in_use = [("H100".into(), gpus)].into();
        Allotment { gpus: None, gpus_in_use, holder: Holder::Hold, ..allotment(id, "0") }
    }

    #[test]
    fn a_hold_counts_as_gpus_and_not_as_an_identity() {
        let all = [hold("a", 4), hold("b", 2), hold("c", 2)];
        assert_eq!(check("8", &all, allotment("d", "0")), "");
        assert!(check("8", &all, allotment("d", "1")).contains("release a hold"));
        assert!(check("8", &all, hold("d", 1)).contains("8 are in use"));
        assert_eq!(check("8", &all, hold("a", 4)), "");
        assert!(check("{A100: 8}", &[], hold("a", 1)).contains("limit of 0 H100 GPUs"));
    }

    #[test]
    fn a_pool_counts_as_gpus_and_not_as_an_identity() {
        let pool = |id, gpus| Allotment { holder: Holder::Pool, ..allotment(id, gpus) };
        let pools = [pool("a", "4"), pool("b", "2"), pool("c", "2")];
        assert_eq!(check("8", &pools, allotment("d", "0")), "");
        assert!(check("8", &pools, allotment("d", "1")).contains("shrink a pool"));
        let identities = ["a", "b", "c"].map(|id| allotment(id, "2"));
        assert_eq!(check("8", &identities, pool("d", "2")), "");
        assert!(check("8", &identities, pool("d", "3")).contains("6 are in use"));
    }

    #[test]
    fn a_hold_and_its_identity_count_once_and_never_block_each_other() {
        let elsewhere = Allotment { region: "other".into(), ..allotment("a", "8") };
        assert_eq!(check("8", &[hold("a", 8)], elsewhere), "");
        assert_eq!(check("8", &[allotment("a", "{H100: 8}")], hold("a", 8)), "");
        assert!(check("8", &[allotment("a", "8")], hold("a", 9)).contains("9 more do not fit"));
        let both = [hold("a", 8), allotment("a", "6")];
        assert_eq!(check("12", &both, allotment("b", "4")), "");
        assert!(check("12", &both, allotment("b", "5")).contains("8 by a"));
    }

    #[test]
    fn under_a_limit_no_quota_is_no_gpus_and_a_number_needs_one_model() {
        let settle = |limit, asked: Option<&str>| {
            Limits { identities: None, gpus: Some(quota(limit)) }.settle(asked.map(quota))
        };
        assert_eq!(settle("8", None), Ok(Some(quota("0"))));
        assert_eq!(settle("{H100: 8}", Some("2")), Ok(Some(quota("{H100: 2}"))));
        assert!(settle("{H100: 8, A100: 1}", Some("2")).is_err());
    }
}
