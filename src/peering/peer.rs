//! One Peer, as its task last published it.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::Notify;
use tokio_util::task::TaskTracker;

use super::Error;
use crate::api::Metadata;
use crate::api::peer::{self as wire, PeerCondition, PeerState, PeerStatus};
use crate::domain::access::Audience;
use crate::domain::peer::PeerDeclaration;
use crate::domain::units::whole_seconds;
use crate::ports::Line;

/// A Peer at one moment.
#[derive(Clone)]
pub struct Peer {
    pub declaration: PeerDeclaration,
    pub status: PeerStatus,
    pub standing: Standing,
    pub(super) line: Option<Arc<dyn Line>>,
    /// Asks for a pull soon.
    pub(super) nudge: Arc<Notify>,
    /// The changes that are on their way to the site.
    pub(super) changes: TaskTracker,
}

/// What a Peer's removal must wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// No offer has been read.
    Unknown,
    /// Identities can have been made through it.
    Bound,
    /// It is being removed, and the site has none left.
    Empty,
    /// It names this installation, or another Peer's site.
    Refused,
}

impl Peer {
    pub(super) fn starting(declaration: PeerDeclaration) -> Self {
        let mut status = PeerStatus::default();
        for condition in [&mut status.authentication, &mut status.peering] {
            condition.last_transition_time = whole_seconds(Timestamp::now());
            condition.set(PeerState::Pending, "the site has not answered yet");
        }
        Self {
            declaration,
            status,
            standing: Standing::Unknown,
            line: None,
            nudge: Arc::default(),
            changes: TaskTracker::new(),
        }
    }

    /// Whether its source must keep it, even once it is removed.
    pub fn needs_holding(&self) -> bool {
        let PeerDeclaration { is_held, is_deleting, is_forced, .. } = self.declaration;
        match self.standing {
            _ if is_deleting && is_forced => false,
            Standing::Unknown => is_held,
            Standing::Bound => true,
            Standing::Empty | Standing::Refused => false,
        }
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
        let PeerCondition { state, reason, .. } = &self.status.peering;
        let message = || format!("the peer {} is unavailable: {reason}", self.declaration.name);
        matches!(state, PeerState::Pending | PeerState::Error)
            .then(|| Error::refused(503, message()))
    }
}

impl PeerCondition {
    pub(super) fn set(&mut self, state: PeerState, reason: impl ToString) {
        if self.state != state {
            self.last_transition_time = whole_seconds(Timestamp::now());
        }
        (self.state, self.reason) = (state, reason.to_string());
    }
}

impl From<&Peer> for wire::Peer {
    fn from(peer: &Peer) -> Self {
        let PeerDeclaration { name, created, settings, .. } = &peer.declaration;
        let endpoint = settings.as_ref().ok().map(|it| it.route.endpoint.to_string());
        let enabled = settings.as_ref().ok().is_none_or(|it| it.is_enabled);
        Self {
            metadata: Metadata::new(name, name, *created),
            spec: wire::PeerSpec { endpoint, enabled },
            status: peer.status.clone(),
        }
    }
}
