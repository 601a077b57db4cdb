//! Running without a cluster: manifests in a folder, and records in an embedded store.

mod folder;
mod manifest;
mod store;
mod store_file;

pub use folder::Folder;
pub use store::EmbeddedStore;
