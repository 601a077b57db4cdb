//! Routes for capacity and plans. None of them waits for a cloud, and none changes anything.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::catalog::Body;
use crate::domain::capacity::Capacity;
use crate::domain::health::Health;
use crate::domain::health::State::Unreachable;
use crate::domain::placement::{self, Candidate, Plan, Request};
use crate::server::access::{Holding, Viewer};
use crate::server::extract::{JsonBody, Target};
use crate::server::listing::respond;
use crate::server::{App, Error};
use crate::wire::catalog::CapacityQuery;

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new().routes(routes!(get_capacity)).routes(routes!(place))
}

/// Reads how much capacity a region has. What is unknown is left out.
#[utoipa::path(get, path = "/regions/{region}/capacity", tag = "placement",
    params(("region" = String, Path), CapacityQuery),
    responses(
        (status = 200, description = "The capacity.", body = Capacity),
        (status = 304, description = "Unchanged."),
    ),
)]
async fn get_capacity(
    State(app): State<Arc<App>>,
    Holding(actor): Viewer,
    Target(id, query): Target<String, CapacityQuery>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    let region = app.region(&actor.caller, &id)?;
    let mut capacity = region.capacity()?.clone();
    if !query.pools {
        capacity.pools = Arc::default();
    }
    Ok(respond(&headers, Body::of(&capacity), region.age()))
}

/// Plans where replicas would go, over the regions that the caller sees. It reserves nothing.
#[utoipa::path(post, path = "/placements", tag = "placement",
    request_body = Request,
    responses((status = 200, description = "The plan.", body = Plan)),
)]
async fn place(
    State(app): State<Arc<App>>,
    Holding(actor): Viewer,
    _: Target<()>,
    JsonBody(request): JsonBody<Request>,
) -> Result<Json<Plan>, Error> {
    let request = request.checked().map_err(Error::invalid)?;
    // A site that cannot be heard has no regions here, but it may still run their replicas.
    let outage = |id| Some((id, app.peers.behind(&actor.caller, id)?.0.outage()?));
    // Outages are read first, so that a site that comes back meanwhile is in one list or the other.
    let mut outages: Vec<_> = request.named_regions().into_iter().filter_map(outage).collect();
    let regions = app.regions(&actor.caller);
    outages.retain(|(id, _)| regions.iter().all(|region| region.meta.id != *id));

    let health = Health { state: Unreachable, ..Health::default() };
    let unheard = outages.into_iter().map(|(id, outage)| Candidate {
        id,
        taints: &[],
        health: &health,
        supply: Err(outage.to_string()),
    });
    let mut candidates: Vec<_> =
        regions.iter().map(|region| region.candidate()).chain(unheard).collect();
    candidates.sort_by_key(|candidate| candidate.id);
    Ok(Json(placement::plan(&request, &candidates)))
}
