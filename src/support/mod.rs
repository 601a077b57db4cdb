//! Plumbing that knows nothing of regions.

pub mod authority;
pub mod background;
pub mod backoff;
pub mod bounded;
pub mod changes;
pub mod coalesce;
pub mod http;
pub mod interner;
pub mod newer;
pub mod packed;
pub mod periodic;
pub mod relay;
pub mod reloaded;
pub mod shares;
pub mod supervisor;
pub mod tls;
pub mod tunnel;
pub mod unasked;
pub mod watch_files;
pub mod yaml;
