//! A hub's holds at its sites.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use reqwest::Method;
use serde_json::json;

use crate::domain::access::{Caller, Role};
use crate::domain::capacity::Capacity;
use crate::domain::hold::Part;
use crate::domain::peer::{hub_id, split_hub_id};
use crate::domain::placement::{Plan, Request};
use crate::domain::text::is_plain_name;
use crate::identity::Actor;
use crate::peering::hub::call::LISTING_MIB;
use crate::peering::{Error, Peer};
use crate::ports::{SiteCall, SiteReply};
use crate::regions::Regions;
use crate::regions::site_call::{on_behalf_of, read_or_send, send};
use crate::wire::hold::{Hold, ID_HEADER};

/// How long a change waits for the hub's own counts to show it.
const PULL_TIMEOUT: Duration = Duration::from_secs(2);

/// One region of a site.
pub struct SiteRegion {
    peer: Arc<Peer>,
    /// The site's own ID for it.
    region: String,
}

impl SiteRegion {
    /// The site's plan for an identity there, in the hub's terms.
    pub async fn plan(&self, actor: &Actor, request: &Request) -> Result<Plan, Error> {
        let reader = request.hold.is_none().then_some(&actor.caller);
        let call = self.placement(actor, &Request { hold: None, ..request.clone() });
        let mut plan = self.place(reader, call).await?;
        plan.hold = None;
        plan.allocations.retain(|it| it.region == self.region);
        plan.skipped.retain(|it| it.region == self.region);
        let placed: u64 = plan.allocations.iter().map(|it| u64::from(it.replicas)).sum();
        if plan.allocations.len() > 1
            || placed + u64::from(plan.unplaced) != u64::from(request.replicas)
        {
            return Err(Error::InvalidReply("its plan does not add up".to_owned()));
        }
        let skipped = plan.skipped.iter_mut().map(|it| &mut it.region);
        let ids = plan.allocations.iter_mut().map(|it| &mut it.region).chain(skipped);
        ids.for_each(|id| *id = self.hub_id());
        Ok(plan)
    }

    /// Sends a request for this region alone. Any hold that comes of it has `id`.
    pub async fn hold(
        &self,
        actor: &Actor,
        request: &Request,
        id: Option<String>,
    ) -> Result<Plan, Error> {
        let mut call = self.placement(actor, request);
        call.headers.extend(id.map(|id| (ID_HEADER, id)));
        self.place(None, call).await
    }

    fn placement(&self, actor: &Actor, request: &Request) -> SiteCall {
        SiteCall {
            headers: on_behalf_of(actor),
            body: Some(json!(request.only_in(&self.hub_id(), &self.region))),
            ..SiteCall::new(Method::POST, &["placements"])
        }
    }

    async fn place(&self, reader: Option<&Caller>, call: SiteCall) -> Result<Plan, Error> {
        match read_or_send(&self.peer, reader, call).await {
            // The hub has checked the request, so the site does not know some field of it.
            Err(error) if error.status() == Some(400) => {
                let name = &self.peer.declaration.name;
                let cause =
                    format!("the peer {name} may be too old for holds; upgrade it ({error})");
                Err(Error::refused(502, cause))
            }
            reply => reply?.parse(),
        }
    }

    /// Its counts as they are now.
    pub async fn capacity(&self) -> Result<Arc<Capacity>, Error> {
        let call = SiteCall::new(Method::GET, &["regions", &self.region, "capacity"]);
        send(&self.peer, SiteCall { limit_mib: LISTING_MIB, ..call }).await?.parse()
    }

    /// How many servers the site's hold `id` still waits for, if the site still has it.
    pub async fn remaining(&self, id: &str) -> Result<Option<u32>, Error> {
        let Some(reply) = self.call(Method::GET, &Actor::daemon(), id).await? else {
            return Ok(None);
        };
        Ok(Some(reply.parse::<Hold>()?.allocations.first().map_or(0, |it| it.remaining)))
    }

    async fn call(
        &self,
        method: Method,
        actor: &Actor,
        id: &str,
    ) -> Result<Option<SiteReply>, Error> {
        let call =
            SiteCall { headers: on_behalf_of(actor), ..SiteCall::new(method, &["holds", id]) };
        match send(&self.peer, call).await {
            Err(error) if error.status() == Some(404) => Ok(None),
            reply => reply.map(Some),
        }
    }

    fn hub_id(&self) -> String {
        hub_id(&self.peer.declaration.name, &self.region)
    }
}

impl Regions {
    /// `None` for a region of our own, and for one whose Peer is gone.
    pub(super) fn site_of(&self, region: &str) -> Option<SiteRegion> {
        let (name, at_site) =
            split_hub_id(region).filter(|_| self.catalog.own(region).is_none())?;
        let peer = self.peers.get(name).filter(|_| is_plain_name(at_site))?;
        Some(SiteRegion { peer, region: at_site.to_owned() })
    }

    /// Every site is asked, even if one fails. The hub has already checked the caller's right.
    pub(super) async fn release_at_sites(
        &self,
        actor: &Actor,
        parts: &[Part],
    ) -> Result<(), Error> {
        let mut actor = actor.clone();
        actor.caller.role = Some(Role::Admin);
        let held =
            parts.iter().filter_map(|it| Some((it.at_site.as_ref()?, self.site_of(&it.region)?)));
        let releases = held.map(async |(id, site)| site.call(Method::DELETE, &actor, id).await);
        join_all(releases).await.into_iter().try_for_each(|outcome| outcome.map(drop))
    }

    /// Has the sites of `parts` pulled again, so that the caller's next count has the change.
    pub(super) async fn catch_up_with_sites(&self, parts: &[Part]) {
        let pull = async |(id, site): (&String, SiteRegion)| {
            let counts = || Some(self.catalog.get(id)?.listings.as_ref()?.capacity.clone());
            let (changes, before) = (self.peers.changes(), counts());
            // A pull that is under way may have read the counts before the change.
            for _ in 0..2 {
                site.peer.pull_soon.notify_one();
                while !changes.next().await.contains(&site.peer.declaration.name) {}
                if counts() != before {
                    break;
                }
            }
        };
        let sites = parts.iter().filter_map(|it| Some((&it.region, self.site_of(&it.region)?)));
        let _only_a_courtesy = tokio::time::timeout(PULL_TIMEOUT, join_all(sites.map(pull))).await;
    }
}
