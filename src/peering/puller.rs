//! The task that keeps one Peer's offer fresh, and says how the peering stands.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures::FutureExt;
use futures::future::BoxFuture;
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::offer::{Index, Offer, Pull};
use super::peer::Standing;
use super::{Error, Peer, Peers, regions};
use crate::api::peer::PeerState::{self, Denied, Disconnecting, Established, Pending};
use crate::catalog::Backoff;
use crate::domain::health::{Monitor, State};
use crate::domain::peer::{PeerDeclaration, Route, hub_id};
use crate::domain::text::enumerate;
use crate::domain::units::whole_seconds;
use crate::roster::Slot;

/// Callers can ask for pulls, but for no more than one in this time.
const SPACING: Duration = Duration::from_secs(1);
const FORCE: &str = "or set spec.forceDeletion to leave them there";

pub struct Puller {
    /// The next state to publish.
    peer: Peer,
    slot: Slot<Peer>,
    /// What the line was opened with.
    dialed: Option<(Route, SecretString)>,
    /// The last offer, and when it was renewed.
    offer: Option<(Arc<Offer>, Instant)>,
    /// Whether the last pull found no identities, though the Peer was already being removed.
    seemed_empty: bool,
    monitor: Monitor,
    backoff: Backoff,
    peers: Arc<Peers>,
}

impl Puller {
    pub fn new(declaration: &PeerDeclaration, peers: Arc<Peers>) -> Self {
        let peer = Peer::starting(declaration.clone());
        Self {
            slot: Arc::new(ArcSwap::from_pointee(peer.clone())),
            peer,
            dialed: None,
            offer: None,
            seemed_empty: false,
            monitor: Monitor::default(),
            backoff: Backoff::default(),
            peers,
        }
    }

    /// Where the Peer is published.
    pub fn slot(&self) -> Slot<Peer> {
        self.slot.clone()
    }

    #[tracing::instrument(name = "peer", level = "error", skip_all, fields(peer = self.peer.declaration.name))]
    pub async fn run(mut self, mut declarations: watch::Receiver<PeerDeclaration>) {
        let mut pull = pending().boxed();
        loop {
            let lapse = self.offer.as_ref().map(|(_, renewed)| *renewed + self.ttl());
            tokio::select! {
                biased;
                changed = declarations.changed() => {
                    let Ok(()) = changed else { return };
                    self.apply(declarations.borrow_and_update().clone());
                    pull = self.pull_after(Duration::ZERO);
                }
                pulled = &mut pull => {
                    let delay = self.absorb(pulled);
                    pull = self.pull_after(delay);
                }
                () = sleep_until(lapse.unwrap_or_else(Instant::now)), if lapse.is_some() => self.lapse(),
            }
            self.publish();
        }
    }

    fn ttl(&self) -> Duration {
        self.peer.declaration.settings.as_ref().map_or(Duration::ZERO, |settings| settings.ttl)
    }

