//! The cluster proxy. regiond decides only who may knock; the cluster's own RBAC decides the rest.
//!
//! A request for a peered region goes to the same route at its site, which alone has the token.

mod audit;
mod headers;
mod slots;

use axum::body::Body;
use axum::http::{Request, Response, StatusCode};
use futures::FutureExt;
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;

use self::audit::Audit;
pub use self::slots::Slots;
use super::{Error, Regions, site_call};
use crate::catalog::{Region, Unusable};
use crate::domain::impersonation::{ClusterUser, UnfitName};
use crate::domain::region::Feature;
use crate::domain::text::root_cause;
use crate::identity::Actor;
use crate::support::relay::{self, LAST_GRACE};

/// Why a request was not passed on, or came to nothing.
#[derive(Debug, thiserror::Error)]
pub enum ProxyError {
    #[error(
        "no binding lets you use this cluster's proxy; an operator must list {0} in its proxyRegions"
    )]
    NotBound(String),
    #[error(
        "the site does not share this cluster's proxy; there, set the Region's spec.sharing.proxy"
    )]
    NotShared,
    #[error("region {0} has no cluster proxy; set its spec.kubernetes.impersonatorSecret")]
    Off(String),
    #[error(transparent)]
    UnfitName(#[from] UnfitName),
    #[error("you have {0} requests open through the proxy; end some")]
    TooManyOfCaller(usize),
    #[error("the proxy has {0} requests open; try again shortly")]
    TooMany(usize),
    #[error("the cluster cannot be reached: {0}")]
    Unreachable(String),
    #[error("regiond is stopping; try again")]
    Stopping,
    #[error("{0}")]
    TokenRefused(&'static str),
}

impl Regions {
    /// The request's URI is its path and query at the cluster, and has no `..` in it.
    pub async fn proxy(
        &self,
        actor: &Actor,
        id: &str,
        mut request: Request<Body>,
        draining: CancellationToken,
    ) -> Result<Response<Body>, Error> {
        relay::drop_hop_headers(request.headers_mut());
        let mut audit = Audit::start(actor, id, &request);
        let pass = async {
            let region = self.get(&actor.caller, id)?;
            region.require(Feature::ApiServer)?;
            if !actor.caller.may_proxy(&region.meta) {
                let not_bound = || ProxyError::NotBound(region.meta.id.clone());
                return Err(actor
                    .caller
                    .hub()
                    .map_or_else(not_bound, |_| ProxyError::NotShared)
                    .into());
            }
            let end = region.peer().map_or(id, |origin| &origin.peer);
            let slot = self.proxy_slots.take(&actor.caller, id, end)?;
            let mut cut = Box::pin(async move {
                draining.cancelled().await;
                tokio::time::sleep(LAST_GRACE).await;
                drop(slot);
            });
            let upgrade = hyper::upgrade::on(&mut request);
            let mut reply = tokio::select! {
                reply = self.pass_on(actor, &region, request) => reply?,
                () = &mut cut => return Err(ProxyError::Stopping.into()),
            };
            headers::clean_reply(reply.headers_mut());
            Ok(relay::pass_on(reply, upgrade, cut.boxed()))
        };
        let outcome = pass.await;
        audit.finish(&outcome);
        outcome
    }

    /// Gives upgraded connections their grace. The server no longer counts those as its own.
    pub async fn drain_proxy(&self) {
        let _cut_off = tokio::time::timeout(LAST_GRACE, self.proxy_slots.emptied()).await;
    }

    async fn pass_on(
        &self,
        actor: &Actor,
        region: &Region,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>, Error> {
        let user = ClusterUser::of(&actor.caller).map_err(ProxyError::from)?;
        headers::clean_request(request.headers_mut());
        // A pod or a Service that is reached through the API may refuse a caller of its own accord.
        let ends_at_api = !request.uri().path().split('/').any(|segment| segment == "proxy");
        let (reply, refused) = match region.peer() {
            None => (to_cluster(region, &user, request).await?, IMPERSONATOR_REFUSED),
            Some(origin) => {
                let peer = self.peers.get(&origin.peer).ok_or(Error::UnknownRegion)?;
                let on_behalf = site_call::on_behalf_with_groups(actor, user.groups);
                headers::add(request.headers_mut(), on_behalf)?;
                let at_site = format!("/api/v1/regions/{}/proxy{}", origin.region, request.uri());
                *request.uri_mut() = at_site.parse().map_err(|_| headers::unfit())?;
                let reply = peer.verified_transport()?.stream(request).await;
                let unreachable = |cause| ProxyError::Unreachable(format!("its site {cause}"));
                (reply.map_err(unreachable)?, HUB_REFUSED)
            }
        };
        // The caller would take it to be about its own token.
        match reply.status() {
            StatusCode::UNAUTHORIZED if ends_at_api => {
                Err(ProxyError::TokenRefused(refused).into())
            }
            _ => Ok(reply),
        }
    }
}

const IMPERSONATOR_REFUSED: &str =
    "the cluster refuses the token in the Region's impersonatorSecret; an operator must renew it";
const HUB_REFUSED: &str = "the site refuses this hub's token; an operator must renew it";

async fn to_cluster(
    region: &Region,
    ClusterUser { name, groups }: &ClusterUser,
    mut request: Request<Body>,
) -> Result<Response<Incoming>, Error> {
    let id = &region.meta.id;
    let unavailable =
        |cause: &String| Unusable::Unavailable { id: id.clone(), cause: cause.clone() };
    let cluster = match (&region.api_server.proxy, &region.problems.declaration) {
        (Some(Ok(cluster)), _) => cluster,
        (Some(Err(cause)), _) | (None, Some(cause)) => return Err(unavailable(cause).into()),
        (None, None) => return Err(ProxyError::Off(id.clone()).into()),
    };
    let groups = groups.iter().map(|group| ("impersonate-group", group.clone()));
    headers::add(request.headers_mut(), groups.chain([("impersonate-user", name.clone())]))?;
    Ok(cluster.send(request).await.map_err(|error| ProxyError::Unreachable(root_cause(&*error)))?)
}
