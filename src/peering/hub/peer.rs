//! One Peer, as its task last published it, and how its conditions are worded.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::pinning::{Pinning, Standing};
use super::tunnels::Pool;
use crate::catalog::Region;
use crate::domain::access::Audience;
use crate::domain::peer::{PeerDeclaration, SiteIdentity, SyncMode};
use crate::domain::service::Exporter;
use crate::domain::text::enumerate;
use crate::domain::units::whole_seconds;
use crate::peering::Error;
use crate::ports::Transport;
use crate::wire::Metadata;
use crate::wire::peer::{self as wire, PeerCondition, PeerState, PeerStatus};

/// A site that says it is starting for longer must not hold up the other regions' records.
const LONGEST_START: Duration = Duration::from_mins(1);

/// A Peer at one moment.
#[derive(Clone)]
pub struct Peer {
    pub declaration: PeerDeclaration,
    pub status: PeerStatus,
    pub pinning: Pinning,
    pub transport: Option<Arc<dyn Transport>>,
    /// Set for a site that dials.
    pub tunnels: Option<Arc<Pool>>,
    /// Asks for a pull soon.
    pub pull_soon: Arc<Notify>,
    /// What its regions last exported, with nothing ready. Their names in DNS outlast an outage.
    pub last_exporters: Vec<Exporter>,
    /// Since when some region's Services have been awaited.
    awaiting_exports: Option<Instant>,
}

impl Peer {
    pub fn starting(declaration: PeerDeclaration) -> Self {
        let (mut status, mut pinning) = (PeerStatus::default(), Pinning::default());
        for condition in [&mut status.authentication, &mut status.peering] {
            condition.start(UNANSWERED);
        }
        pinning.site.clone_from(&declaration.pinned);
        Self {
            declaration,
            status,
            pinning,
            transport: None,
            tunnels: None,
            pull_soon: Arc::default(),
            last_exporters: Vec::new(),
            awaiting_exports: None,
        }
    }

    /// `served` is `None` while there is no offer.
    pub fn note_exports(&mut self, served: Option<&Vec<Arc<Region>>>) {
        let Some(served) = served else { return };
        let is_awaiting = served.iter().any(|region| region.awaits_exports());
        self.awaiting_exports =
            self.awaiting_exports.or(Some(Instant::now())).filter(|_| is_awaiting);
        let before = std::mem::take(&mut self.last_exporters);
        for region in served.iter().filter(|region| region.api_server.exports_services) {
            let earlier = || before.iter().find(|it| it.region == region.meta.id).cloned();
            let known = region.exporter().or_else(earlier);
            self.last_exporters.extend(known.map(|known| Exporter { is_up: false, ..known }));
        }
    }

    /// Whether DNS should wait for it. One that was never established has no records to lose.
    pub fn is_worth_waiting_for(&self) -> bool {
        let is_starting = self.status.peering.state == PeerState::Pending
            && self.pinning.site.is_some()
            && self.status.regions.is_empty();
        is_starting || self.awaiting_exports.is_some_and(|since| since.elapsed() < LONGEST_START)
    }

    /// The site identity that its source must keep, even once it is removed.
    pub fn to_pin(&self) -> Option<&SiteIdentity> {
        self.pinning.to_pin(&self.declaration)
    }

    /// Whether it is switched on, and not being removed.
    pub fn is_active(&self) -> bool {
        !self.declaration.is_deleting
            && self.declaration.settings.as_ref().is_ok_and(|it| it.is_enabled)
    }

    pub fn audience(&self) -> Audience {
        self.declaration.settings.as_ref().map_or(Audience::ADMINS, |it| it.audience.clone())
    }

    /// Why its regions are missing, if that is because the site cannot be heard.
    pub fn outage(&self) -> Option<Error> {
        matches!(self.status.peering.state, PeerState::Pending | PeerState::Error)
            .then(|| self.unusable(503))
    }

