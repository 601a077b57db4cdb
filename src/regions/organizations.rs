//! Organizations as one caller sees them, and what they have at a hub's sites.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use reqwest::Method;

use super::{Error, Regions, site_call};
use crate::domain::access::Caller;
use crate::domain::limits::Allotment;
use crate::domain::peer::hub_id;
use crate::domain::text::is_plain_name;
use crate::identity::Actor;
use crate::peering::hub::call::LISTING_MIB;
use crate::peering::{Error as SiteError, Peer, Peers};
use crate::ports::{SiteCall, Sites};
use crate::wire::usage::Organization;

impl Regions {
    /// Those with a resource, as far as the caller belongs to them. A hub belongs to none.
    pub fn organizations(&self, caller: &Caller) -> Vec<Organization> {
        let directory = self.identities.directory();
        let visible =
            directory.organizations.values().filter(|it| caller.is_member_of(&it.name, None));
        let all = visible.map(|it| Organization {
            name: it.name.clone(),
            namespaces: it.namespaces.clone(),
            limits: it.limits.clone().ok(),
            message: it.limits.clone().err(),
            identities: None,
            holds: Vec::new(),
            pools: Vec::new(),
        });
        all.collect()
    }

    /// One of those, with what it has now. A hub gets what one of its own has here.
    pub async fn organization(&self, caller: &Caller, name: &str) -> Result<Organization, Error> {
        let _ticket = self.admit_read(caller, "")?;
        let organization = match caller.hub() {
            None => self.organizations(caller).into_iter().find(|it| it.name == name),
            hub => caller
                .is_member_of(name, hub)
                .then(|| Organization { name: name.to_owned(), ..Organization::default() }),
        };
        let organization = organization.ok_or(Error::UnknownOrganization)?;
        let mut all = self.identities.allotments(name, Some(caller)).await?;
        all.iter_mut().filter(|_| caller.via.is_none()).for_each(|it| it.key = None);
        all.sort_by(|a, b| (&a.region, &a.name, &a.id).cmp(&(&b.region, &b.name, &b.id)));
        // A hub counts its own holds and pools.
        let (holds, pools) = match caller.hub() {
            None => (self.identities.held_by(name).await?, self.identities.pools_of(name).await?),
            Some(_) => Default::default(),
        };
        Ok(Organization { identities: Some(all), holds, pools, ..organization })
    }
}

/// [`Sites`] on a hub's Peers.
pub struct PeerSites(pub Arc<Peers>);

#[async_trait]
impl Sites for PeerSites {
    /// Nothing is made through a Peer until it is pinned, so only those can have any.
    async fn allotments(
        &self,
        organization: &str,
        reader: Option<&Caller>,
    ) -> Result<Vec<Allotment>, String> {
        let pinned = self.0.all().into_iter().filter(|peer| peer.to_pin().is_some());
        let ask = |peer: Arc<Peer>| async move {
            let name = &peer.declaration.name;
            let all = ask(&peer, organization, reader).await.map_err(|error| {
                format!("the peer {name} does not say what it has there: {error}")
            })?;
            Ok::<_, String>(Vec::from_iter(
                all.into_iter().map(|it| Allotment { region: hub_id(name, &it.region), ..it }),
            ))
        };
        Ok(try_join_all(pinned.map(ask)).await?.concat())
    }
}

async fn ask(
    peer: &Peer,
    organization: &str,
    reader: Option<&Caller>,
) -> Result<Vec<Allotment>, SiteError> {
    if !is_plain_name(organization) {
        return Ok(Vec::new());
    }
    peer.outage().map_or(Ok(()), Err)?;
    let call = SiteCall {
        headers: site_call::on_behalf_of(&Actor::daemon()),
        limit_mib: LISTING_MIB,
        ..SiteCall::new(Method::GET, &["organizations", organization])
    };
    match site_call::read_or_send(peer, reader, call).await {
        // A site without the route gives no identity to an organization.
        Err(error) if error.status() == Some(404) => Ok(Vec::new()),
        reply => {
            let lacking = || SiteError::InvalidReply("it lists no identities".to_owned());
            reply?.parse::<Organization>()?.identities.ok_or_else(lacking)
        }
    }
}
