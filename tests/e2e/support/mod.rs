//! What the tests share.

pub mod api;
pub mod daemon;
pub mod furnish;
pub mod lab;
pub mod proxy;
pub mod rig;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use api::{Api, Reply, names};
pub use daemon::Daemon;
pub use lab::{Admin, Domain, Service};
pub use proxy::{Action, Proxy};
pub use rig::{Identity, Rig};
pub use serde_json::{Value, json};

/// A file of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}")).to_owned()
}

pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{}", uuid::Uuid::new_v4().simple())
}

/// Waits for a state. The limit only keeps a failure from hanging; it measures nothing.
pub async fn eventually<F: Future<Output = bool>>(what: &str, mut holds: impl FnMut() -> F) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < Duration::from_secs(120), "still waiting until {what}");
        tokio::time::sleep((started.elapsed() / 10).max(Duration::from_millis(30))).await;
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
