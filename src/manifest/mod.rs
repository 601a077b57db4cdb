//! The custom resources, and their translation into checked domain types.
//!
//! A folder of manifests and a Kubernetes API both deliver plain JSON values here, so the two
//! modes accept and refuse exactly the same Regions.

pub mod capacity;
mod condition;
pub mod declare;
pub mod declare_peer;
mod definitions;
pub mod identity;
pub mod kubernetes;
pub mod peer;
pub mod region;
mod secret;
mod unknown_fields;
pub mod urls;

pub use crate::provider::openstack::settings::ca_bundle;
pub use condition::{available, peer_conditions, ready, suspended};
pub use declare::declare;
pub use declare_peer::{PIN_ANNOTATION, check_peer_name, declare_peer, peer_endpoint, pinned_site};
pub use definitions::definitions;
pub use secret::SecretData;
pub use urls::endpoint;

/// The API group of every resource.
pub const GROUP: &str = "region.unikorn-cloud.org";
/// The `apiVersion` of every resource.
pub const API_VERSION: &str = "region.unikorn-cloud.org/v1alpha1";
/// The label that holds a display name.
pub const NAME_LABEL: &str = "unikorn-cloud.org/name";
/// The annotation that holds a description.
pub const DESCRIPTION_ANNOTATION: &str = "unikorn-cloud.org/description";

#[cfg(test)]
mod tests;
