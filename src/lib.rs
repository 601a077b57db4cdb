//! regiond tells cluster tools which flavors and images of an OpenStack cloud are fit to use, and
//! gives each cluster its own project, user and application credential.
//!
//! Its interfaces are the command line, the HTTP API and the custom resources. This library exists
//! to serve the binary, and exports only its entry point.
//!
//! A module imports only from the layers below it, and edges do not import each other.

// Assembly
mod cli;
mod config;
mod daemon;

// Edges
mod auth;
mod authority;
mod cluster;
mod http;
mod kubernetes;
mod openstack;
mod peer;
mod standalone;
#[cfg(feature = "store-faults")]
mod store_faults;

// Services
mod catalog;
mod identity;
mod peering;

// Contracts
mod api;
mod background;
mod backoff;
mod bounded;
mod crd;
mod newer;
mod ports;
mod reload;
mod roster;
mod telemetry;
mod tls;
mod yaml;

// Rules
mod domain;

pub use cli::main;
