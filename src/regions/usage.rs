//! A caller's usage: this installation's own, and then each site's.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use reqwest::Method;

use super::{Error, Regions, site_call};
use crate::domain::access::Caller;
use crate::domain::peer::hub_id;
use crate::domain::text::excerpt_of;
use crate::identity::{self, Actor};
use crate::peering::hub::call::{LISTING_MIB, LONGEST_MESSAGE};
use crate::peering::{Error as SiteError, Peer};
use crate::ports::SiteCall;
use crate::support::background::Priority;
use crate::usage::Window;
use crate::wire::overview::Problem;
use crate::wire::usage::{OrganizationUsage, Usage, UsageQuery};

/// Within the time for which the console waits.
const SITE_TIMEOUT: Duration = Duration::from_secs(8);

impl Regions {
    /// A site that cannot be asked is named in the reply, and does not hold up the others.
    pub async fn usage(&self, actor: &Actor, query: UsageQuery) -> Result<Usage, Error> {
        let (caller, meter) = (actor.caller.clone(), self.identities.meter.clone());
        let _ticket = self.admit_read(&caller, "")?;
        let window = Window::new(&query, Timestamp::now(), meter.timing.retention)
            .map_err(Error::InvalidRequest)?;
        let (only, directory) = (query.organization.clone(), self.identities.directory());
        let own = Priority::Normal
            .compute(move || meter.report(&caller, window, only.as_deref(), &directory));
        let mut usage = own.await.map_err(identity::Error::from)?;

        let peers = self.peers_with_identities(&actor.caller);
        let only = query.organization.as_deref();
        let ask = |peer: Arc<Peer>| async move {
            (peer.declaration.name.clone(), ask(&peer, actor, window, only).await)
        };
        for (name, reply) in join_all(peers.into_iter().map(ask)).await {
            let messages = match reply {
                Err(error) => vec![format!("its usage is missing: {error}")],
                Ok(Usage { from, organizations, problems, .. }) => {
                    organizations
                        .into_iter()
                        .filter_map(|it| in_hub_terms(it, &name, &actor.caller))
                        .for_each(|it| usage.merge(it));
                    let is_cut = from.duration_since(window.from).as_mins() > 0;
                    let cut = is_cut.then(|| format!("it keeps usage only from {from}"));
                    problems
                        .into_iter()
                        .map(|it| excerpt_of(&it.message, LONGEST_MESSAGE))
                        .chain(cut)
                        .collect()
                }
            };
            usage.problems.extend(
                messages.into_iter().map(|message| Problem { peer: Some(name.clone()), message }),
            );
        }
        Ok(usage)
    }
}

async fn ask(
    peer: &Peer,
    actor: &Actor,
    window: Window,
    only: Option<&str>,
) -> Result<Usage, SiteError> {
    peer.outage().map_or(Ok(()), Err)?;
    let period = [("from", window.from.to_string()), ("to", window.to.to_string())];
    // Every member may see an organization's usage, and not only its provisioners.
    let caller =
        Caller { provisions_for: actor.caller.organizations.clone(), ..actor.caller.clone() };
    let call = SiteCall {
        query: period
            .into_iter()
            .chain(only.map(|name| ("organization", name.to_owned())))
            .collect(),
        headers: site_call::on_behalf_of(&Actor { caller, request_id: actor.request_id.clone() }),
        limit_mib: LISTING_MIB,
        timeout: SITE_TIMEOUT,
        ..SiteCall::new(Method::GET, &["usage"])
    };
    site_call::read(peer, &actor.caller, call).await?.parse()
}

/// What is not the caller's is never passed on.
fn in_hub_terms(
    mut usage: OrganizationUsage,
    peer: &str,
    caller: &Caller,
) -> Option<OrganizationUsage> {
    usage.regions.iter_mut().for_each(|it| it.id = hub_id(peer, &it.id));
    usage.identities.iter_mut().for_each(|it| it.region = hub_id(peer, &it.region));
    caller.sees_usage(usage.name.as_deref(), &caller.name, None).then_some(OrganizationUsage {
        peer: None,
        limits: None,
        ..usage
    })
}
