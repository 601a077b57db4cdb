//! The kinds of region.

pub mod kubernetes;
pub mod openstack;
