//! The hub's side of a peering.

mod budget;
pub mod call;
mod contents;
pub mod http;
mod link;
mod offer;
pub mod peer;
pub mod pinning;
mod pins;
pub mod puller;
mod regions;
pub mod tunnels;
