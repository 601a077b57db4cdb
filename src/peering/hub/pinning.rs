//! What ties a Peer to one site, and when it may let go.
//!
//! Identities belong to an installation and to our user name there. If an edit leads the Peer to
//! another, or its removal does not wait, they can no longer be reached, and a retry doubles them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio_util::task::TaskTracker;

use crate::domain::peer::{PeerDeclaration, SiteIdentity};
use crate::support::shares::Shares;

/// How far the site at the end of the connection can be relied on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    /// No offer has come over this connection.
    #[default]
    Unknown,
    /// It is the Peer's own site.
    Bound,
    /// It is not the site, or not the user, that the Peer's identities belong to.
    Mismatch,
    /// It is this installation, or another Peer's site.
    Refused,
}

#[derive(Clone, Default)]
pub struct Pinning {
    pub standing: Standing,
    /// Where its identities are.
    pub site: Option<SiteIdentity>,
    pub traffic: Traffic,
    /// The [`Traffic::mark`] from before the last count, if that count was nothing.
    empty_at: Option<u64>,
    /// For how many pulls in a row it has been both empty and deleted.
    quiet_pulls: u8,
}

/// The requests that this replica passes on.
#[derive(Clone, Default)]
pub struct Traffic {
    /// The changes to identities.
    pub under_way: TaskTracker,
    /// All other calls on a caller's behalf.
    pub other_calls: Shares<Calls>,
    creations: Arc<AtomicU64>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Calls {
    ReadsOf(String),
    Reads,
    /// Those for holds, and those that a change needs first.
    Auxiliary,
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

impl Pinning {
    /// Whether the site last counted no identities, and none can have been made since.
    pub fn is_empty(&self) -> bool {
        self.empty_at.is_some() && self.empty_at == self.traffic.mark()
    }

    /// Whether the Peer may take `site` for its own.
    pub fn admits(&self, site: &SiteIdentity, declaration: &PeerDeclaration) -> bool {
        let is_free = declaration.is_forced || self.is_empty() && !declaration.is_shared();
        is_free || self.site.as_ref().is_none_or(|own| own == site)
    }

    /// Takes in a count. `mark` is from before it was asked for.
    pub fn bind(&mut self, site: SiteIdentity, is_empty: bool, mark: Option<u64>) {
        (self.standing, self.site, self.empty_at) =
            (Standing::Bound, Some(site), mark.filter(|_| is_empty));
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

    /// The site identity that the Peer's source must keep, even once the Peer is removed.
    pub fn to_pin(&self, declaration: &PeerDeclaration) -> Option<&SiteIdentity> {
        // Two pulls, since the first may miss a creation that another replica passed on.
        let may_go = declaration.is_deleting && (declaration.is_forced || self.quiet_pulls >= 2);
        self.site.as_ref().filter(|_| !may_go && self.standing != Standing::Refused)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::manifest::declare_peer;

    fn site(installation: &str) -> SiteIdentity {
        SiteIdentity { installation: installation.to_owned(), user: "hub".to_owned() }
    }

    /// A Peer that is being removed, from a cluster if it has a UID.
    fn removed(uid: Option<&str>) -> PeerDeclaration {
        let manifest = json!({"metadata": {"name": "p", "uid": uid, "deletionTimestamp": "now"}});
        declare_peer(&manifest, jiff::Timestamp::UNIX_EPOCH, |_| Err("no Secret".to_owned()))
    }

    fn counted_empty() -> Pinning {
        let mut pinning = Pinning::default();
        pinning.bind(site("leeds"), true, pinning.traffic.mark());
        pinning
    }

    #[test]
    fn an_old_count_is_trusted_only_where_no_other_replica_can_create() {
        for (uid, is_trusted) in [(None, true), (Some("1"), false)] {
            let (mut pinning, peer) = (counted_empty(), removed(uid));
            assert_eq!(pinning.admits(&site("york"), &peer), is_trusted);
            for _ in 0..2 {
                pinning.note_pull(&peer, false);
            }
            assert_eq!(pinning.to_pin(&peer).is_none(), is_trusted);
        }
    }

    #[test]
    fn a_peer_goes_after_two_empty_counts_in_a_row() {
        let (mut pinning, peer) = (counted_empty(), removed(Some("1")));
        let is_pinned = [true, false, true, true].map(|succeeded| {
            pinning.note_pull(&peer, succeeded);
            pinning.to_pin(&peer).is_some()
        });
        assert_eq!(is_pinned, [true, true, true, false]);
    }

    #[test]
    fn a_count_is_void_if_a_creation_overlapped_or_followed_it() {
        let mut pinning = counted_empty();
        assert!(pinning.is_empty());
        pinning.traffic.note_creation();
        assert!(!pinning.is_empty());

        let under_way = pinning.traffic.under_way.token();
        let mark = pinning.traffic.mark();
        drop(under_way);
        pinning.bind(site("leeds"), true, mark);
        assert!(!pinning.is_empty());
    }
}
