//! The built binary, driven as a user would drive it, against real OpenStack services and a
//! real Kubernetes API server.
//!
//! `make test` starts the services. Each test has a Keystone domain of its own.

#![allow(clippy::unwrap_used)]

mod access;
mod addresses;
mod adoption;
mod authentication;
mod capacity;
mod catalog;
mod chart;
mod claims;
mod clouds;
mod cluster;
mod cluster_api;
mod cluster_proxy;
mod commands;
mod console;
mod credentials;
mod deletion;
mod drift;
mod exactly_once;
mod expiry;
mod faults;
mod gitops;
mod gpus;
mod health;
mod holds;
mod identities;
mod kubernetes;
mod leaks;
mod limits;
mod lists;
mod load;
mod logins;
mod manifests;
mod monitoring;
mod newer;
mod operations;
mod organizations;
mod paging;
mod peering;
mod placement;
mod pools;
mod pull;
mod quotas;
mod replicas;
mod restarts;
mod restores;
mod roles;
mod services;
mod setup;
mod signing;
mod sites;
mod store;
mod support;
mod updates;
