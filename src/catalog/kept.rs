//! An inventory as it is kept for the next process.
//!
//! What is kept has had no rule applied. The next process applies the Region as it is then, so a key
//! that was withdrawn meanwhile stays withdrawn.

use std::io::BufWriter;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Observed, Provider};
use crate::ports::InventoryStore;
use crate::support::background::{self, Priority};

/// Raised whenever an inventory of the earlier format would be misread. That one is then ignored.
const FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Kept<Saved> {
    format: u32,
    place: String,
    observed: Timestamp,
    saved: Saved,
}

/// Writes in the background.
pub fn save<P: Provider>(
    store: Arc<dyn InventoryStore>,
    region: String,
    place: String,
    observed: Observed,
    saved: P::Saved,
) {
    let kept = Kept { format: FORMAT, place, observed: observed.time, saved };
    tokio::spawn(background::compute(move || {
        store.save(&region, &|file| {
            let mut file = BufWriter::new(file);
            serde_json::to_writer(&mut file, &kept)?;
            file.into_inner()?;
            Ok(())
        });
    }));
}

/// `None` unless it is from this place, and young enough to serve.
pub async fn load<P: Provider>(
    store: Arc<dyn InventoryStore>,
    region: String,
    place: String,
    max_stale: Duration,
) -> Option<(P::Saved, Observed)> {
    let read = move || serde_json::from_slice::<Kept<P::Saved>>(&store.load(&region)?).ok();
    let kept = Priority::Normal.compute(read).await?;
    // A time in the future fails this too, since it tells nothing of the age.
    let age: Duration = Timestamp::now().duration_since(kept.observed).try_into().ok()?;
    let is_usable = kept.format == FORMAT && kept.place == place && age <= max_stale;
    is_usable.then(|| {
        (kept.saved, Observed { is_from_earlier_run: true, ..Observed::at(kept.observed) })
    })
}
