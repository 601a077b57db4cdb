//! What ties a Peer to one site, and when it may let go.
//!
//! Identities belong to an installation and to our user name there. If an edit leads the Peer to
//! another, or its removal does not wait, they can no longer be reached, and a retry doubles them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio_util::task::TaskTracker;

use crate::domain::peer::{PeerDeclaration, Seat};

/// How far the site at the end of the line can be relied on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    /// No offer has come over this line.
    #[default]
    Unknown,
    /// It is the Peer's own site.
    Bound,
    /// It is not the site, or not the user, that the Peer's identities belong to.
    Astray,
    /// It is this installation, or another Peer's site.
    Refused,
}

#[derive(Clone, Default)]
pub struct Bond {
    pub standing: Standing,
    /// Where its identities are.
    pub seat: Option<Seat>,
    pub traffic: Traffic,
    /// The [`Traffic::mark`] from before the last count, if that count was nothing.
    empty_at: Option<u64>,
    /// For how many pulls in a row it has been both empty and deleted.
    quiet_pulls: u8,
}

/// The changes that this replica passes on.
#[derive(Clone, Default)]
pub struct Traffic {
    pub under_way: TaskTracker,
    creations: Arc<AtomicU64>,
}

impl Traffic {
    pub fn note_creation(&self) {
        self.creations.fetch_add(1, Ordering::SeqCst);
    }

    /// Stays the same for as long as no identity can have been made. `None` while one may be.
    pub fn mark(&self) -> Option<u64> {
        let creations = self.creations.load(Ordering::SeqCst);
        self.under_way.is_empty().then_some(creations)
    }
}

impl Bond {
    /// Whether the site last counted no identities, and none can have been made since.
    pub fn is_empty(&self) -> bool {
        self.empty_at.is_some() && self.empty_at == self.traffic.mark()
    }

    /// Whether the Peer may take `seat` for its own.
    pub fn admits(&self, seat: &Seat, declaration: &PeerDeclaration) -> bool {
        let is_free = declaration.is_forced || self.is_empty() && !declaration.is_shared();
        is_free || self.seat.as_ref().is_none_or(|own| own == seat)
    }

    /// Takes in a count. `mark` is from before it was asked for.
    pub fn bind(&mut self, seat: Seat, is_empty: bool, mark: Option<u64>) {
        (self.standing, self.seat, self.empty_at) =
            (Standing::Bound, Some(seat), mark.filter(|_| is_empty));
    }

    /// Returns whether another pull should soon confirm that the Peer may go. An earlier count
    /// stands in for a failed one only where this replica sees every creation.
    pub fn note_pull(&mut self, declaration: &PeerDeclaration, succeeded: bool) -> bool {
        let is_current = succeeded && self.standing == Standing::Bound || !declaration.is_shared();
        let is_quiet = declaration.is_deleting && self.is_empty() && is_current;
        self.quiet_pulls = if is_quiet { self.quiet_pulls.saturating_add(1) } else { 0 };
        self.quiet_pulls == 1
    }

    pub fn is_leaving(&self) -> bool {
        self.quiet_pulls > 0
    }

    /// The seat that the Peer's source must keep, even once the Peer is removed.
    pub fn to_hold(&self, declaration: &PeerDeclaration) -> Option<&Seat> {
        // Two pulls, since the first may miss a creation that another replica passed on.
        let may_go = declaration.is_deleting && (declaration.is_forced || self.quiet_pulls >= 2);
        self.seat.as_ref().filter(|_| !may_go && self.standing != Standing::Refused)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::manifest::declare_peer;

    fn seat(installation: &str) -> Seat {
        Seat { installation: installation.to_owned(), user: "hub".to_owned() }
    }

    /// A Peer that is being removed, from a cluster if it has a UID.
    fn removed(uid: Option<&str>) -> PeerDeclaration {
        let manifest = json!({"metadata": {"name": "p", "uid": uid, "deletionTimestamp": "now"}});
        declare_peer(&manifest, jiff::Timestamp::UNIX_EPOCH, |_| Err("no Secret".to_owned()))
    }

    fn counted_empty() -> Bond {
        let mut bond = Bond::default();
        bond.bind(seat("leeds"), true, bond.traffic.mark());
        bond
    }

    #[test]
    fn an_old_count_is_trusted_only_where_no_other_replica_can_create() {
        for (uid, is_trusted) in [(None, true), (Some("1"), false)] {
            let (mut bond, peer) = (counted_empty(), removed(uid));
            assert_eq!(bond.admits(&seat("york"), &peer), is_trusted);
            for _ in 0..2 {
                bond.note_pull(&peer, false);
            }
            assert_eq!(bond.to_hold(&peer).is_none(), is_trusted);
        }
    }

    #[test]
    fn a_peer_goes_after_two_empty_counts_in_a_row() {
        let (mut bond, peer) = (counted_empty(), removed(Some("1")));
        let is_held = [true, false, true, true].map(|succeeded| {
            bond.note_pull(&peer, succeeded);
            bond.to_hold(&peer).is_some()
        });
        assert_eq!(is_held, [true, true, true, false]);
    }

    #[test]
    fn a_count_is_void_if_a_creation_overlapped_or_followed_it() {
        let mut bond = counted_empty();
        assert!(bond.is_empty());
        bond.traffic.note_creation();
        assert!(!bond.is_empty());

        let under_way = bond.traffic.under_way.token();
        let mark = bond.traffic.mark();
        drop(under_way);
        bond.bind(seat("leeds"), true, mark);
        assert!(!bond.is_empty());
    }
}
