//! The hub's side of a peering.

pub mod call;
pub mod http;
mod offer;
pub mod peer;
mod pinning;
pub mod puller;
mod regions;
mod relay;
