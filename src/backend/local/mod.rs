//! Running without a cluster: manifests in a folder, and records in an embedded store.

pub mod contents;
mod folder;
mod lines;
mod manifest;
mod pins;
mod source;
mod store;
mod store_file;
mod witness;

pub use folder::Folder;
pub use pins::Pins;
pub use store::EmbeddedStore;
