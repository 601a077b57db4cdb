//! A cloud's capacity. It is measured apart from the listings, which must not wait for it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

use super::Hosts;
use crate::catalog::Snapshot;
use crate::domain::capacity::{Capacity, FlavorCapacity, Recount};
use crate::domain::flavor::{Flavor, RawFlavor};
use crate::domain::hold::Held;
use crate::domain::units::{later, whole_seconds};
use crate::provider::openstack::inventory::{Measured, RawInventory};
use crate::provider::openstack::settings::Settings;
use crate::support::packed::Packed;

/// All that counting needs of a [`RawInventory`].
#[derive(Deserialize)]
struct Flavors {
    flavors: Vec<RawFlavor>,
}

/// What the cloud last said.
#[derive(Clone)]
pub struct Measurement {
    began: Timestamp,
    time: Timestamp,
    hosts: Option<Arc<Hosts>>,
    message: Option<String>,
    zones: Option<Vec<String>>,
}

impl Measurement {
    pub fn pending() -> Self {
        let message = Some("it is still being measured".to_owned());
        let now = Timestamp::now();
        Self { began: now, time: now, hosts: None, message, zones: None }
    }

    /// A passing failure keeps the last counts, since unknown capacity would set no limit at all.
    pub fn update(
        &mut self,
        Measured { began, zones, hosts, refusal }: Measured,
        max_stale: Duration,
    ) {
        let now = Timestamp::now();
        let is_passing = hosts.as_ref().is_err_and(|error| !error.is_refusal());
        self.message = hosts.as_ref().err().or(refusal.as_ref()).map(ToString::to_string);
        self.zones = zones.or(self.zones.take());
        if !is_passing || self.hosts.is_none() || later(self.time, max_stale) <= now {
            self.began = began;
            self.time = now;
            self.hosts = hosts.ok().map(Arc::new);
        }
    }

    pub fn capacity(
        &self,
        snapshot: &Snapshot,
        inventory: &Packed<RawInventory>,
        settings: &Arc<Settings>,
    ) -> Capacity {
        let advertised = snapshot.flavors.items();
        let hosts = self.hosts.clone().map(|hosts| {
            let (zones, inventory, settings) =
                (self.zones.clone(), inventory.clone(), settings.clone());
            Arc::new(Counted { began: self.began, hosts, zones, inventory, settings })
                as Arc<dyn Recount>
        });
        let flavors = match &hosts {
            Some(hosts) => hosts.beside(advertised, &[]),
            None => advertised
                .iter()
                .map(|it| FlavorCapacity { id: it.id.clone(), ..FlavorCapacity::default() })
                .collect(),
        };
        Capacity {
            observed_time: whole_seconds(self.time),
            message: self.message.clone(),
            zones: self.zones.clone(),
            flavors,
            tracked_classes: self.hosts.as_ref().map(|hosts| {
                let classes = hosts.providers.iter().flat_map(|it| it.inventories.keys());
                Arc::new(BTreeSet::from_iter(classes).into_iter().cloned().collect())
            }),
            hosts,
            ..Capacity::default()
        }
    }
}

/// All that a count is made from. Its large parts are shared with the region's task.
struct Counted {
    began: Timestamp,
    hosts: Arc<Hosts>,
    zones: Option<Vec<String>>,
    inventory: Packed<RawInventory>,
    settings: Arc<Settings>,
}

impl Recount for Counted {
    fn began(&self) -> Timestamp {
        self.began
    }

    fn beside(&self, flavors: &[Flavor], held: &[Held]) -> Vec<FlavorCapacity> {
        let Flavors { flavors: raw } = self.inventory.unpack_part();
        self.hosts.count(flavors, &raw, self.zones.as_deref(), &self.settings.capacity, held)
    }
}
