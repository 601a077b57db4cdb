//! The site's side: what it offers to each hub, who has asked, and which hubs it dials.

mod dialler;
mod handshake;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use strum::IntoEnumIterator;
use tokio::sync::{SetOnce, mpsc, watch};
use tokio_util::task::TaskTracker;

pub use self::dialler::Dialled;
use self::dialler::Dialler;
use crate::catalog::{Body, Catalog, Region};
use crate::domain::peer::HubDeclaration;
use crate::domain::text::fingerprint;
use crate::domain::units::whole_seconds;
use crate::ports::{Store, StoreError, TunnelServer};
use crate::support::changes::Subscription;
use crate::support::supervisor::Supervisor;
use crate::telemetry::metrics::Gauges;
use crate::wire::peer::{Hub, Installation, Offer, OfferedRegion, PeerState};
use crate::wire::tunnel::LEAVING;

/// How many hubs' last visits are remembered.
const MAX_SEEN: usize = 1024;
/// For the requests that a hub sends before it has heard that this replica is leaving.
const LEAVING_NOTICE: Duration = Duration::from_secs(1);

/// The hubs that this installation offers regions to.
pub struct Hubs {
    installation: Installation,
    catalog: Arc<Catalog>,
    store: Arc<dyn Store>,
    /// By user name.
    last_seen: Mutex<BTreeMap<String, (Option<Installation>, Timestamp)>>,
    dialled: Supervisor<Dialled>,
    may_dial: SetOnce<()>,
    /// What the hubs that it dials are told of this replica.
    state: watch::Sender<String>,
    /// Their requests.
    streams: TaskTracker,
}

impl Hubs {
    pub fn new(installation: Installation, catalog: Arc<Catalog>, store: Arc<dyn Store>) -> Self {
        let (last_seen, dialled, may_dial, state, streams) = Default::default();
        Self { installation, catalog, store, last_seen, dialled, may_dial, state, streams }
    }

    /// Follows the source of Hubs. It ends only on a fault that the process cannot survive.
    pub async fn follow(
        self: &Arc<Self>,
        source: mpsc::Receiver<Vec<HubDeclaration>>,
        server: Arc<dyn TunnelServer>,
    ) {
        let start = |declarations, published| {
            Dialler { hubs: self.clone(), server: server.clone(), published }.run(declarations)
        };
        self.dialled.follow(source, |first| Dialled::starting(first.clone()), start).await;
    }

    /// For when this replica is ready, as a load balancer would only then lead a hub to it.
    pub fn start_dialling(&self) {
        let _or_already = self.may_dial.set(());
    }

    pub fn dialled(&self, name: &str) -> Option<Arc<Dialled>> {
        self.dialled.get(name)
    }

    /// Tells which Hubs have been published again, added or removed.
    pub fn changes(&self) -> Subscription {
        self.dialled.changes()
    }

    /// Has the hubs turn to the other replicas, and waits for the requests that they have sent.
    pub async fn drain(&self) {
        self.state.send_replace(LEAVING.to_owned());
        if !self.dialled.all().is_empty() {
            tokio::time::sleep(LEAVING_NOTICE).await;
        }
        self.streams.close();
        self.streams.wait().await;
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

    /// Every hub that is offered a region, has an identity, has asked or is dialled, in order of name.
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
        for dialled in self.dialled.all() {
            let hub = hubs.entry(dialled.declaration.name.clone()).or_default();
            hub.connection = Some(dialled.connection.clone());
        }
        Ok(hubs.into_iter().map(|(name, hub)| Hub { name, ..hub }).collect())
    }

    pub async fn observe(&self, gauges: &mut Gauges) {
        let identities = gauges.family("hub_identities", "Identities that were made through a hub");
        for hub in self.list().await.unwrap_or_default() {
            identities.add(&[("hub", &hub.name)], hub.identities.into());
        }
        let states = gauges.family("hub_state", "1 for the state of the connection to a Hub");
        let connections =
            gauges.family("hub_connections", "Replicas of a Hub that this replica is connected to");
        for dialled in self.dialled.all() {
            let (name, connection) = (("hub", &*dialled.declaration.name), &dialled.connection);
            for state in PeerState::iter() {
                let is_current = state == connection.condition.state;
                states.add(&[name, ("state", state.into())], is_current.into());
            }
            connections.add(&[name], connection.replicas as f64);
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
        let exports = it.exports.as_deref().map(Body::of);
        fingerprint(bodies.chain(exports).map(|body| body.version))
    });
    OfferedRegion {
        region: region.into(),
        version,
        has_exclusions,
        is_deleting: region.meta.deleting,
        exports_services: region.api_server.exports_services,
        server_addresses: region.api_server.addresses.clone(),
    }
}
