//! Routes for organizations and their usage. A caller sees only its own.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::regions::Listed;
use crate::server::access::{Holding, Viewer};
use crate::server::extract::Target;
use crate::server::listing::respond;
use crate::server::{App, Error};
use crate::support::background::Priority;
use crate::wire::usage::{Organization, Usage, UsageQuery};

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(list_organizations))
        .routes(routes!(get_organization))
        .routes(routes!(get_usage))
}

/// Lists the caller's Organizations with their limits, or all of them for an admin.
#[utoipa::path(get, path = "/organizations", tag = "organizations",
    responses((status = 200, description = "The organizations.", body = [Organization])),
)]
async fn list_organizations(
    State(app): State<Arc<App>>,
    Holding(actor): Viewer,
    _: Target<()>,
) -> Json<Vec<Organization>> {
    Json(app.regions.organizations(&actor.caller))
}

/// Reads one Organization, with the identities that count against its limits.
#[utoipa::path(get, path = "/organizations/{organization}", tag = "organizations",
    params(("organization" = String, Path)),
    responses((status = 200, description = "The organization.", body = Organization)),
)]
async fn get_organization(
    State(app): State<Arc<App>>,
    Holding(actor): Viewer,
    Target(name, _): Target<String>,
) -> Result<Json<Organization>, Error> {
    Ok(Json(app.regions.organization(&actor.caller, &name).await?))
}

/// Gives server hours, and GPU hours by model, for each organization, region and identity.
#[utoipa::path(get, path = "/usage", tag = "organizations",
    params(UsageQuery),
    responses(
        (status = 200, description = "What was used.", body = Usage),
        (status = 304, description = "Unchanged."),
    ),
)]
async fn get_usage(
    State(app): State<Arc<App>>,
    Holding(actor): Viewer,
    Target((), query): Target<(), UsageQuery>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    let usage = app.regions.usage(&actor, query).await?;
    Ok(respond(&headers, Priority::Normal.compute(move || Listed::of(&usage)).await).await)
}
