//! Capacity for replicas, of which only some may be certain.

use crate::domain::capacity::Count;

/// How many more replicas fit somewhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Free {
    /// So many fit for certain.
    pub sure: u64,
    /// No more than this can fit. `None` if nothing is known.
    pub most: Option<u64>,
}

impl Free {
    pub fn exactly(count: u64) -> Self {
        Self { sure: count, most: Some(count) }
    }

    /// The most that may fit.
    pub fn limit(self) -> u64 {
        self.most.unwrap_or(u64::MAX)
    }

    /// The same capacity, in a place that may or may not be the right one.
    pub fn doubted(self) -> Self {
        Self { sure: 0, ..self }
    }
}

impl From<Count> for Free {
    fn from(count: Count) -> Self {
        Self { sure: count.at_least(), most: count.at_most() }
    }
}
