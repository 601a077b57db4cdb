//! regiond tells cluster tools which flavors and images of an OpenStack cloud are fit to use, and
//! gives each cluster its own project, user and application credential.
//!
//! Its interfaces are the command line, the HTTP API and the custom resources. This library exists
//! to serve the binary, and exports only its entry point.
//!
//! A module imports only from the layers below it, and edges do not import each other.

// Assembly
mod backend;
mod cli;
mod daemon;
mod manifest;
mod provider;
mod server;
mod support;
mod wire;

// Edges

// Services
mod catalog;
mod identity;
mod peering;

// Contracts
mod ports;
mod telemetry;

// Rules
mod domain;

pub use cli::main;
