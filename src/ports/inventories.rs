//! Where regions' last inventories outlast the process.

use std::io::{self, Write};

/// Writes an inventory's JSON, so that the whole of it need not be in memory.
pub type WriteJson<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

/// A cache. It reports its own failures, and losing it costs only time. Both calls block.
pub trait InventoryStore: Send + Sync {
    fn load(&self, region: &str) -> Option<Vec<u8>>;
    fn save(&self, region: &str, json: WriteJson);
}
