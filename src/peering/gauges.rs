//! The Peers' state, as metrics.

use strum::IntoEnumIterator;

use super::Peers;
use crate::telemetry::metrics::Gauges;
use crate::wire::peer::PeerState;

impl Peers {
    pub fn observe(&self, gauges: &mut Gauges) {
        let states = gauges.family("peer_state", "1 for the state of each of a Peer's conditions");
        let regions = gauges.family("peer_regions", "Regions that are served from a site");
        let identities =
            gauges.family("peer_identities", "Identities that were made through a Peer");
        let renewed =
            gauges.family("peer_renewed_timestamp_seconds", "When the offer was last read");
        let deleting = gauges.family("peer_deleting", "1 while a removed Peer is held");
        let connections =
            gauges.family("peer_connections", "Connections from a site that dials this hub");
        for peer in self.all() {
            let (name, status) = (("peer", peer.declaration.name.as_str()), &peer.status);
            for (condition, actual) in
                [("authentication", &status.authentication), ("peering", &status.peering)]
            {
                for state in PeerState::iter() {
                    states.add(
                        &[name, ("condition", condition), ("state", state.into())],
                        (state == actual.state).into(),
                    );
                }
            }
            if let Some(pool) = &peer.tunnels {
                connections.add(&[name], pool.count() as f64);
            }
            deleting.add(&[name], peer.declaration.is_deleting.into());
            regions.add(&[name], status.regions.len() as f64);
            if let Some(count) = status.identity_count() {
                identities.add(&[name], count.into());
            }
            if let Some(time) = status.renewed_time {
                renewed.add(&[name], time.as_second() as f64);
            }
        }
    }
}
