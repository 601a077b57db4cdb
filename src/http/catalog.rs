//! Routes that read the catalog. None of them waits for a cloud.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::access::{Admin, Holding, Viewer};
use super::extract::Target;
use super::listing::respond;
use super::{App, Error};
use crate::api::catalog::{
    Explanation, ExplanationQuery, ExternalNetwork, Flavor, FlavorQuery, Image, ImageQuery, Region,
};
use crate::catalog::{Body, Snapshot};
use crate::domain::exclusion::Exclusion;
use crate::domain::flavor::FlavorFilter;
use crate::domain::image::{ImageFilter, bare_version, canonical_architecture};

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(list_regions))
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
    headers: HeaderMap,
) -> Response {
    let all = app.catalog.all();
    let visible = all.iter().filter(|region| actor.caller.sees(&region.meta.audience));
    let regions: Vec<Region> = visible.map(|region| region.as_ref().into()).collect();
    respond(&headers, Body::of(&regions), None)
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
    headers: HeaderMap,
) -> Result<Response, Error> {
    let region = app.region(&actor.caller, &id)?;
    Ok(respond(&headers, Body::of(&Region::from(&*region)), None))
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
    let (region, filter) = (app.region(&actor.caller, &id)?, FlavorFilter::from(query));
    let body = region.snapshot()?.flavors.filtered(|flavor| filter.matches(flavor));
    Ok(respond(&headers, body, region.age()))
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
    let region = app.region(&actor.caller, &id)?;
    let snapshot = region.snapshot()?;
    let filter = image_filter(query, snapshot)?;
    Ok(respond(&headers, snapshot.images.filtered(|image| filter.matches(image)), region.age()))
}

fn image_filter(query: ImageQuery, snapshot: &Snapshot) -> Result<ImageFilter<'_>, Error> {
    let kubernetes = query.kubernetes.as_deref().map(bare_version);
    if kubernetes.is_some_and(|version| !version.starts_with(|c: char| c.is_ascii_digit())) {
        return Err(Error::invalid("kubernetes must be a version, such as 1.31 or v1.31.2"));
    }
    let flavors = snapshot.flavors.items();
    let flavor = query.flavor.map(|wanted| {
        let by_id = flavors.iter().find(|flavor| flavor.id == wanted);
        by_id.or_else(|| flavors.iter().find(|flavor| flavor.name == wanted)).ok_or_else(|| {
            Error::invalid("flavor must be the ID or name of a flavor that this region lists")
        })
    });
    Ok(ImageFilter {
        kubernetes: kubernetes.map(str::to_owned),
        gpu_vendor: query.gpu_vendor,
        architecture: query.architecture.as_deref().map(canonical_architecture),
        flavor: flavor.transpose()?,
    })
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
    let region = app.region(&actor.caller, &id)?;
    Ok(respond(&headers, region.snapshot()?.networks.body(), region.age()))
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
    Holding(actor): Admin,
    Target(id, _): Target<String>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    let region = app.region(&actor.caller, &id)?;
    Ok(respond(&headers, region.snapshot()?.exclusions.body(), region.age()))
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
    Ok(Json(app.region(&actor.caller, &id)?.explain(query.kind, query.name).await?))
}
