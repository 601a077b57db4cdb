//! How a peering moves between its states, with a site that answers as each test says.

use async_trait::async_trait;
use axum::body::Body;
use axum::http::{Request, Response};
use hyper::body::Incoming;
use parking_lot::Mutex;
use secrecy::SecretString;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::*;
use crate::catalog::fake::{Remote, Running, Settings, TIMING, declaration};
use crate::catalog::{Catalog, Timing};
use crate::domain::peer::Route;
use crate::manifest::{SecretData, declare_peer_spec};
use crate::ports::{SiteCall, SiteConnector, SiteReply, Transport, TransportError};
use crate::wire;
use crate::wire::peer::Installation;

/// The site's status and body, or `None` while it is down.
#[derive(Clone, Default)]
struct Site(Arc<Mutex<Option<(u16, Value)>>>);

impl SiteConnector for Site {
    fn connect(&self, _: &Route, _: &SecretString) -> Result<Arc<dyn Transport>, String> {
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Transport for Site {
    async fn send(&self, _: SiteCall) -> Result<SiteReply, TransportError> {
        let down = || TransportError::Unreachable("is down".to_owned());
        let (status, body) = self.0.lock().clone().ok_or_else(down)?;
        let error_description = body.as_str().map(str::to_owned);
        Ok(SiteReply {
            status,
            headers: Default::default(),
            body: body.to_string().into(),
            error_description,
        })
    }

    async fn stream(&self, _: Request<Body>) -> Result<Response<Incoming>, String> {
        Err("has no cluster".to_owned())
    }
}

struct Hub {
    site: Site,
    /// The site's one region, as its API gives it.
    region: Value,
    peers: Arc<Peers>,
    source: mpsc::Sender<Vec<PeerDeclaration>>,
}

fn peer(name: &str, ttl: &str) -> PeerDeclaration {
    let spec =
        json!({"endpoint": "https://site.example", "tokenSecret": {"name": "s"}, "ttl": ttl});
    declare_peer_spec(name, &spec, |_| {
        Ok(SecretData::from_manifest(&json!({"stringData": {"token": "t"}})))
    })
}

impl Hub {
    /// With the Peer `leeds`, whose site has one identity of ours.
    async fn established(ttl: &str) -> Self {
        let at_site = Running::start(declaration(Settings::default(), &Remote::default())).await;
        let region = json!(wire::catalog::Region::from(&*at_site.catalog.get("r").unwrap()));
        let (site, timing) =
            (Site::default(), Timing { refresh_interval: Duration::from_millis(10), ..TIMING });
        let installation = Installation { id: "hub".to_owned(), name: "hub".to_owned() };
        let catalog = Arc::new(Catalog::new(Arc::default(), timing, None));
        let peers = Arc::new(Peers::new(installation, Box::new(site.clone()), catalog, timing));
        let (source, declared) = mpsc::channel(1);
        let hub = Self { site, region, peers: peers.clone(), source };
        tokio::spawn(async move { peers.follow(declared).await });

        hub.offer("site", 1);
        hub.declare(vec![peer("leeds", ttl)]).await;
        hub.reaches("leeds", Established, "regions offered: 1").await;
        assert!(hub.serves());
        hub
    }

    fn offer(&self, installation: &str, identities: u32) {
        let offer = json!({
            "installation": {"id": installation, "name": "site"},
            "peer": "hub",
            "regions": [{"region": self.region, "hasExclusions": false, "isDeleting": false}],
            "identities": if identities == 0 { json!({}) } else { json!({"r": identities}) },
        });
        *self.site.0.lock() = Some((200, offer));
    }

    async fn declare(&self, peers: Vec<PeerDeclaration>) {
        self.source.send(peers).await.unwrap();
    }

    async fn until(&self, name: &str, holds: impl Fn(&Peer) -> bool) -> Arc<Peer> {
        let changes = self.peers.changes();
        let wait = async {
            loop {
                match self.peers.get(name).filter(|peer| holds(peer)) {
                    Some(peer) => return peer,
                    None => drop(changes.next().await),
                }
            }
        };
        let waited = timeout(Duration::from_mins(1), wait).await;
        waited.unwrap_or_else(|_| {
            panic!("it stays {:?}", self.peers.get(name).map(|peer| peer.status.clone()))
        })
    }

    async fn reaches(&self, name: &str, state: PeerState, reason: &str) -> Arc<Peer> {
        self.until(name, |peer| {
            peer.status.peering.state == state && peer.status.peering.reason.contains(reason)
        })
        .await
    }

    fn serves(&self) -> bool {
        self.peers.catalog.get("leeds.r").is_some()
    }
}

#[tokio::test]
async fn an_outage_keeps_the_regions_and_a_refusal_withdraws_them() {
    let hub = Hub::established("1h").await;
    *hub.site.0.lock() = None;
    hub.reaches("leeds", PeerState::Error, "is down").await;
    assert!(hub.serves());

    *hub.site.0.lock() = Some((401, json!("unknown token")));
    let peer = hub.reaches("leeds", Denied, "refuses the token").await;
    assert!(!hub.serves() && peer.to_pin().is_some());

    hub.offer("site", 1);
    hub.reaches("leeds", Established, "").await;
    assert!(hub.serves());
}

#[tokio::test]
async fn an_offer_that_is_not_renewed_lapses() {
    let hub = Hub::established("1s").await;
    *hub.site.0.lock() = None;
    hub.reaches("leeds", PeerState::Error, "lapsed").await;
    assert!(!hub.serves());
}

#[tokio::test]
async fn a_peer_with_identities_is_not_led_to_another_installation() {
    let hub = Hub::established("1h").await;
    hub.offer("another", 0);
    let peer = hub.reaches("leeds", Denied, "may have identities at the installation site").await;
    assert!(!hub.serves() && peer.verified_transport().is_err());
    assert_eq!(peer.to_pin().unwrap().installation, "site");
}

#[tokio::test]
async fn a_second_peer_for_one_site_is_refused_and_so_is_the_hub_itself() {
    let hub = Hub::established("1h").await;
    hub.declare(vec![peer("leeds", "1h"), peer("twin", "1h")]).await;
    let twin = hub.reaches("twin", Denied, "the Peer leeds already leads to this site").await;
    assert!(hub.serves() && twin.to_pin().is_none());
    hub.offer("hub", 0);
    hub.reaches("twin", Denied, "this installation itself").await;
}

#[tokio::test]
async fn a_removed_peer_stays_pinned_until_the_site_counts_no_identities() {
    let hub = Hub::established("1h").await;
    hub.declare(vec![PeerDeclaration { is_deleting: true, ..peer("leeds", "1h") }]).await;
    let peer =
        hub.reaches("leeds", PeerState::Disconnecting, "identities remain: 1 in leeds.r").await;
    assert!(!hub.serves() && peer.to_pin().is_some() && peer.verified_transport().is_ok());
    hub.offer("site", 0);
    hub.until("leeds", |peer| peer.to_pin().is_none()).await;
}
