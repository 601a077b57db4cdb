//! Running without a cluster: manifests in a folder, and records in an embedded store.

mod contents;
mod folder;
mod holds;
mod lines;
mod manifest;
mod settling;
mod source;
mod store;
mod store_file;
mod witness;

pub use folder::Folder;
pub use holds::Holds;
pub use store::EmbeddedStore;