    /// The line, once an offer has shown that it leads to the Peer's own site. Any other server
    /// might not keep one caller from another's identities, and its 404 would prove nothing.
    pub fn verified_transport(&self) -> Result<&dyn Transport, Error> {
        let is_refused = self.status.peering.state == PeerState::Denied;
        let transport =
            self.transport.as_deref().filter(|_| self.pinning.standing == Standing::Bound);
        transport.ok_or_else(|| self.unusable(if is_refused { 502 } else { 503 }))
    }

    pub fn unusable(&self, status: u16) -> Error {
        let (name, reason) = (&self.declaration.name, &self.status.peering.reason);
        Error::refused(status, format!("the peer {name} is unavailable: {reason}"))
    }

    /// Sets the condition `peering`. While the Peer is off or being removed, it says so instead.
    pub fn conclude(&mut self, state: PeerState, reason: impl ToString) {
        let is_off = self.declaration.settings.as_ref().is_ok_and(|it| !it.is_enabled);
        let (state, reason) = match (self.declaration.is_deleting, is_off) {
            (true, _) => (PeerState::Disconnecting, self.awaited(state, &reason.to_string())),
            (_, true) if self.pinning.site.is_none() || self.verified_transport().is_ok() => (
                PeerState::Disconnecting,
                "it is switched off; its identities can still be managed".into(),
            ),
            (_, true) => (
                PeerState::Disconnecting,
                format!("it is switched off, and {}", reason.to_string()),
            ),
            _ => (state, reason.to_string()),
        };
        let peering = &mut self.status.peering;
        if (peering.state, &peering.reason) != (state, &reason) {
            match state {
                PeerState::Denied | PeerState::Error => {
                    tracing::warn!(%state, reason, "peering changed")
                }
                _ => tracing::info!(%state, reason, "peering changed"),
            }
        }
        peering.set(state, reason);
    }

    /// What its removal waits for.
    fn awaited(&self, state: PeerState, reason: &str) -> String {
        let force = match self.declaration.is_shared() {
            true => "or set spec.forceDeletion to leave them there",
            false => {
                "or, to leave them there, put it back with spec.forceDeletion and remove it again"
            }
        };
        let is_counted = self.pinning.standing == Standing::Bound
            && self.status.authentication.state == PeerState::Established
            && state != PeerState::Error;
        let left =
            self.status.identities.iter().flatten().map(|(id, count)| format!("{count} in {id}"));
        match left.collect::<Vec<_>>().as_slice() {
            _ if self.pinning.is_leaving() || self.pinning.site.is_none() => {
                "no identity seems to remain".to_owned()
            }
            left @ [_, ..] if is_counted => {
                format!("identities remain: {}; delete them, {force}", enumerate(left))
            }
            _ => format!("identities may remain ({reason}); wait or fix that, {force}"),
        }
    }
}

pub const UNANSWERED: &str = "the site has not answered yet";

impl PeerCondition {
    pub fn start(&mut self, reason: &str) {
        self.last_transition_time = whole_seconds(Timestamp::now());
        self.set(PeerState::Pending, reason);
    }

    pub fn set(&mut self, state: PeerState, reason: impl ToString) {
        if self.state != state {
            self.last_transition_time = whole_seconds(Timestamp::now());
        }
        (self.state, self.reason) = (state, reason.to_string());
    }
}

impl From<&Peer> for wire::Peer {
    fn from(peer: &Peer) -> Self {
        let PeerDeclaration { name, created, settings, .. } = &peer.declaration;
        let route = settings.as_ref().ok().map(|settings| settings.route.as_ref());
        let sync_mode = route.map(|route| route.map_or(SyncMode::Pull, |_| SyncMode::Push));
        let endpoint = route.flatten().map(|route| route.endpoint.to_string());
        let connections = peer.tunnels.as_ref().map(|pool| pool.count());
        let enabled = settings.as_ref().ok().is_none_or(|it| it.is_enabled);
        Self {
            metadata: Metadata::new(name, name, *created),
            spec: wire::PeerSpec { sync_mode, endpoint, enabled },
            status: PeerStatus { connections, ..peer.status.clone() },
        }
    }
}
