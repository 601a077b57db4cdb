//! Where manifests and records live.

pub mod kube;
pub mod local;
#[cfg(feature = "store-faults")]
pub mod store_faults;
