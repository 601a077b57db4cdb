//! One controller for each kind of resource.

mod expiry;
mod identity;
mod peer;
mod region;
