//! The custom resources: their schemas, and the checks that do not depend on a provider.
//!
//! A folder of manifests and a Kubernetes API both deliver plain JSON values, so the two modes
//! accept and refuse exactly the same resources.

pub mod capacity;
pub mod claim;
mod condition;
mod declare_peer;
mod definitions;
pub mod fields;
pub mod htcondor;
pub mod hub;
pub mod identity;
pub mod kubernetes;
pub mod ledger;
pub mod organization;
mod parse;
pub mod peer;
pub mod region;
mod route;
mod secret;
pub mod unknown_fields;
pub mod urls;

pub use condition::{available, finished, peer_condition, ready, unavailable};
pub use declare_peer::{
    PIN_ANNOTATION, check_peer_name, declare_peer, declare_peer_spec, pinned_site,
};
pub use definitions::definitions;
pub use fields::ca_bundle;
pub use parse::parse;
pub use route::peer_endpoint;
pub use secret::{OtherSecrets, SecretData};
pub use urls::endpoint;

/// The API group of every resource.
pub const GROUP: &str = "region.unikorn-cloud.org";
/// The `apiVersion` of every resource.
pub const API_VERSION: &str = "region.unikorn-cloud.org/v1alpha1";
/// The label that holds a display name.
pub const NAME_LABEL: &str = "unikorn-cloud.org/name";
/// The annotation that holds a description.
pub const DESCRIPTION_ANNOTATION: &str = "unikorn-cloud.org/description";
