//! A cloud's capacity. It is measured apart from the listings, which must not wait for it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Snapshot;
use super::packed::Packed;
use crate::domain::capacity::{Capacity, FlavorRoom};
use crate::domain::identity::later;
use crate::domain::region::{RawInventory, Settings};
use crate::domain::stock::{self, Provider};
use crate::domain::units::whole_seconds;
use crate::ports::CloudError;

/// What Placement last said.
#[derive(Clone)]
pub struct Measurement {
    time: Timestamp,
    providers: Option<Arc<[Provider]>>,
    message: Option<String>,
}

impl Measurement {
    pub fn pending() -> Self {
        let message = Some("it is still being measured".to_owned());
        Self { time: Timestamp::now(), providers: None, message }
    }

    /// A passing failure keeps the last counts, since unknown capacity would set no limit at all.
    pub fn update(&mut self, outcome: Result<Vec<Provider>, CloudError>, max_stale: Duration) {
        let time = Timestamp::now();
        let is_usable = self.providers.is_some() && time < later(self.time, max_stale);
        match outcome {
            Ok(providers) => {
                *self = Self { time, providers: Some(providers.into()), message: None }
            }
            Err(error) if is_usable && !error.is_refusal() => {
                self.message = Some(error.to_string())
            }
            Err(error) => *self = Self { time, providers: None, message: Some(error.to_string()) },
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
            zones: snapshot.zones.clone(),
            flavors,
            ..Capacity::default()
        }
    }
}
