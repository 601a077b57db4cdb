//! A site's regions, as the hub's catalog holds them.

use std::sync::Arc;
use std::time::Duration;

use super::call::LONGEST_MESSAGE;
use super::offer::Offer;
use crate::catalog::{ApiServer, Listings, Observed, Region};
use crate::domain::address::MAX_SERVER_ADDRESSES;
use crate::domain::health::{Health, State};
use crate::domain::peer::{Sharing, hub_id};
use crate::domain::region::Meta;
use crate::domain::text::{excerpt, excerpt_of};
use crate::manifest::urls;
use crate::peering::Peer;
use crate::provider;
use crate::wire::peer::{OfferedRegion, Origin, PeerState};

const MAX_WARNINGS: usize = 64;

/// `transport` is the health of the way to the site. While that is bad, the site's own word is old.
pub fn of(offer: &Offer, peer: &Peer, transport: &Health) -> Vec<Arc<Region>> {
    let (index, name, peering) = (&offer.index, &peer.declaration.name, &peer.status.peering);
    let region = |(id, offered): (&String, &OfferedRegion)| {
        let crate::wire::catalog::Region { metadata, spec, mut status } = offered.region.clone();
        let meta = Meta {
            id: hub_id(name, id),
            name: excerpt(&metadata.name),
            description: metadata.description.as_deref().map(excerpt),
            created: metadata.creation_time,
            provider: spec.r#type,
            capabilities: provider::driver(spec.r#type).capabilities(),
            audience: peer.audience(),
            taints: status.declared_taints().cloned().collect(),
            // The hub offers it to nobody.
            sharing: Sharing { exclusions: offered.has_exclusions, ..Sharing::default() },
            deleting: offered.is_deleting,
        };
        let origin = Origin {
            peer: name.clone(),
            installation: index.installation.clone(),
            region: id.clone(),
        };

        let pulled = offer.regions.get(id);
        let outage = (peering.state == PeerState::Error).then(|| peering.reason.clone());
        let unread = pulled.and_then(|pulled| pulled.error.as_ref()).map(ToString::to_string);
        let said = status.message.as_deref().map(|it| excerpt_of(it, LONGEST_MESSAGE));
        status.message = outage.or(said).or(unread);
        status.warnings = status.warnings.iter().take(MAX_WARNINGS).map(|it| excerpt(it)).collect();
        status.health.message = status.health.message.map(|it| excerpt_of(&it, LONGEST_MESSAGE));
        if transport.state != State::Ready {
            status.health = transport.clone();
        }
        let contents = pulled.and_then(|pulled| pulled.contents.as_ref());
        // The offer's lapse ends the others. One that was not read again must end by itself.
        let is_left_over =
            offered.version.is_none() || pulled.is_some_and(|pulled| pulled.error.is_some());
        let ttl =
            peer.declaration.settings.as_ref().map_or(Duration::ZERO, |settings| settings.ttl);
        let contents = contents.map(|contents| {
            let time_left = if is_left_over {
                ttl.saturating_sub(contents.confirmed.elapsed())
            } else {
                Duration::MAX
            };
            let mut observed = contents.observed.map_or_else(Observed::now, Observed::at);
            observed.is_from_earlier_run = offered.is_starting();
            let (snapshot, capacity) = (&contents.snapshot.value, &contents.capacity.value);
            Listings::lasting(time_left, snapshot.clone(), capacity.clone(), observed)
        });
        Arc::new(Region::peered(meta, origin, status, api_server(offered), contents))
    };
    index.regions.iter().map(region).collect()
}

fn api_server(offered: &OfferedRegion) -> ApiServer {
    let is_url = |text: &String| urls::server(text).is_ok_and(|url| urls::plain(&url) == *text);
    let mut addresses = offered.server_addresses.clone();
    addresses.by_network.truncate(MAX_SERVER_ADDRESSES);
    addresses.by_network.retain(|entry| is_url(&entry.url));
    addresses.otherwise.take_if(|url| !is_url(url));
    ApiServer { addresses, exports_services: offered.exports_services, proxy: None }
}
