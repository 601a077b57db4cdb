//! The drift check's report on the wire.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::deletion::Report;
use crate::domain::identity::{Identity, Part, Phase};
use crate::domain::quota::QuotaChange;
use crate::domain::text::enumerate;

/// Where the records and the cloud disagree.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Drift {
    pub observed_time: Timestamp,
    /// This installation's ID.
    pub installation: String,
    /// What the store had lost when the daemon started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub store_warning: Option<String>,
    /// Our projects and users that have no record.
    pub orphans: Vec<Orphan>,
    /// Identities that the cloud does not hold as they were made.
    pub damaged: Vec<Damaged>,
    /// Identities of which it could not tell.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchecked: Vec<Unchecked>,
    /// Other installations with projects or users in this domain. They are never touched.
    pub other_installations: Vec<String>,
    /// Regions that are gone but left projects or users in this domain. Restore one to audit it.
    pub removed_regions: Vec<String>,
}

/// What remains in the cloud of an identity that has no record.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Orphan {
    /// The ID that the identity had.
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<String>,
}

/// An orphan, with what its deletion removed or would remove.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct OrphanDeletion {
    #[serde(flatten)]
    pub orphan: Orphan,
    #[serde(flatten)]
    pub report: Report,
}

/// An identity that the cloud does not hold as it was made.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Damaged {
    pub id: String,
    pub missing: Vec<Part>,
    /// What someone other than regiond has disabled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disabled: Vec<Part>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_quotas: Vec<QuotaChange>,
}

impl Damaged {
    /// `None` for an identity that is whole, or is not in use.
    pub fn of(record: &Identity) -> Option<Self> {
        let (missing, disabled) = (record.missing.clone(), record.disabled_by_others());
        let changed_quotas = record.changed_quotas.clone();
        let is_whole = missing.is_empty() && disabled.is_empty() && changed_quotas.is_empty();
        (!is_whole && record.phase == Phase::Provisioned).then(|| Self {
            id: record.id.clone(),
            missing,
            disabled,
            changed_quotas,
        })
    }

    /// Whether its credentials have stopped working.
    pub fn is_fatal(&self) -> bool {
        !self.missing.is_empty() || !self.disabled.is_empty()
    }

    /// The worst of it, and what to do.
    pub fn message(&self) -> String {
        let and = |parts: &[Part]| Vec::from_iter(parts.iter().map(Part::to_string)).join(" and ");
        if !self.missing.is_empty() {
            format!(
                "the cloud no longer has its {}; delete it and make another",
                and(&self.missing)
            )
        } else if !self.disabled.is_empty() {
            format!(
                "Keystone has its {} disabled, so none of its credentials works; a cloud admin \
                 can enable it again",
                and(&self.disabled)
            )
        } else {
            format!(
                "its quotas were changed in the cloud: {}; set them again with `regiond identity \
                 update --reset-quotas`",
                enumerate(&self.changed_quotas)
            )
        }
    }
}

/// An identity that a drift check could not check.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Unchecked {
    pub id: String,
    /// The cause.
    pub message: String,
}
