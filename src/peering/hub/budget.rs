//! The memory that one site's listings may take at the hub, while they are read and afterwards.

use std::sync::Arc;

use tokio::sync::{Mutex, MutexGuard, OwnedSemaphorePermit, Semaphore};

use super::call::{Error, LISTING_MIB};
use crate::support::bounded::json_weight;

const MIB: usize = 1 << 20;
const BYTES: usize = 128 * MIB;
/// While it is worked on, a reply is there as it came, as items, as new JSON and compressed.
const COPIES: usize = 4;

pub struct Budget {
    bytes: Arc<Semaphore>,
    large_replies: Mutex<()>,
}

/// A part of the budget, which is given back when this is dropped.
pub type Charge = OwnedSemaphorePermit;

impl Default for Budget {
    fn default() -> Self {
        Self { bytes: Arc::new(Semaphore::new(BYTES)), large_replies: Mutex::default() }
    }
}

impl Budget {
    pub fn free(&self) -> usize {
        self.bytes.available_permits()
    }

    pub fn charge(&self, bytes: usize) -> Result<Charge, Error> {
        let charge =
            self.bytes.clone().try_acquire_many_owned(bytes.try_into().unwrap_or(u32::MAX));
        charge.map_err(|_| Self::exceeded())
    }

    /// Charges for working on a reply. Types take far less than a tree of values does.
    pub fn charge_for_parsing(&self, json: &[u8]) -> Result<Charge, Error> {
        self.charge((COPIES - 1) * json.len() + json_weight(json) / 8)
    }

    /// Large replies are read one at a time, so that each knows how much is free.
    pub async fn turn_for_large_replies(&self) -> MutexGuard<'_, ()> {
        self.large_replies.lock().await
    }

    /// The longest reply that there may be memory for. Parsing it is charged exactly.
    pub fn largest_reply_mib(&self) -> u32 {
        (self.free().div_ceil(COPIES * MIB) as u32).clamp(1, LISTING_MIB)
    }

    pub fn exceeded() -> Error {
        Error::TooLarge(format!("its listings add up to over {} MiB of memory", BYTES / MIB))
    }
}
