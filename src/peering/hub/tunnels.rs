//! The tunnels that sites have opened to this replica.
//!
//! A site is known by its token, and each of its replicas opens a tunnel to each of ours. So no
//! request passes from one of our replicas to another, and they need not trust each other.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use axum::body::Body;
use axum::http::header::HOST;
use axum::http::{HeaderValue, Request, Response};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tower::BoxError;

use crate::domain::peer::SiteIdentity;
use crate::domain::text::{digest, root_cause};
use crate::support::http::Upstream;
use crate::support::tunnel::{Io, Role, Tunnel};
use crate::wire::tunnel::{LEAVING, SEPARATOR};

/// For one token.
const MAX_TUNNELS: usize = 16;
/// How long a call waits for a site to connect, or to connect again.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const NOT_CONNECTED: &str = "it has no connection to this replica of the hub; at the site, \
    `regiond peer list` says why";

/// The tokens that sites may present.
#[derive(Default)]
pub struct Tunnels {
    /// By a hash, so that a lookup's timing says nothing of any token.
    expected: Mutex<HashMap<[u8; 16], Weak<Expectation>>>,
    /// Our live replicas, as the sites are told of them.
    replicas: watch::Sender<String>,
}

/// While a Peer holds this, its token is accepted. When the last one lets go, the tunnels close.
pub struct Expectation {
    pub pool: Arc<Pool>,
    _closes: DropGuard,
}

/// The tunnels that were opened with one token.
pub struct Pool {
    open: watch::Sender<Vec<Arc<Entry>>>,
    slots: Arc<Semaphore>,
    closed: CancellationToken,
}

pub struct Entry {
    /// Who it says that it is. Two sites may have been given one token by mistake.
    site: SiteIdentity,
    tunnel: Tunnel,
}

/// Why a site gets no tunnel.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("no valid Peer with syncMode Pull has this token")]
    UnknownToken,
    #[error("{MAX_TUNNELS} connections with this token are open")]
    TooMany,
}

/// The right to open one tunnel.
pub struct Admission {
    pool: Arc<Pool>,
    replicas: watch::Receiver<String>,
    _slot: OwnedSemaphorePermit,
}

impl Tunnels {
    pub fn expect(&self, token: &SecretString) -> Arc<Expectation> {
        let mut expected = self.expected.lock();
        expected.retain(|_, expectation| expectation.strong_count() > 0);
        let entry = expected.entry(digest([token.expose_secret()])).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let (slots, closed) = (Arc::new(Semaphore::new(MAX_TUNNELS)), CancellationToken::new());
            let pool = Arc::new(Pool { open: Default::default(), slots, closed: closed.clone() });
            let expectation = Arc::new(Expectation { pool, _closes: closed.drop_guard() });
            *entry = Arc::downgrade(&expectation);
            expectation
        })
    }

    pub fn are_expected(&self) -> bool {
        self.expected.lock().values().any(|expectation| expectation.strong_count() > 0)
    }

    pub fn admit(&self, token: &str) -> Result<Admission, Refusal> {
        let expectation = self.expected.lock().get(&digest([token])).and_then(Weak::upgrade);
        let pool = expectation.ok_or(Refusal::UnknownToken)?.pool.clone();
        let slot = pool.slots.clone().try_acquire_owned().map_err(|_| Refusal::TooMany)?;
        Ok(Admission { pool, replicas: self.replicas.subscribe(), _slot: slot })
    }

    /// Has every site connect to these.
    pub fn announce(&self, replicas: BTreeSet<String>) {
        let list = Vec::from_iter(replicas).join(SEPARATOR);
        self.replicas.send_if_modified(|before| std::mem::replace(before, list.clone()) != list);
    }
}

impl Admission {
    /// Keeps the tunnel until it breaks, or its token is withdrawn.
    pub async fn run(self, socket: impl Io, site: SiteIdentity) {
        let Self { pool, replicas, _slot } = self;
        let (tunnel, run) = Tunnel::start(socket, Role::Server, replicas, drop);
        let entry = Arc::new(Entry { site, tunnel });
        tracing::info!(site = entry.site.installation, "a site has connected");
        pool.open.send_modify(|open| open.push(entry.clone()));
        let cause = pool.closed.run_until_cancelled(run).await;
        pool.open.send_modify(|open| open.retain(|other| !Arc::ptr_eq(other, &entry)));
        let cause = cause.map_or("its token was withdrawn".to_owned(), |it| root_cause(&*it));
        tracing::info!(site = entry.site.installation, cause, "a site's connection has ended");
    }
}

impl Pool {
    pub fn count(&self) -> usize {
        self.open.borrow().len()
    }

    pub fn changes(&self) -> watch::Receiver<Vec<Arc<Entry>>> {
        self.open.subscribe()
    }

    /// `preferred` if it is connected, or else the site that has been for longest.
    pub fn site(&self, preferred: Option<&SiteIdentity>) -> Option<SiteIdentity> {
        let open = self.open.borrow();
        let entry = open.iter().find(|entry| Some(&entry.site) == preferred).or(open.first());
        entry.map(|entry| entry.site.clone())
    }
}

/// One site, through any of its tunnels.
pub struct Tunnelled {
    pub pool: Arc<Pool>,
    /// `None` until one has connected.
    pub site: Option<SiteIdentity>,
}

impl Tunnelled {
    /// The one that was heard last is the least likely to have died unnoticed.
    async fn choose(&self) -> Option<Arc<Entry>> {
        let is_usable = |entry: &&Arc<Entry>| {
            self.site.as_ref() == Some(&entry.site)
                && *entry.tunnel.remote_state.borrow() != LEAVING
        };
        let mut changes = self.pool.changes();
        let open =
            changes.wait_for(|open| open.iter().any(|entry| is_usable(&entry))).await.ok()?;
        open.iter().filter(is_usable).max_by_key(|entry| entry.tunnel.heard()).cloned()
    }
}

#[async_trait]
impl Upstream for Tunnelled {
    /// A stream costs no round trip, so each request has its own.
    async fn send(&self, mut request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        let entry = timeout(CONNECT_TIMEOUT, self.choose()).await.ok().flatten();
        let stream = entry.ok_or(NOT_CONNECTED)?.tunnel.open().await?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection.with_upgrades());
        request.headers_mut().insert(HOST, HeaderValue::from_static("site"));
        Ok(sender.send_request(request).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_token_opens_a_few_tunnels_for_as_long_as_any_peer_has_it() {
        let tunnels = Tunnels::default();
        let [first, second] = [(); 2].map(|()| tunnels.expect(&"token".into()));
        assert!(matches!(tunnels.admit("other"), Err(Refusal::UnknownToken)));
        drop(first);
        let mut admitted = Vec::from_iter((0..16).map(|_| tunnels.admit("token").ok().unwrap()));
        assert!(matches!(tunnels.admit("token"), Err(Refusal::TooMany)));

        let (socket, _far_end) = tokio::io::duplex(1 << 10);
        let site = SiteIdentity { installation: "i".into(), user: "hub".into() };
        let running = tokio::spawn(admitted.remove(0).run(socket, site));
        let pool = second.pool.clone();
        pool.changes().wait_for(|open| open.len() == 1).await.unwrap();
        drop(second);
        running.await.unwrap();
        assert_eq!(pool.count(), 0);
        assert!(matches!(tunnels.admit("token"), Err(Refusal::UnknownToken)));
    }
}
