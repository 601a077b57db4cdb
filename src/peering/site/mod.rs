//! The site's side: what it offers to each hub, and who has asked.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::catalog::{Catalog, Region};
use crate::domain::text::fingerprint;
use crate::domain::units::whole_seconds;
use crate::ports::{Store, StoreError};
use crate::telemetry::metrics::Gauges;
use crate::wire::peer::{Hub, Installation, Offer, OfferedRegion};

/// How many hubs' last visits are remembered.
const MAX_SEEN: usize = 1024;

/// The hubs that may connect to this installation.
pub struct Hubs {
    installation: Installation,
    catalog: Arc<Catalog>,
    store: Arc<dyn Store>,
    /// By user name.
    last_seen: Mutex<BTreeMap<String, (Option<Installation>, Timestamp)>>,
}

impl Hubs {
    pub fn new(installation: Installation, catalog: Arc<Catalog>, store: Arc<dyn Store>) -> Self {
        Self { installation, catalog, store, last_seen: Mutex::default() }
    }

    /// The offer to the user `peer`, which says that it is `hub`.
    pub async fn offer(&self, peer: &str, hub: Option<Installation>) -> Result<Offer, StoreError> {
        self.note_seen(peer, hub);
        let mut identities = BTreeMap::new();
        let overview = self.store.overview().await?;
        let records = overview.whole(|unreadable| unreadable.may_be_a_hubs)?;
        for record in records.iter().filter(|it| it.peer.as_deref() == Some(peer)) {
            *identities.entry(record.region.clone()).or_default() += 1;
        }
        let all = self.catalog.all();
        let regions =
            all.iter().filter(|it| it.meta.sharing.peers.contains(peer)).map(|it| offered(it));
        Ok(Offer {
            installation: self.installation.clone(),
            peer: peer.to_owned(),
            regions: regions.collect(),
            identities,
        })
    }

    /// Every hub that is offered a region, has an identity or has asked, in order of name.
    pub async fn list(&self) -> Result<Vec<Hub>, StoreError> {
        let mut hubs: BTreeMap<String, Hub> = BTreeMap::new();
        for region in self.catalog.all() {
            for name in &region.meta.sharing.peers {
                hubs.entry(name.clone()).or_default().regions.push(region.meta.id.clone());
            }
        }
        let overview = self.store.overview().await?;
        let records = overview.whole(|unreadable| unreadable.may_be_a_hubs)?;
        for name in records.iter().filter_map(|record| record.peer.clone()) {
            hubs.entry(name).or_default().identities += 1;
        }
        for (name, (installation, time)) in self.last_seen.lock().clone() {
            let hub = hubs.entry(name).or_default();
            (hub.installation, hub.last_seen_time) = (installation, Some(time));
        }
        Ok(hubs.into_iter().map(|(name, hub)| Hub { name, ..hub }).collect())
    }

    pub async fn observe(&self, gauges: &mut Gauges) {
        let identities = gauges.family("hub_identities", "Identities that were made through a hub");
        for hub in self.list().await.unwrap_or_default() {
            identities.add(&[("hub", &hub.name)], hub.identities.into());
        }
    }

    fn note_seen(&self, peer: &str, hub: Option<Installation>) {
        let mut last_seen = self.last_seen.lock();
        if last_seen.len() >= MAX_SEEN {
            last_seen.clear();
        }
        let id =
            |installation: &Option<Installation>| installation.as_ref().map(|it| it.id.clone());
        if last_seen.get(peer).is_some_and(|(earlier, _)| id(earlier) != id(&hub)) {
            tracing::warn!(hub = peer, "installations share one hub's name, and so its identities");
        }
        last_seen.insert(peer.to_owned(), (hub, whole_seconds(Timestamp::now())));
    }
}

fn offered(region: &Region) -> OfferedRegion {
    let has_exclusions = region.meta.sharing.exclusions;
    let version = region.snapshot().ok().map(|it| {
        let hidden = has_exclusions.then(|| it.exclusions.body());
        let bodies =
            [it.flavors.body(), it.images.body(), it.networks.body()].into_iter().chain(hidden);
        fingerprint(bodies.map(|body| body.version))
    });
    OfferedRegion {
        region: region.into(),
        version,
        has_exclusions,
        is_deleting: region.meta.deleting,
    }
}
