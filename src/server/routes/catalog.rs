//! Routes that read the catalog. None of them waits for a cloud.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::domain::exclusion::Exclusion;
use crate::regions::Listed;
use crate::server::access::{Admin, Anyone, Holding, Viewer};
use crate::server::extract::Target;
use crate::server::listing::respond;
use crate::server::source::ClientAddress;
use crate::server::{App, Error};
use crate::wire::catalog::{
    Explanation, ExplanationQuery, ExternalNetwork, Flavor, FlavorQuery, Image, ImageQuery, Region,
};
use crate::wire::overview::{Caller, Problem};

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(list_regions))
        .routes(routes!(list_problems))
        .routes(routes!(get_caller))
        .routes(routes!(get_region))
        .routes(routes!(list_flavors))
        .routes(routes!(list_images))
        .routes(routes!(list_external_networks))
        .routes(routes!(list_exclusions))
        .routes(routes!(explain))
}

/// Lists the regions, in order of ID.
#[utoipa::path(get, path = "/regions", tag = "catalog", responses(
    (status = 200, description = "The regions.", body = [Region]),
    (status = 304, description = "Unchanged."),
))]
async fn list_regions(
    State(app): State<Arc<App>>,
    Holding(actor): Viewer,
    _: Target<()>,
    ClientAddress(client): ClientAddress,
    headers: HeaderMap,
) -> Response {
    let regions = app.regions.all(&actor.caller);
    let regions: Vec<Region> = regions.iter().map(|region| region.shown_to(client)).collect();
    respond(&headers, Listed::of(&regions)).await
}

/// Lists what may be keeping regions out of the list, such as a bad manifest or a site that is down.
#[utoipa::path(get, path = "/problems", tag = "catalog",
    responses((status = 200, description = "The problems that the caller may know of.", body = [Problem])),
)]
async fn list_problems(
    State(app): State<Arc<App>>,
    Holding(actor): Viewer,
    _: Target<()>,
) -> Json<Vec<Problem>> {
    Json(app.regions.problems(&actor.caller))
}

/// Says who the caller is, and which role it has.
#[utoipa::path(get, path = "/caller", tag = "catalog",
    responses((status = 200, description = "The caller.", body = Caller)),
)]
async fn get_caller(Holding(actor): Viewer, _: Target<()>) -> Json<Caller> {
    Json(actor.caller.into())
}

/// Reads one region.
#[utoipa::path(get, path = "/regions/{region}", tag = "catalog",
    params(("region" = String, Path)),
    responses(
        (status = 200, description = "The region.", body = Region),
        (status = 304, description = "Unchanged."),
    ),
)]
async fn get_region(
    State(app): State<Arc<App>>,
    Holding(actor): Viewer,
    Target(id, _): Target<String>,
    ClientAddress(client): ClientAddress,
    headers: HeaderMap,
) -> Result<Response, Error> {
    let region = app.regions.get(&actor.caller, &id)?;
    Ok(respond(&headers, Listed::of(&region.shown_to(client))).await)
}

/// Lists the flavors that are fit to use, by GPUs, CPUs, memory, name and ID.
#[utoipa::path(get, path = "/regions/{region}/flavors", tag = "catalog",
    params(("region" = String, Path), FlavorQuery),
    responses(
        (status = 200, description = "The flavors.", body = [Flavor]),
        (status = 304, description = "Unchanged."),
    ),
)]
async fn list_flavors(
    State(app): State<Arc<App>>,
    Holding(actor): Viewer,
    Target(id, query): Target<String, FlavorQuery>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    Ok(respond(&headers, app.regions.flavors(&actor.caller, &id, query)?).await)
}

/// Lists the trusted images, newest first.
#[utoipa::path(get, path = "/regions/{region}/images", tag = "catalog",
    params(("region" = String, Path), ImageQuery),
    responses(
        (status = 200, description = "The images.", body = [Image]),
        (status = 304, description = "Unchanged."),
    ),
)]
async fn list_images(
    State(app): State<Arc<App>>,
    Holding(actor): Viewer,
    Target(id, query): Target<String, ImageQuery>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    Ok(respond(&headers, app.regions.images(&actor.caller, &id, query)?).await)
}

/// Lists the external networks. New identities get the first.
#[utoipa::path(get, path = "/regions/{region}/externalnetworks", tag = "catalog",
    params(("region" = String, Path)),
    responses(
        (status = 200, description = "The networks.", body = [ExternalNetwork]),
        (status = 304, description = "Unchanged."),
    ),
)]
async fn list_external_networks(
    State(app): State<Arc<App>>,
    Holding(actor): Viewer,
    Target(id, _): Target<String>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    Ok(respond(&headers, app.regions.networks(&actor.caller, &id)?).await)
}

/// Lists the flavors and images that are hidden, with the reason for each. Needs the admin role.
#[utoipa::path(get, path = "/regions/{region}/exclusions", tag = "catalog",
    params(("region" = String, Path)),
    responses(
        (status = 200, description = "What is hidden.", body = [Exclusion]),
        (status = 304, description = "Unchanged."),
    ),
)]
async fn list_exclusions(
    State(app): State<Arc<App>>,
    Anyone(actor): Anyone,
    Target(id, _): Target<String>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    Ok(respond(&headers, app.regions.exclusions(&actor.caller, &id)?).await)
}

/// Shows how each rule decided on the flavors or images of one name or ID. Needs the admin role.
#[utoipa::path(get, path = "/regions/{region}/explanations", tag = "catalog",
    params(("region" = String, Path), ExplanationQuery),
    responses((status = 200, description = "One for each match, up to 20.", body = [Explanation])),
)]
async fn explain(
    State(app): State<Arc<App>>,
    Holding(actor): Admin,
    Target(id, query): Target<String, ExplanationQuery>,
) -> Result<Json<Vec<Explanation>>, Error> {
    Ok(Json(app.regions.explain(&actor.caller, &id, query).await?))
}
