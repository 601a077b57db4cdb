//! Routes for the Services that clusters export.

use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::domain::service::Exports;
use crate::server::access::{Holding, Viewer};
use crate::server::extract::Target;
use crate::server::listing::respond;
use crate::server::{App, Error};
use crate::wire::service::ServiceList;

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(list_services))
        .routes(routes!(get_zone))
        .routes(routes!(get_exports))
}

/// Lists the exported Services of all regions.
#[utoipa::path(get, path = "/services", tag = "services", responses(
    (status = 200, description = "The services.", body = ServiceList),
    (status = 304, description = "Unchanged."),
))]
async fn list_services(
    State(app): State<Arc<App>>,
    Holding(actor): Viewer,
    _: Target<()>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    Ok(respond(&headers, app.regions.services(&actor.caller).await?).await)
}

/// Gives their DNS records as a zone file. The daemon needs a `--dns-domain`.
#[utoipa::path(get, path = "/services/zone", tag = "services", responses(
    (status = 200, description = "The zone file.", body = String, content_type = "text/plain"),
))]
async fn get_zone(
    State(app): State<Arc<App>>,
    Holding(actor): Viewer,
    _: Target<()>,
) -> Result<String, Error> {
    Ok(app.regions.zone_file(&actor.caller).await?)
}

/// Reads what one cluster exports.
#[utoipa::path(get, path = "/regions/{region}/services", tag = "services",
    params(("region" = String, Path)),
    responses(
        (status = 200, description = "Null if it exports none, or has yet to read them.", body = Option<Exports>),
        (status = 304, description = "Unchanged."),
    ),
)]
async fn get_exports(
    State(app): State<Arc<App>>,
    Holding(actor): Viewer,
    Target(id, _): Target<String>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    Ok(respond(&headers, app.regions.exports(&actor.caller, &id)?).await)
}
