//! A Peer's way to its site, and when that must be replaced.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use tokio::sync::watch;
use tokio::time::Instant;

use super::http;
use super::tunnels::{Entry, Expectation, Pool, Tunnelled};
use crate::domain::peer::{Route, SiteIdentity};
use crate::peering::Peers;
use crate::ports::Transport;

/// A new replica may be out of its sites' reach for the first 30 s.
const FIRST_CONNECTION: Duration = Duration::from_secs(45);

/// What a transport was opened with.
pub struct Link {
    /// `None` for a site that dials.
    pub route: Option<Route>,
    pub token: SecretString,
    inbound: Option<Inbound>,
}

struct Inbound {
    expectation: Arc<Expectation>,
    changes: watch::Receiver<Vec<Arc<Entry>>>,
    /// The transport leads to no other, so what an offer has shown of it stays true.
    site: Option<SiteIdentity>,
    since: Instant,
}

impl Link {
    /// `own` is the site that the Peer has had so far.
    pub fn open(
        peers: &Peers,
        route: Option<Route>,
        token: SecretString,
        own: Option<&SiteIdentity>,
    ) -> Result<(Self, Arc<dyn Transport>), String> {
        if let Some(dialled) = &route {
            let transport = peers.connector.connect(dialled, &token)?;
            return Ok((Self { route, token, inbound: None }, transport));
        }
        let expectation = peers.tunnels.expect(&token);
        let pool = expectation.pool.clone();
        let (changes, site) = (pool.changes(), pool.site(own));
        let transport = http::transport(Tunnelled { pool, site: site.clone() }, &token);
        Ok((
            Self {
                route,
                token,
                inbound: Some(Inbound { expectation, changes, site, since: Instant::now() }),
            },
            transport,
        ))
    }

    pub fn has_token(&self, token: &SecretString) -> bool {
        self.token.expose_secret() == token.expose_secret()
    }

    pub fn pool(&self) -> Option<Arc<Pool>> {
        Some(self.inbound.as_ref()?.expectation.pool.clone())
    }

    /// Whether the tunnels now lead to another site than the transport does.
    pub fn has_moved(&self, own: Option<&SiteIdentity>) -> bool {
        self.inbound.as_ref().is_some_and(|Inbound { expectation, site, .. }| {
            expectation.pool.site(own).is_some_and(|now| Some(&now) != site.as_ref())
        })
    }

    /// How much longer a site that has never connected is only awaited, and not yet in error.
    pub fn patience(&self) -> Duration {
        let awaited = self.inbound.as_ref().filter(|inbound| inbound.site.is_none());
        awaited.map_or(Duration::ZERO, |inbound| {
            FIRST_CONNECTION.saturating_sub(inbound.since.elapsed())
        })
    }

    /// Stops accepting the token, and only remembers it.
    pub fn close(&mut self) {
        self.inbound = None;
    }

    /// Waits until a tunnel opens or closes.
    pub async fn changed(link: &mut Option<Self>) {
        match link.as_mut().and_then(|link| link.inbound.as_mut()) {
            Some(inbound) => drop(inbound.changes.changed().await),
            None => pending().await,
        }
    }
}
