//! The kinds of region. Each is one folder that implements [`Provider`](crate::catalog::Provider).

mod declare;
mod kubernetes;
pub mod openstack;

pub use self::declare::declare;
use crate::catalog::{Driver, driver_of};
use crate::domain::region::ProviderKind;

/// The only place that maps a kind of region to its code.
pub fn driver(kind: ProviderKind) -> &'static dyn Driver {
    match kind {
        ProviderKind::OpenStack => driver_of::<openstack::OpenStack>(),
        ProviderKind::Kubernetes => driver_of::<kubernetes::Kubernetes>(),
    }
}

#[cfg(test)]
mod tests;
