//! The hub's side of a peering.

pub mod call;
pub mod http;
mod offer;
pub mod peer;
mod pinning;
mod pins;
pub mod puller;
mod regions;
