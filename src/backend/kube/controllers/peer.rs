//! Peers' status and finalizer. Nothing is written unless it has changed.

use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use crate::backend::kube::{Cluster, call, set_finalizer};
use crate::manifest::peer::PeerStatus;
use crate::manifest::{PIN_ANNOTATION, peer_conditions, pinned_site};
use crate::peering::{Peer, Peers};
use crate::ports::StoreError;
use crate::wire::peer::PeerState;

/// Holds a Peer that was once established, until it has no identities.
const FINALIZER: &str = "region.unikorn-cloud.org/peering";

impl Cluster {
    pub async fn report_each_peer(&self, peers: &Peers) -> Vec<(String, StoreError)> {
        let mut errors = Vec::new();
        for (name, object) in self.peers.objects().unwrap_or_default() {
            let Some(peer) = peers.get(&name) else { continue };
            errors.extend(self.report_peer(&object, &peer).await.err().map(|error| (name, error)));
        }
        errors
    }

    async fn report_peer(&self, object: &Value, peer: &Peer) -> Result<(), StoreError> {
        let (declaration, metadata) = (&peer.declaration, &object["metadata"]);
        if declaration.generation != metadata["generation"].as_i64() {
            return Ok(());
        }
        let (api, options, site) = (self.peers.api(), PatchParams::default(), peer.to_pin());
        // This replica may not yet have heard of a site identity that an earlier leader wrote.
        if pinned_site(object) != declaration.pinned {
            return Ok(());
        }
        if set_finalizer(api, object, FINALIZER, site.is_some()).await? {
            return Ok(());
        }
        let version = &metadata["resourceVersion"];
        if site != declaration.pinned.as_ref() {
            let annotations = json!({PIN_ANNOTATION: site.map(|site| json!(site).to_string())});
            let patch =
                json!({"metadata": {"resourceVersion": version, "annotations": annotations}});
            return call(api.patch(&declaration.name, &options, &Patch::Merge(patch)))
                .await
                .map(drop);
        }
        let before: PeerStatus =
            serde_json::from_value(object["status"].clone()).unwrap_or_default();
        // A leader that has only just started knows less than the status already says.
        let is_starting = peer.status.peering.state == PeerState::Pending
            && before.observed_generation == declaration.generation;
        let installation = peer.status.installation.clone();
        let (installation_id, installation_name) = installation.map(|it| (it.id, it.name)).unzip();
        let after = PeerStatus {
            conditions: peer_conditions(&peer.status, declaration.generation, &before.conditions),
            observed_generation: declaration.generation,
            installation_id,
            installation_name,
            regions: peer.status.regions.clone(),
            identities: peer.status.identity_count(),
        };
        if is_starting || after == before {
            return Ok(());
        }
        let patch = json!({"metadata": {"resourceVersion": version}, "status": after});
        call(api.patch_status(&declaration.name, &options, &Patch::Merge(patch))).await.map(drop)
    }
}
