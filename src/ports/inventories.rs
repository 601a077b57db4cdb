//! Where regions' last inventories outlast the process.

/// A cache. It reports its own failures, and losing it costs only time. Both calls block.
pub trait InventoryStore: Send + Sync {
    fn load(&self, region: &str) -> Option<Vec<u8>>;
    fn save(&self, region: &str, json: &[u8]);
}
