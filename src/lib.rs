//! regiond tells cluster tools which flavors and images of a cloud are fit to use and where there is
//! capacity. It also gives each cluster its own project, user and application credential.
//!
//! Its interfaces are the command line, the HTTP API and the custom resources. This library exists
//! to serve the binary, and exports only its entry point.
//!
//! # How data flows
//!
//! ```text
//!  manifests ──► backend ──► catalog ◄── provider ◄── clouds and clusters
//!                   │           ▲  │
//!                   └─► peering ┘  ▼
//!  other sites ◄──────────┴──── regions ◄── server ◄── callers
//!                                  │
//!           records ◄─────────  identity ──► clouds
//! ```
//!
//! 1. A `backend` watches the manifests, in a Kubernetes namespace or in a folder.
//! 2. The `catalog` runs one task for each Region. The task reads the cloud through its `provider`
//!    and publishes an immutable snapshot. `peering` does the same for the regions of other sites.
//! 3. The `server` authenticates a request and passes it to `regions`, which decides whether the
//!    caller may use that region. A listing is answered from the snapshot, so it waits for no cloud.
//! 4. Work on an identity goes to `identity` if the region is ours, or else to the region's own site.
//!
//! # Layers
//!
//! A module may import only those that are listed below it. `tests/layers.rs` reads this list, and
//! fails if one does otherwise.

// The commands.
mod cli;

// Flags, wiring and shutdown.
mod daemon;

// HTTP, authentication and the console.
mod server;

// Where manifests and records live.
mod backend;

// Who may use a region, and whether a call is local or relayed.
mod regions;

// Hubs and sites.
mod peering;

// Making, changing and deleting identities.
mod identity;

// What identities have used.
mod usage;

// HTCondor pools, as Kubernetes objects.
mod htcondor;

// The kinds of region.
mod provider;

// What each region offers.
mod catalog;

// The traits by which the modules above reach each other and the outside.
mod ports;

// The custom resources.
mod manifest;

// The JSON of the API.
mod wire;

// Plumbing that knows nothing of regions.
mod support;

// Logs, metrics and traces.
mod telemetry;

// The rules, with no async, clock or I/O.
mod domain;

pub use cli::main;
