//! The task that keeps one Peer's offer fresh, and says how the peering stands.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::budget::Budget;
use super::link::Link;
use super::offer::{Index, Offer, Pull};
use super::peer::UNANSWERED;
use super::pinning::Standing;
use super::regions;
use crate::domain::health::Monitor;
use crate::domain::peer::{PeerDeclaration, SiteIdentity, hub_id};
use crate::domain::units::whole_seconds;
use crate::peering::{Error, Peer, Peers};
use crate::support::backoff::Backoff;
use crate::support::supervisor::Published;
use crate::wire::peer::PeerState;
use crate::wire::peer::PeerState::{Denied, Established, Pending};

/// Callers can ask for pulls, but for no more than one in this time.
const SPACING: Duration = Duration::from_secs(1);

/// A pull's outcome, and the mark of the Peer's traffic from before it.
type Pulled = (Result<Offer, Error>, Option<u64>);

pub struct Puller {
    /// The next state to publish.
    peer: Peer,
    published: Arc<Published<Peer>>,
    link: Option<Link>,
    /// The last offer, and when it was renewed.
    offer: Option<(Arc<Offer>, Instant)>,
    monitor: Monitor,
    backoff: Backoff,
    budget: Arc<Budget>,
    peers: Arc<Peers>,
}

impl Puller {
    pub fn new(published: Arc<Published<Peer>>, peers: Arc<Peers>) -> Self {
        Self {
            peer: Peer::clone(&published.get()),
            published,
            link: None,
            offer: None,
            monitor: Monitor::default(),
            backoff: Backoff::default(),
            budget: Arc::default(),
            peers,
        }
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
                    self.publish();
                    pull = self.pull_after(Duration::ZERO);
                }
                pulled = &mut pull => {
                    let delay = self.absorb(pulled);
                    pull = self.pull_after(delay);
                }
                () = Link::changed(&mut self.link) => {
                    let own = self.peer.pinning.site.as_ref();
                    if self.link.as_ref().is_some_and(|link| link.has_moved(own)) {
                        self.apply(self.peer.declaration.clone());
                        self.publish();
                        pull = self.pull_after(Duration::ZERO);
                    } else {
                        self.peer.pull_soon.notify_one();
                    }
                }
                () = sleep_until(lapse.unwrap_or_else(Instant::now)), if lapse.is_some() => {
                    self.offer = None;
                    self.peer.conclude(PeerState::Error, "its offer has lapsed: it was not renewed within spec.ttl");
                    self.publish();
                }
            }
        }
    }

    fn ttl(&self) -> Duration {
        self.peer.declaration.settings.as_ref().map_or(Duration::ZERO, |settings| settings.ttl)
    }

    /// A Peer that is off is contacted only to vet the connection to its identities, and to count them again.
    fn pull_after(&self, delay: Duration) -> BoxFuture<'static, Pulled> {
        let Peer { declaration, pinning, transport, pull_soon, .. } = self.peer.clone();
        let Some(transport) = transport else { return pending().boxed() };
        let needs_verifying = pinning.site.is_some() && pinning.standing == Standing::Unknown;
        let is_due = self.peer.is_active() || declaration.is_deleting || needs_verifying;
        let patience = self.link.as_ref().map_or(Duration::ZERO, Link::patience);
        let delay = if is_due { delay.max(patience) } else { Duration::MAX };
        let pull = Pull {
            transport,
            budget: self.budget.clone(),
            hub: self.peers.installation.clone(),
            earlier: self.offer.as_ref().map(|(offer, _)| offer.clone()),
            wants_contents: self.peer.is_active(),
            ttl: self.ttl(),
        };
        Box::pin(async move {
            let _either =
                timeout(delay, async { tokio::join!(sleep(SPACING), pull_soon.notified()) }).await;
            let mark = pinning.traffic.mark();
            (pull.run().await, mark)
        })
    }

    fn apply(&mut self, declaration: PeerDeclaration) {
        if declaration.uid != self.peer.declaration.uid {
            // It was deleted and made again between two looks.
            self.peer = Peer::starting(declaration.clone());
            self.link = None;
            self.offer = None;
        }
        let was_active = self.peer.is_active();
        // In a cluster, the leader may have moved it.
        if declaration.pinned.is_some() && declaration.pinned != self.peer.declaration.pinned {
            self.peer.pinning.site.clone_from(&declaration.pinned);
        }
        self.peer.declaration = declaration;
        let connected = self.connect();
        if connected.is_err() {
            self.peer.transport = None;
            self.link.iter_mut().for_each(Link::close);
        }
        self.peer.tunnels = self.link.as_ref().and_then(Link::pool);
        self.offer.take_if(|_| connected.is_err() || !self.peer.is_active());
        let (state, reason) = match &connected {
            Ok(false) if was_active && self.peer.is_active() => return,
            Ok(_) => (Pending, UNANSWERED),
            Err(error) => (PeerState::Error, error.as_str()),
        };
        if connected != Ok(false) {
            self.peer.status.authentication.set(state, reason);
        }
        self.peer.conclude(state, reason);
    }

    /// Opens the connection, and returns whether it is a new one.
    fn connect(&mut self) -> Result<bool, String> {
        let PeerDeclaration { settings, token, is_deleting, .. } = self.peer.declaration.clone();
        let route = settings?.route;
        let earlier = self.link.as_ref().filter(|link| link.route == route);
        // A Peer and its Secret are often removed together, and the identities must still be counted.
        let remembered = earlier.filter(|_| is_deleting).map(|link| link.token.clone());
        let token = token.or_else(|error| remembered.ok_or(error))?;
        let own = self.peer.pinning.site.as_ref();
        if self.peer.transport.is_some()
            && earlier.is_some_and(|link| link.has_token(&token) && !link.has_moved(own))
        {
            return Ok(false);
        }
        let (link, transport) = Link::open(&self.peers, route, token, own)?;
        self.peer.pinning.standing = Standing::Unknown;
        self.peer.transport = Some(transport);
        self.link = Some(link);
        // The failures of another way to the site say nothing of this one.
        if self.offer.is_none() {
            self.monitor = Monitor::default();
        }
        self.backoff = Backoff::default();
        Ok(true)
    }

    /// Takes in a pull, and returns how long to wait before the next.
    fn absorb(&mut self, (pulled, mark): Pulled) -> Duration {
        let (timing, now) = (self.peers.timing, Timestamp::now());
        self.monitor.note(
            pulled.as_ref().err().map(|it| (it.health(), it.to_string())),
            now,
            timing.health_threshold,
        );
        let is_whole = pulled.as_ref().is_ok_and(Offer::is_whole);
        let delay = self.backoff.next(is_whole, timing.refresh_interval.min(self.ttl() / 3));
        let (succeeded, peers) = (pulled.is_ok(), self.peers.clone());
        let _binding = peers.binding.lock();
        let (state, reason) = match pulled {
            Ok(offer) => self.accept(offer, mark),
            Err(error) => self.on_error(&error),
        };
        let confirmation =
            self.peer.pinning.note_pull(&self.peer.declaration, succeeded).then_some(SPACING);
        self.peer.conclude(state, reason);
        self.publish();
        self.monitor.due_in(now).into_iter().chain(confirmation).fold(delay, Duration::min)
    }

    /// This and the next return how the peering then stands.
    fn accept(&mut self, offer: Offer, mark: Option<u64>) -> (PeerState, String) {
        let (index, name) = (offer.index.clone(), self.peer.declaration.name.clone());
        let Index { installation, user, regions, passed_over, identities } = &*index;
        let site = SiteIdentity { installation: installation.id.clone(), user: user.clone() };
        self.peer
            .status
            .authentication
            .set(Established, format!("the site knows this hub as {user}"));
        if let Some((standing, objection)) = self.objection(&site) {
            (self.offer, self.peer.pinning.standing) = (None, standing);
            return (Denied, objection);
        }
        self.peer.pinning.bind(site, identities.is_empty(), mark);
        self.offer = Some((Arc::new(offer), Instant::now()));
        let status = &mut self.peer.status;
        status.installation = Some(installation.clone());
        status.identities =
            Some(identities.iter().map(|(id, count)| (hub_id(&name, id), *count)).collect());
        status.renewed_time = Some(whole_seconds(Timestamp::now()));
        let fix = format!("there, add {user} to a Region's spec.sharing.peers, or fix that Region");
        match (regions.len(), passed_over) {
            (0, 0) => (Denied, format!("the site offers nothing; {fix}")),
            (count, 0) => (Established, format!("regions offered: {count}")),
            (count, more) => {
                (Established, format!("regions offered: {count}; {more} more cannot be used"))
            }
        }
    }

    fn on_error(&mut self, error: &Error) -> (PeerState, String) {
        let (authentication, peering, reason) = match error.status() {
            Some(401) => (Denied, Denied, format!("the site refuses the token: {error}")),
            Some(403) => (Established, Denied, format!("the site refuses to peer: {error}")),
            Some(404) => {
                self.peer.pinning.standing = Standing::Unknown;
                (
                    PeerState::Error,
                    PeerState::Error,
                    "the site has no offer; check the endpoint, or upgrade it".into(),
                )
            }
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
        (peering, if has_lapsed { format!("its offer has lapsed: {reason}") } else { reason })
    }

    /// The other Peers that are bound to the same installation, and are not being removed.
    fn rivals(&self, site: &SiteIdentity) -> Vec<Arc<Peer>> {
        let mut all = self.peers.all();
        all.retain(|it| {
            let is_there =
                it.to_pin().is_some_and(|theirs| theirs.installation == site.installation);
            is_there
                && !it.declaration.is_deleting
                && it.declaration.name != self.peer.declaration.name
        });
        all
    }

    /// Why the Peer cannot take `site`, if it cannot.
    fn objection(&self, site: &SiteIdentity) -> Option<(Standing, String)> {
        let Peer { declaration, pinning, .. } = &self.peer;
        if let Some(own) = pinning.site.as_ref().filter(|_| !pinning.admits(site, declaration)) {
            let fix =
                "restore its endpoint and token, or set spec.forceDeletion to leave them there";
            return Some((
                Standing::Mismatch,
                format!("it leads to {site}, but may have identities at {own}; {fix}"),
            ));
        }
        if site.installation == self.peers.installation.id {
            return Some((
                Standing::Refused,
                "it leads to this installation itself; remove the Peer".into(),
            ));
        }
        // A newcomer gives way to any. One with identities there, only to one that can manage them.
        let is_newcomer = declaration.pinned.as_ref() != Some(site);
        let stands = |it: &Arc<Peer>| {
            let is_senior = it.declaration.pinned.is_some()
                && it.declaration.seniority() < declaration.seniority();
            is_newcomer || it.to_pin() == Some(site) && (declaration.is_deleting || is_senior)
        };
        let name = self.rivals(site).into_iter().find(stands)?.declaration.name.clone();
        Some((Standing::Refused, format!("the Peer {name} already leads to this site; remove one")))
    }

    fn publish(&mut self) {
        let offer = self.offer.as_ref().filter(|_| self.peer.is_active());
        let served = offer
            .map(|(offer, _)| regions::of(offer, &self.peer, &self.monitor.health))
            .unwrap_or_default();
        self.peer.note_exports(offer.is_some().then_some(&served));
        self.peer.status.regions = served.iter().map(|region| region.meta.id.clone()).collect();
        let _together = self.peers.publishing.write();
        self.peers.catalog.publish_peered(&self.peer.declaration.name, &served);
        self.published.replace(self.peer.clone());
    }
}

impl Drop for Puller {
    fn drop(&mut self) {
        self.peers.catalog.publish_peered(&self.peer.declaration.name, &[]);
    }
}

#[cfg(test)]
mod tests;
