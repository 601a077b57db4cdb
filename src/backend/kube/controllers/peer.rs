//! Peers' status.

use std::sync::Arc;

use futures::StreamExt;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use serde::Deserialize;
use serde_json::json;

use super::{Reconciler, Triggers};
use crate::backend::Services;
use crate::backend::kube::object::{Manifest, Object};
use crate::backend::kube::reflector::Reflector;
use crate::backend::kube::{KubeBackend, pins};
use crate::manifest::peer::{self, PeerStatus};
use crate::manifest::peer_condition;
use crate::peering::{self, Peer};
use crate::ports::StoreError;
use crate::wire::peer::PeerState;

pub struct Peers {
    backend: Arc<KubeBackend>,
    peers: Arc<peering::Peers>,
}

impl Peers {
    pub fn new(backend: &Arc<KubeBackend>, services: &Services) -> Self {
        Self { backend: backend.clone(), peers: services.peers.clone() }
    }
}

impl Reconciler for Peers {
    type Content = Manifest<peer::Peer>;
    const CONCURRENCY: u16 = 8;

    fn reflector(&self) -> &Reflector<Self::Content> {
        &self.backend.peers
    }

    fn triggers(&self) -> Vec<Triggers> {
        vec![self.peers.changes().into_stream().boxed()]
    }

    async fn reconcile(&self, object: &Object<Self::Content>) -> Result<Action, StoreError> {
        let peer = self.peers.get(&object.name_any());
        let peer = peer.filter(|peer| pins::is_current(object, &peer.declaration));
        let before = PeerStatus::deserialize(&object.content.json["status"]).unwrap_or_default();
        if let Some(after) = peer.and_then(|peer| status_to_write(&peer, &before)) {
            self.backend.peers.patch_status(object, json!(after)).await?;
        }
        Ok(Action::await_change())
    }

    fn forget(&self, _: &str) {}
}

/// The status that a Peer should have, unless `before` can stay.
fn status_to_write(peer: &Peer, before: &PeerStatus) -> Option<PeerStatus> {
    let generation = peer.declaration.generation;
    // A leader that has only just started knows less than the status already says.
    let is_starting =
        peer.status.peering.state == PeerState::Pending && before.observed_generation == generation;
    // The pin goes first, so that a Peer that shows as established can be used.
    let awaits_pin = peer.to_pin() != peer.declaration.pinned.as_ref();
    let installation = peer.status.installation.as_ref();
    let conditions =
        [("Authentication", &peer.status.authentication), ("Peering", &peer.status.peering)]
            .map(|(name, actual)| peer_condition(name, actual, generation, &before.conditions));
    let after = PeerStatus {
        conditions: conditions.into(),
        observed_generation: generation,
        installation_id: installation.map(|installation| installation.id.clone()),
        installation_name: installation.map(|installation| installation.name.clone()),
        regions: peer.status.regions.clone(),
        identities: peer.status.identity_count(),
    };
    (!is_starting && !awaits_pin && after != *before).then_some(after)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::peer::SiteIdentity;
    use crate::manifest::declare_peer;

    #[test]
    fn a_peer_shows_as_established_once_it_is_pinned_and_a_new_leader_does_not_undo_that() {
        let manifest = json!({"metadata": {"name": "leeds", "generation": 1}});
        let mut peer = Peer::starting(declare_peer(&manifest, jiff::Timestamp::UNIX_EPOCH, |_| {
            Err(String::new())
        }));
        let pending = status_to_write(&peer, &PeerStatus::default()).unwrap();
        assert_eq!(pending.conditions[1].reason, "Pending");

        let site = SiteIdentity { installation: "i".to_owned(), user: "hub".to_owned() };
        peer.pinning.bind(site.clone(), true, None);
        peer.conclude(PeerState::Established, "regions offered: 1");
        assert_eq!(status_to_write(&peer, &pending), None);
        peer.declaration.pinned = Some(site);
        let established = status_to_write(&peer, &pending).unwrap();
        assert_eq!(established.conditions[1].reason, "Established");

        assert_eq!(status_to_write(&peer, &established), None);
        assert_eq!(status_to_write(&Peer::starting(peer.declaration), &established), None);
    }
}
