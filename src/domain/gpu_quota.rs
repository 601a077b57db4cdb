//! An amount of GPUs that may be used: in all, or by model.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::card::Name;
use super::gpu::Hardware;
use super::text::{enumerate, excerpt};

/// The model of GPUs whose descriptor names none.
pub const UNKNOWN_MODEL: &str = "unknown";

/// GPUs by model.
pub type GpuCounts = BTreeMap<String, u32>;

/// A number of GPUs of any model, or a number for each model. A model that is left out gets none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "write GPUs as a number, or by model like {H100: 8, A100: 4}")]
pub enum GpuQuota {
    Any(u32),
    ByModel(BTreeMap<String, u32>),
}

/// Kubernetes has no schema for a number or a map.
impl JsonSchema for GpuQuota {
    fn schema_name() -> Cow<'static, str> {
        "GpuQuota".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}

impl GpuQuota {
    pub const NONE: Self = Self::Any(0);

    /// With each whole card under its usual name, and without the models that get none.
    pub fn normalized(self) -> Self {
        let Self::ByModel(stated) = self else { return self };
        let mut counts = GpuCounts::new();
        for (model, count) in stated.into_iter().filter(|(_, count)| *count > 0) {
            add(&mut counts, &usual_name(&model), count);
        }
        if counts.is_empty() { Self::NONE } else { Self::ByModel(counts) }
    }

    pub fn total(&self) -> u64 {
        match self {
            Self::Any(count) => (*count).into(),
            Self::ByModel(counts) => total(counts),
        }
    }

    /// The most that it allows of one model.
    pub fn most_of(&self, model: &str) -> u64 {
        match self {
            Self::Any(count) => (*count).into(),
            Self::ByModel(counts) => count_of(counts, model),
        }
    }

    pub fn models(&self) -> impl Iterator<Item = &str> {
        let counts = if let Self::ByModel(counts) = self { Some(counts) } else { None };
        counts.into_iter().flat_map(|counts| counts.keys().map(String::as_str))
    }

    /// Whether it allows all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Any(_), _) => other.total() <= self.total(),
            (Self::ByModel(_), Self::Any(count)) => *count == 0,
            (Self::ByModel(_), Self::ByModel(_)) => {
                other.models().all(|model| other.most_of(model) <= self.most_of(model))
            }
        }
    }

    /// Whether asking for this may have given `granted`. A number can be granted as one model.
    pub fn is_met_by(&self, granted: &Self) -> bool {
        let is_narrowed = matches!(self, Self::Any(_)) && granted.models().count() == 1;
        self.covers(granted)
            && (granted.covers(self) || is_narrowed && self.total() == granted.total())
    }
}

impl fmt::Display for GpuQuota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any(count) => write!(f, "{count}"),
            Self::ByModel(counts) => {
                let each =
                    counts.iter().map(|(model, count)| format!("{count} {}", excerpt(model)));
                f.write_str(&enumerate(&Vec::from_iter(each)))
            }
        }
    }
}

/// An identity's GPUs, as its record has them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct IdentityGpus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota: Option<GpuQuota>,
    /// Whether Nova was seen to be set up to refuse a server that would pass the quota.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub enforced: bool,
    /// Why it is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap: Option<String>,
    /// What its servers held when its usage was last read.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub in_use: GpuCounts,
}

impl IdentityGpus {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Notes why Nova does not enforce the quota, or that it does.
    pub fn set_gap(&mut self, gap: Option<String>) {
        self.enforced = gap.is_none();
        self.gap = gap;
    }

    /// Says so, if its servers hold more than the quota allows.
    pub fn excess(&self) -> Option<String> {
        let in_use = GpuQuota::ByModel(self.in_use.clone());
        let quota = self.quota.as_ref().filter(|quota| !quota.covers(&in_use))?;
        Some(format!(
            "its servers hold {in_use}, and its quota of GPUs is {quota}; delete or shelve \
             servers, or raise quotas.gpus"
        ))
    }
}

/// A Region's rules for the GPU quotas of new identities.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GpuPolicy {
    pub default: Option<GpuQuota>,
    pub ceiling: Option<GpuQuota>,
}

