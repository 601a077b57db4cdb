//! Why a flavor or an image is not advertised.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A flavor or an image that is hidden, and why.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Exclusion {
    /// What is hidden.
    pub kind: Kind,
    /// Its name in the cloud; empty if it has none.
    pub name: String,
    /// Its ID in the cloud.
    pub id: String,
    /// The first rule that it fails.
    pub reason: Reason,
    /// The cause and its fix, for people.
    pub message: String,
}

/// What can be hidden.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = ExclusionKind)]
#[derive(clap::ValueEnum)]
pub enum Kind {
    /// A Nova flavor.
    Flavor,
    /// A Glance image.
    Image,
}

/// The fixed set of reasons, which also label metrics. Later releases may add to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ExclusionReason)]
#[derive(strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    /// The cloud's record lacks a field that is needed.
    Unreadable,
    /// The flavor is disabled.
    Disabled,
    /// The flavor is private.
    Private,
    /// The flavor is not among the selected IDs.
    NotSelected,
    /// The flavor has an excluded extra spec.
    ExcludedExtraSpec,
    /// The flavor has too few CPUs.
    TooFewCpus,
    /// The flavor has too little memory.
    TooLittleMemory,
    /// The flavor has swap.
    HasSwap,
    /// A descriptor captured something other than a whole number.
    InvalidGpuCount,
    /// The Region denies the image by its ID.
    Denied,
    /// The image is not active.
    NotActive,
    /// The image is hidden in Glance.
    Hidden,
    /// The image's visibility is not allowed.
    VisibilityNotAllowed,
    /// The image's owner is not allowed.
    OwnerNotAllowed,
    /// The image lacks a required property.
    MissingProperty,
    /// The image has no signature.
    Unsigned,
    /// No configured key verifies the image's signature.
    InvalidSignature,
    /// A site gave a reason that this release does not know. The message has it.
    #[serde(other)]
    Other,
}

/// A failed rule, before it is tied to an item.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    /// The rule.
    pub reason: Reason,
    /// The cause and its fix.
    pub message: String,
}

impl Reason {
    /// This reason, with its explanation.
    pub fn because(self, message: impl Into<String>) -> Rejection {
        Rejection { reason: self, message: message.into() }
    }
}

impl Rejection {
    /// Ties the rejection to the item that failed.
    pub fn of(self, kind: Kind, id: &str, name: &str) -> Exclusion {
        let Self { reason, message } = self;
        Exclusion { kind, id: id.to_owned(), name: name.to_owned(), reason, message }
    }
}