    fn pull_after(&self, delay: Duration) -> BoxFuture<'static, Result<Offer, Error>> {
        let is_wanted = self.peer.is_active() || self.peer.declaration.is_deleting;
        let Some(line) = self.peer.line.clone().filter(|_| is_wanted) else {
            return pending().boxed();
        };
        let pull = Pull {
            line,
            hub: self.peers.installation.clone(),
            earlier: self.offer.as_ref().map(|(offer, _)| offer.clone()),
            wants_contents: self.peer.is_active(),
        };
        let nudge = self.peer.nudge.clone();
        Box::pin(async move {
            let _either =
                timeout(delay, async { tokio::join!(sleep(SPACING), nudge.notified()) }).await;
            pull.run().await
        })
    }

    fn apply(&mut self, declaration: PeerDeclaration) {
        let was_active = self.peer.is_active() && self.peer.line.is_some();
        (self.peer.declaration, self.seemed_empty) = (declaration, false);
        if self.peer.standing == Standing::Empty {
            self.peer.standing = Standing::Bound;
        }
        let dialed = self.dial();
        let (is_active, status) = (self.peer.is_active(), &mut self.peer.status);
        match dialed {
            Err(error) => {
                (self.peer.line, self.offer) = (None, None);
                status.authentication.set(PeerState::Error, &error);
                self.conclude(PeerState::Error, error);
            }
            Ok(_) if self.peer.declaration.is_deleting => {
                self.conclude(Pending, "the site has not answered yet")
            }
            Ok(_) if !is_active => {
                self.offer = None;
                status.authentication.set(Pending, "the site is not dialed while the Peer is off");
                self.conclude(
                    Disconnecting,
                    "it is switched off; its identities can still be managed",
                );
            }
            Ok(is_new) if is_new || !was_active => {
                status.authentication.set(Pending, "the site has not answered yet");
                self.conclude(Pending, "the site has not answered yet");
            }
            Ok(_) => {}
        }
    }

    /// Opens the line, and returns whether it is a new one.
    fn dial(&mut self) -> Result<bool, String> {
        let PeerDeclaration { settings, token, is_deleting, .. } = self.peer.declaration.clone();
        let route = settings?.route;
        let earlier = self.dialed.as_ref().filter(|(earlier, _)| *earlier == route).map(|it| &it.1);
        // A Peer and its Secret are often removed together, and the identities must still be counted.
        let token = token.or_else(|error| earlier.filter(|_| is_deleting).cloned().ok_or(error))?;
        if self.peer.line.is_some()
            && earlier.map(|it| it.expose_secret()) == Some(token.expose_secret())
        {
            return Ok(false);
        }
        if self.dialed.as_ref().is_some_and(|(earlier, _)| earlier.endpoint != route.endpoint) {
            (self.offer, self.peer.standing) = (None, Standing::Unknown);
            (self.peer.status.installation, self.peer.status.identities) = (None, None);
        }
        self.peer.line = Some(self.peers.dialer.dial(&route, &token)?);
        (self.dialed, self.backoff) = (Some((route, token)), Backoff::default());
        Ok(true)
    }

    /// Takes in a pull, and returns how long to wait before the next.
    fn absorb(&mut self, pulled: Result<Offer, Error>) -> Duration {
        let (timing, now) = (self.peers.timing, Timestamp::now());
        let health = match &pulled {
            Ok(_) => State::Ready,
            Err(Error::Silent(_)) => State::Unreachable,
            Err(_) => State::Unhealthy,
        };
        self.monitor.note(
            health,
            pulled.as_ref().err().map(Error::to_string),
            now,
            timing.health_threshold,
        );
        let delay = self.backoff.next(pulled.is_ok(), timing.refresh_interval.min(self.ttl() / 3));
        match pulled {
            Ok(offer) => self.accept(offer),
            Err(error) => self.suffer(&error),
        }
        let soon = self.monitor.due_in(now).into_iter().chain(self.seemed_empty.then_some(SPACING));
        soon.fold(delay, Duration::min)
    }

    fn accept(&mut self, offer: Offer) {
        let (index, name) = (offer.index.value.clone(), self.peer.declaration.name.clone());
        let Index { installation, user, regions, passed_over, identities } = &*index;
        let status = &mut self.peer.status;
        status.authentication.set(Established, format!("the site knows this hub as {user}"));
        if status.installation.replace(installation.clone()).as_ref() != Some(installation) {
            // Before looking for a rival, so that of two which start together, one sees the other.
            self.slot.store(Arc::new(self.peer.clone()));
            self.rivals().iter().for_each(|rival| rival.nudge.notify_one());
        }
        if let Some(refusal) = self.refusal() {
            (self.offer, self.peer.standing) = (None, Standing::Refused);
            return self.conclude(Denied, refusal);
        }

        self.offer = Some((Arc::new(offer), Instant::now()));
        let status = &mut self.peer.status;
        status.identities =
            Some(identities.iter().map(|(id, count)| (hub_id(&name, id), *count)).collect());
        status.renewed_time = Some(whole_seconds(Timestamp::now()));
        // Twice, since a creation that another replica passed on may not have been counted yet.
        let is_empty = self.peer.declaration.is_deleting
            && identities.is_empty()
            && self.peer.changes.is_empty();
        let is_confirmed = std::mem::replace(&mut self.seemed_empty, is_empty) && is_empty;
        self.peer.standing = if is_confirmed { Standing::Empty } else { Standing::Bound };

        let doubt = match passed_over {
            0 => String::new(),
            count => format!("; {count} more cannot be used"),
        };
        match regions.len() {
            0 if doubt.is_empty() => self.conclude(
                Denied,
                format!(
                    "the site offers nothing; there, add {user} to a Region's spec.sharing.peers"
                ),
            ),
            count => self.conclude(Established, format!("regions offered: {count}{doubt}")),
        }
    }

    fn suffer(&mut self, error: &Error) {
        self.seemed_empty = false;
        let (authentication, peering, reason) = match error.status() {
            Some(401) => (Denied, Denied, format!("the site refuses the token: {error}")),
            Some(403) => (Established, Denied, format!("the site refuses to peer: {error}")),
            Some(404) => (
                PeerState::Error,
                PeerState::Error,
                "the site has no offer; check the endpoint, or upgrade it".into(),
            ),
            Some(status) => {
                (PeerState::Error, PeerState::Error, format!("the site answered {status}: {error}"))
            }
            None => (PeerState::Error, PeerState::Error, error.to_string()),
        };
        let is_accepted = authentication == Established;
        self.peer
            .status
            .authentication
            .set(authentication, if is_accepted { "the site knows the token" } else { &reason });
        self.offer.take_if(|_| peering == Denied);
        let has_lapsed =
            peering != Denied && self.offer.is_none() && self.peer.status.renewed_time.is_some();
        self.conclude(
            peering,
            if has_lapsed { format!("its offer has lapsed: {reason}") } else { reason },
        );
    }

    fn lapse(&mut self) {
        self.offer = None;
        self.conclude(PeerState::Error, "its offer has lapsed: it was not renewed within spec.ttl");
    }

    /// The other Peers that lead to the same site.
    fn rivals(&self) -> Vec<Arc<Peer>> {
        let site = |peer: &Peer| peer.status.installation.as_ref().map(|it| it.id.clone());
        let mut all = self.peers.all();
        all.retain(|it| {
            it.declaration.name != self.peer.declaration.name && site(it) == site(&self.peer)
        });
        all
    }

    fn refusal(&self) -> Option<String> {
        if self.peer.status.installation.as_ref()?.id == self.peers.installation.id {
            return Some("its endpoint is this installation itself; remove the Peer".to_owned());
        }
        let is_senior =
            |it: &Arc<Peer>| it.declaration.seniority() < self.peer.declaration.seniority();
        let senior = self.rivals().into_iter().find(is_senior)?;
        Some(format!("the Peer {} already leads to this site; remove one", senior.declaration.name))
    }

    /// Sets the condition `peering`. While the Peer is being removed, it says what that waits for.
    fn conclude(&mut self, state: PeerState, reason: impl ToString) {
        let left: Vec<String> = self
            .peer
            .status
            .identities
            .iter()
            .flatten()
            .map(|(id, count)| format!("{count} in {id}"))
            .collect();
        let (state, reason) = match (
            self.peer.declaration.is_deleting,
            self.offer.is_some() && state != PeerState::Error,
        ) {
            (false, _) => (state, reason.to_string()),
            (true, true) if left.is_empty() => {
                (Disconnecting, "no identity seems to remain".to_owned())
            }
            (true, true) => (
                Disconnecting,
                format!("identities remain: {}; delete them, {FORCE}", enumerate(&left)),
            ),
            (true, false) => (
                Disconnecting,
                format!("identities may remain, and {}; mend that, {FORCE}", reason.to_string()),
            ),
        };
        let peering = &mut self.peer.status.peering;
        if (peering.state, &peering.reason) != (state, &reason) {
            match state {
                Denied | PeerState::Error => tracing::warn!(%state, reason, "peering changed"),
                _ => tracing::info!(%state, reason, "peering changed"),
            }
        }
        peering.set(state, reason);
    }

    fn publish(&mut self) {
        let offer = self.offer.as_ref().filter(|_| self.peer.is_active());
        let served = offer
            .map(|(offer, _)| regions::of(offer, &self.peer, &self.monitor.health))
            .unwrap_or_default();
        self.peer.status.regions = served.iter().map(|region| region.meta.id.clone()).collect();
        self.peers.catalog.publish_peered(&self.peer.declaration.name, &served);
        self.slot.store(Arc::new(self.peer.clone()));
    }
}

impl Drop for Puller {
    fn drop(&mut self) {
        self.peers.catalog.publish_peered(&self.peer.declaration.name, &[]);
    }
}
