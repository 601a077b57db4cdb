//! Following files as they change.
//!
//! It polls, which works on every file system and through a ConfigMap mount's swapped links.

mod settling;

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

pub use self::settling::Restless;
use self::settling::Settling;

const POLL_PERIOD: Duration = Duration::from_millis(300);

/// Each file's bytes, or why it cannot be read.
pub type Contents = BTreeMap<String, Result<Vec<u8>, String>>;

/// Files that are followed.
pub trait Files: Send + 'static {
    const RESTLESS: Restless;

    /// Whether anyone still uses them.
    fn is_wanted(&self) -> bool;
    /// `None` if it cannot even be told which files there are. They then count as unchanged.
    fn read(&mut self) -> Option<Contents>;
    fn apply(&mut self, contents: Contents);
}

/// Applies each change from `first` once it has settled, on a thread of its own.
pub fn watch<F: Files>(mut files: F, first: Contents) -> io::Result<()> {
    let mut settling = Settling::new(first, F::RESTLESS);
    let follow = move || {
        while files.is_wanted() {
            std::thread::sleep(POLL_PERIOD);
            if let Some(change) = files.read().and_then(|seen| settling.poll(seen)) {
                files.apply(change);
            }
        }
    };
    std::thread::Builder::new().name("files".to_owned()).spawn(follow).map(drop)
}
