//! What the services need from the outside world. The edges implement these.

mod auth;
mod cloud;
#[cfg(test)]
pub mod contract;
mod delivery;
mod holds;
mod inventories;
mod pools;
mod site;
mod store;
mod usage;

pub use auth::*;
pub use cloud::*;
pub use delivery::*;
pub use holds::*;
pub use inventories::*;
pub use pools::*;
pub use site::*;
pub use store::*;
pub use usage::*;
