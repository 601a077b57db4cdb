//! A cloud's capacity. It is measured apart from the listings, which must not wait for it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Snapshot;
use super::packed::Packed;
use crate::domain::capacity::{Capacity, FlavorRoom};
use crate::domain::region::{RawInventory, Settings};
use crate::domain::stock::{self, ResourceProvider};
use crate::domain::units::{later, whole_seconds};
use crate::ports::Measured;

/// What the cloud last said.
#[derive(Clone)]
pub struct Measurement {
    time: Timestamp,
    providers: Option<Arc<[ResourceProvider]>>,
    message: Option<String>,
    zones: Option<Vec<String>>,
}

impl Measurement {
    pub fn pending() -> Self {
        let message = Some("it is still being measured".to_owned());
        Self { time: Timestamp::now(), providers: None, message, zones: None }
    }

    /// A passing failure keeps the last counts, since unknown capacity would set no limit at all.
    pub fn update(&mut self, Measured { zones, providers }: Measured, max_stale: Duration) {
        let now = Timestamp::now();
        let is_passing = providers.as_ref().is_err_and(|error| !error.is_refusal());
        self.message = providers.as_ref().err().map(ToString::to_string);
        self.zones = zones.or(self.zones.take());
        if !is_passing || self.providers.is_none() || later(self.time, max_stale) <= now {
            (self.time, self.providers) = (now, providers.ok().map(Arc::from));
        }
    }

    pub fn capacity(
        &self,
        snapshot: &Snapshot,
        inventory: &Packed<RawInventory>,
        settings: &Settings,
    ) -> Capacity {
        let advertised = snapshot.flavors.items();
        let flavors = match &self.providers {
            Some(providers) => stock::count(
                providers,
                advertised,
                &inventory.unpack().flavors,
                &settings.pci_aliases,
            ),
            None => advertised
                .iter()
                .map(|it| FlavorRoom { id: it.id.clone(), ..FlavorRoom::default() })
                .collect(),
        };
        Capacity {
            observed_time: whole_seconds(self.time),
            message: self.message.clone(),
            zones: self.zones.clone(),
            flavors,
            ..Capacity::default()
        }
    }
}
