//! Routes for capacity and plans. None of them waits for a cloud.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::domain::capacity::Capacity;
use crate::domain::placement::{Plan, Request};
use crate::server::access::{Holding, Viewer};
use crate::server::extract::{JsonBody, Target};
use crate::server::listing::respond;
use crate::server::{App, Error};
use crate::wire::catalog::CapacityQuery;
use crate::wire::hold::ID_HEADER;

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
    Ok(respond(&headers, app.regions.capacity(&actor.caller, &id, query).await?).await)
}

/// Plans where replicas would go, over the regions that the caller sees. It reserves nothing,
/// unless the request has `hold`. That needs the provisioner role, as do `identity` and `claim`.
#[utoipa::path(post, path = "/placements", tag = "placement",
    request_body = Request,
    responses((status = 200, description = "The plan.", body = Plan)),
)]
async fn place(
    State(app): State<Arc<App>>,
    Holding(actor): Viewer,
    _: Target<()>,
    headers: HeaderMap,
    JsonBody(request): JsonBody<Request>,
) -> Result<Json<Plan>, Error> {
    Ok(Json(match headers.get(ID_HEADER).and_then(|id| id.to_str().ok()) {
        None => app.regions.place(actor, request).await?,
        Some(id) => app.regions.place_as(actor, request, Some(id.to_owned())).await?,
    }))
}
