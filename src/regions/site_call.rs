//! A call to a site on a caller's behalf, and what may be passed back from it.

use std::time::Duration;

use reqwest::Method;

use crate::domain::access::{Caller, Role};
use crate::domain::peer::hub_id;
use crate::domain::text::is_plain_name;
use crate::identity::{Actor, Page};
use crate::peering::hub::call::LISTING_MIB;
use crate::peering::hub::pinning::Calls;
use crate::peering::{Error as SiteError, Peer};
use crate::ports::{SiteCall, SiteReply};
use crate::wire::identity::{Identity, PageQuery};
use crate::wire::overview::IdentityList;
use crate::wire::peer::OnBehalf;

/// The other sites' identities wait for this.
const LIST_TIMEOUT: Duration = Duration::from_secs(5);
/// Of each kind. With the changes and the cluster proxy's requests, this leaves a tunnel room for the polls.
const CALLS_PER_SITE: usize = 128;
const READS_PER_CALLER: usize = 64;

pub fn on_behalf_of(actor: &Actor) -> Vec<(&'static str, String)> {
    on_behalf_with_groups(actor, Vec::new())
}

/// Only the cluster proxy needs the groups, which can be many.
pub fn on_behalf_with_groups(
    Actor { caller, request_id }: &Actor,
    groups: Vec<String>,
) -> Vec<(&'static str, String)> {
    let caller = OnBehalf {
        name: caller.name.clone(),
        is_admin: caller.holds(Role::Admin),
        organizations: caller.provisions_for.clone(),
        groups,
    };
    vec![(OnBehalf::HEADER, caller.to_header()), ("x-request-id", request_id.clone())]
}

/// For what a caller only wants to see.
pub async fn read(peer: &Peer, caller: &Caller, call: SiteCall) -> Result<SiteReply, SiteError> {
    let own = (Calls::ReadsOf(caller.as_owner()), READS_PER_CALLER);
    send_within(peer, [own, (Calls::Reads, CALLS_PER_SITE)], call).await
}

/// For a hold, or for what a change needs to know first. No flood of reads keeps these out.
pub async fn send(peer: &Peer, call: SiteCall) -> Result<SiteReply, SiteError> {
    send_within(peer, [(Calls::Auxiliary, CALLS_PER_SITE)], call).await
}

/// For what both need. There is a `reader` if no change is to follow.
pub async fn read_or_send(
    peer: &Peer,
    reader: Option<&Caller>,
    call: SiteCall,
) -> Result<SiteReply, SiteError> {
    match reader {
        Some(caller) => read(peer, caller, call).await,
        None => send(peer, call).await,
    }
}

async fn send_within(
    peer: &Peer,
    bounds: impl IntoIterator<Item = (Calls, usize)>,
    call: SiteCall,
) -> Result<SiteReply, SiteError> {
    let _ticket = peer.pinning.traffic.other_calls.enter(bounds).map_err(|full| match full {
        (Calls::ReadsOf(_), bound) => {
            SiteError::refused(429, format!("you already have {bound} reads under way at this site; wait for some of them to finish"))
        }
        _ => SiteError::refused(503, "too many requests wait for this site; try again shortly"),
    })?;
    send_change(peer, call).await
}

/// For a change to an identity. Its caller has counted it.
pub async fn send_change(peer: &Peer, call: SiteCall) -> Result<SiteReply, SiteError> {
    let (transport, name) = (peer.verified_transport()?, &peer.declaration.name);
    call.send(transport).await.map_err(|error| match error.status() {
        // These are about the hub, and the caller would take them to be about itself.
        Some(401 | 403) => {
            peer.pull_soon.notify_one();
            SiteError::refused(
                502,
                format!("the site of the peer {name} refuses this hub: {error}"),
            )
        }
        Some(400 | 404 | 409 | 413 | 429 | 502 | 503) | None => error,
        Some(status) => SiteError::refused(502, format!("the site answered {status}: {error}")),
    })
}

/// An identity in the hub's terms. What is not the caller's is never passed on.
pub fn adopt(
    caller: &Caller,
    region: String,
    mut identity: Identity,
) -> Result<Identity, SiteError> {
    let is_callers = match &identity.spec.organization {
        Some(organization) => caller.provisions_for.contains(organization),
        None => identity.spec.owner == caller.name,
    };
    if !(is_callers || caller.holds(Role::Admin))
        || !is_plain_name(&identity.metadata.id)
        || !is_plain_name(&identity.spec.region_id)
    {
        return Err(SiteError::InvalidReply(
            "an identity has the wrong owner, or a bad ID".to_owned(),
        ));
    }
    identity.spec.region_id = region;
    identity.spec.peer = None;
    Ok(identity)
}

/// One page of the caller's identities in all of a site's regions.
pub async fn all_identities(
    peer: &Peer,
    actor: &Actor,
    query: &PageQuery,
) -> Result<Page<Identity>, SiteError> {
    // Asking would only wait for a timeout.
    if let Some(outage) = peer.outage() {
        return Err(outage);
    }
    let call = SiteCall {
        query: query.pairs(),
        headers: on_behalf_of(actor),
        limit_mib: LISTING_MIB,
        timeout: LIST_TIMEOUT,
        ..SiteCall::new(Method::GET, &["identities"])
    };
    let IdentityList { identities, next, .. } = read(peer, &actor.caller, call).await?.parse()?;
    let items = identities.into_iter().map(|identity| {
        adopt(&actor.caller, hub_id(&peer.declaration.name, &identity.spec.region_id), identity)
    });
    let next = next.map(|cursor| cursor.parse()).transpose();
    let next =
        next.map_err(|_| SiteError::InvalidReply("its next page cannot be found".to_owned()))?;
    Ok(Page { items: items.collect::<Result<_, _>>()?, next })
}
