//! The built binary, driven as a user would drive it, against real OpenStack services.
//!
//! `make test` starts the services. Each test has a Keystone domain of its own.

#![allow(clippy::unwrap_used)]

mod access;
mod catalog;
mod cleanup;
mod clouds;
mod credentials;
mod drift;
mod exactly_once;
mod faults;
mod identities;
mod manifests;
mod operations;
mod paging;
mod store;
mod support;
