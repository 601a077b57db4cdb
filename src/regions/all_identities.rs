//! A caller's identities in all regions: first our own, and then each site's, in order of name.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};

use super::{Error, Regions, site_call};
use crate::domain::access::Caller;
use crate::identity::{Actor, Page};
use crate::peering::Peer;
use crate::wire::identity::{Identity, PageQuery};
use crate::wire::overview::{IdentityList, Problem};

const LARGEST_PAGE: u32 = 1000;
const CONCURRENT_SITES: usize = 16;
/// After this, a page ends before any site that has had to wait its turn, so slow ones do not add up.
const PATIENCE: Duration = Duration::from_secs(4);
/// In a cursor, it ends the name of the Peer. A cursor without it is in our own identities.
const SEPARATOR: char = '~';

impl Regions {
    /// A site that cannot be asked is named in the reply, and does not hold up the others.
    pub async fn all_identities(
        &self,
        actor: &Actor,
        query: &PageQuery,
    ) -> Result<IdentityList, Error> {
        let _ticket = self.admit_read(&actor.caller, "")?;
        let limit = query.limit.map_or(LARGEST_PAGE, |limit| limit.get().min(LARGEST_PAGE));
        let at_peer = query.after.as_deref().and_then(|after| after.split_once(SEPARATOR));
        let mut list = match at_peer {
            None => {
                self.own_identities(
                    &actor.caller,
                    PageQuery { limit: NonZeroU32::new(limit), ..query.clone() },
                )
                .await?
            }
            Some(_) => IdentityList::default(),
        };
        if list.next.is_some() {
            return Ok(list);
        }

        let (first_peer, after) = at_peer.unwrap_or_default();
        let mut peers = self.peers_with_identities(&actor.caller);
        peers.retain(|peer| *peer.declaration.name >= *first_peer);
        let start_of = |name: &str| if name == first_peer { after } else { "" };
        let ask = |peer: Arc<Peer>| async move {
            let name = peer.declaration.name.clone();
            let after = Some(start_of(&name).to_owned()).filter(|after| !after.is_empty());
            let query = PageQuery { limit: NonZeroU32::new(limit), after, ..query.clone() };
            (name, site_call::all_identities(&peer, actor, &query).await)
        };
        let started = Instant::now();
        let mut pages = stream::iter(peers.clone()).map(ask).buffered(CONCURRENT_SITES);
        for (index, peer) in peers.iter().enumerate() {
            if index >= CONCURRENT_SITES && started.elapsed() > PATIENCE {
                list.next = Some(format!("{}{SEPARATOR}", peer.declaration.name));
                break;
            }
            let Some((name, page)) = pages.next().await else { break };
            match page {
                // A site's page is never cut, since only the site can say where it would go on.
                Ok(page)
                    if !list.identities.is_empty()
                        && list.identities.len() + page.items.len() > limit as usize =>
                {
                    list.next = Some(format!("{name}{SEPARATOR}{}", start_of(&name)));
                }
                Ok(page) => {
                    list.identities.extend(page.items);
                    list.next = page.next.map(|cursor| format!("{name}{SEPARATOR}{cursor}"));
                }
                Err(error) if error.status() == Some(400) => return Err(error.into()),
                Err(error) => {
                    list.problems.push(Problem { peer: Some(name), message: error.to_string() })
                }
            }
            if list.next.is_some() {
                break;
            }
        }
        Ok(list)
    }

    async fn own_identities(
        &self,
        caller: &Caller,
        query: PageQuery,
    ) -> Result<IdentityList, Error> {
        // As in one region's list, a hub keeps its identities in a region that it is no longer offered.
        let has_region = |id: &str| match self.catalog.own(id) {
            Some(region) => (caller.via.is_some() || caller.sees(&region.meta)).then_some(true),
            None => Some(false),
        };
        let Page { items, next } = self.identities.page_of(caller, &query, has_region).await?;
        let identities = items.into_iter().map(|record| {
            let exists = has_region(&record.region) == Some(true);
            Identity::new(record, exists)
        });
        Ok(IdentityList {
            identities: identities.collect(),
            next: next.map(|cursor| cursor.to_string()),
            problems: Vec::new(),
        })
    }
}
