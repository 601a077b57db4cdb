//! Routes for peering: a site's offer to a hub, and how peerings stand at either end.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::regions::Listed;
use crate::server::access::{Admin, Anyone, Viewer};
use crate::server::extract::Target;
use crate::server::listing::respond;
use crate::server::{App, Error};
use crate::wire::peer::{Hub, Installation, Offer, Peer};

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(get_installation))
        .routes(routes!(get_offer))
        .routes(routes!(list_peers))
        .routes(routes!(list_hubs))
}

/// Reads this installation's ID and name.
#[utoipa::path(get, path = "/installation", tag = "peering",
    responses((status = 200, description = "The installation.", body = Installation)),
)]
async fn get_installation(
    State(app): State<Arc<App>>,
    _: Viewer,
    _: Target<()>,
) -> Json<Installation> {
    Json(app.peers.installation.clone())
}

/// Reads what this site offers to the caller, which must be a hub.
#[utoipa::path(get, path = "/offer", tag = "peering", responses(
    (status = 200, description = "The offer.", body = Offer),
    (status = 304, description = "Unchanged."),
))]
async fn get_offer(
    State(app): State<Arc<App>>,
    Anyone(actor): Anyone,
    _: Target<()>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    let message = "this is only for hubs, whose tokens have the group regiond:peer";
    let peer = actor.caller.hub().ok_or_else(|| Error::new(StatusCode::FORBIDDEN, message))?;
    let hub = headers
        .get(Installation::HEADER)
        .and_then(|it| Installation::from_header(it.to_str().ok()?));
    Ok(respond(&headers, Listed::of(&app.hubs.offer(peer, hub).await?)).await)
}

/// Lists the sites whose regions this installation serves. Needs the admin role.
#[utoipa::path(get, path = "/peers", tag = "peering",
    responses((status = 200, description = "The Peers, in order of name.", body = [Peer])),
)]
async fn list_peers(State(app): State<Arc<App>>, _: Admin, _: Target<()>) -> Json<Vec<Peer>> {
    Json(app.peers.all().iter().map(|peer| peer.as_ref().into()).collect())
}

/// Lists the hubs that are peered with this installation. Needs the admin role.
#[utoipa::path(get, path = "/hubs", tag = "peering",
    responses((status = 200, description = "The hubs, in order of name.", body = [Hub])),
)]
async fn list_hubs(
    State(app): State<Arc<App>>,
    _: Admin,
    _: Target<()>,
) -> Result<Json<Vec<Hub>>, Error> {
    Ok(Json(app.hubs.list().await?))
}