impl GpuPolicy {
    /// `is_limited` says that an organization's limit bounds the quota. Something must, since a quota
    /// can raise the cloud's own limit.
    pub fn check(&self, quota: &GpuQuota, is_limited: bool) -> Result<(), String> {
        match self.ceiling.as_ref().or(self.default.as_ref().filter(|_| !is_limited)) {
            Some(ceiling) if !ceiling.covers(quota) => Err(format!(
                "the gpus quota of {quota} is above this region's ceiling of {ceiling}"
            )),
            None if !is_limited && quota.total() > 0 => {
                Err("this region has no ceiling for the gpus quota, so it cannot be requested; an \
                 operator can set identity.quotas.ceiling.gpus"
                    .to_owned())
            }
            _ => Ok(()),
        }
    }
}

/// The name under which quotas and usage count these GPUs. A share never counts as its card.
pub fn model_of(hardware: &Hardware) -> String {
    match hardware.model.as_deref() {
        None => UNKNOWN_MODEL.to_owned(),
        Some(model) if hardware.is_share && hardware.name.whole_card().is_some() => {
            format!("{}-share", usual_name(model))
        }
        Some(model) => usual_name(model),
    }
}

fn usual_name(model: &str) -> String {
    Name::parse(model).whole_card().map_or(model.trim(), |card| card.model).to_owned()
}

pub fn add(counts: &mut GpuCounts, model: &str, more: u32) {
    let count = counts.entry(model.to_owned()).or_default();
    *count = count.saturating_add(more);
}

pub fn total(counts: &GpuCounts) -> u64 {
    counts.values().copied().map(u64::from).sum()
}

pub fn count_of(counts: &GpuCounts, model: &str) -> u64 {
    let named = counts.iter().filter(|(name, _)| name.eq_ignore_ascii_case(model));
    named.map(|(_, count)| u64::from(*count)).sum()
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn quota(yaml: &str) -> GpuQuota {
        serde_saphyr::from_str::<GpuQuota>(yaml).unwrap().normalized()
    }

    #[test]
    fn each_name_of_a_card_is_one_model_and_a_share_is_another() {
        assert_eq!(quota("{h100: 1, NVIDIA-H100-80GB-HBM3: 2, A100: 0}"), quota("{H100: 3}"));
        let card = Hardware::new(None, Some("a100".into()), None);
        assert_eq!(model_of(&card), "A100");
        let share = model_of(&card.sharing(true));
        assert_eq!(quota("{A100: 8}").most_of(&share), 0);
        assert_eq!(quota(&format!("{{{share}: 8}}")).most_of(&share), 8);
    }

    #[test]
    fn a_number_covers_any_model_and_a_list_only_its_own() {
        for (larger, smaller, expected) in [
            ("4", "{H100: 2, A100: 2}", true),
            ("3", "{H100: 2, A100: 2}", false),
            ("{H100: 8}", "{h100: 8}", true),
            ("{H100: 8}", "{A100: 1}", false),
            ("{H100: 8}", "1", false),
            ("{H100: 8}", "0", true),
        ] {
            assert_eq!(quota(larger).covers(&quota(smaller)), expected, "{larger} {smaller}");
        }
    }

    #[test]
    fn a_number_that_was_granted_as_one_model_is_not_asked_for_again() {
        assert!(quota("4").is_met_by(&quota("{H100: 4}")));
        assert!(!quota("4").is_met_by(&quota("{H100: 2}")));
        assert!(!quota("{H100: 4}").is_met_by(&quota("4")));
    }

    #[test]
    fn a_quota_needs_a_ceiling_or_a_limit_unless_it_is_zero() {
        let open = GpuPolicy::default();
        assert!(open.check(&quota("1"), false).unwrap_err().contains("no ceiling"));
        assert_eq!(
            (open.check(&quota("0"), false), open.check(&quota("9"), true)),
            (Ok(()), Ok(()))
        );
        let capped = GpuPolicy { ceiling: Some(quota("8")), default: None };
        assert!(capped.check(&quota("9"), true).unwrap_err().contains("ceiling of 8"));
    }
}
