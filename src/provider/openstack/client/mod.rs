//! A thin client for OpenStack's services.

pub mod address;
pub mod call;
mod endpoints;
pub mod lockout;
pub mod paging;
pub mod session;
mod throttle;
pub mod transport;
pub mod trust;
mod workload_ca;
