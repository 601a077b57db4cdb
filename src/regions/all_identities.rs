//! A caller's identities in all regions: first our own, and then each site's, in order of name.

use std::num::NonZeroU32;

use super::{Error, Regions, site_call};
use crate::domain::access::Caller;
use crate::identity::{Actor, Page};
use crate::wire::identity::{Identity, PageQuery};
use crate::wire::overview::{IdentityList, Problem};

const LARGEST_PAGE: u32 = 1000;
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
        let (first_peer, after) = at_peer.unwrap_or_default();
        for peer in self.peers.all() {
            let name = &peer.declaration.name;
            let may_have_some = peer.to_pin().is_some() || peer.outage().is_some();
            if list.next.is_some()
                || name.as_str() < first_peer
                || !may_have_some
                || !actor.caller.belongs_to(&peer.audience())
            {
                continue;
            }
            let Some(left) = NonZeroU32::new(limit.saturating_sub(list.identities.len() as u32))
            else {
                list.next = Some(format!("{name}{SEPARATOR}"));
                break;
            };
            let after = (name == first_peer && !after.is_empty()).then(|| after.to_owned());
            match site_call::all_identities(
                &peer,
                actor,
                &PageQuery { limit: Some(left), after, ..query.clone() },
            )
            .await
            {
                Ok(page) => {
                    list.identities.extend(page.items);
                    list.next = page.next.map(|cursor| format!("{name}{SEPARATOR}{cursor}"));
                }
                Err(error) if error.status() == Some(400) => return Err(error.into()),
                Err(error) => list
                    .problems
                    .push(Problem { peer: Some(name.clone()), message: error.to_string() }),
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
