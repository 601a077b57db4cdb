//! Routes that read the catalog. None of them waits for a cloud.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::catalog::{Body, Snapshot};
use crate::domain::access::{Caller, Role};
use crate::domain::exclusion::Exclusion;
use crate::domain::flavor::FlavorFilter;
use crate::domain::image::{ImageFilter, canonical_architecture};
use crate::domain::region::Feature;
use crate::domain::version;
use crate::identity::Actor;
use crate::server::access::{Admin, Anyone, Holding, Viewer, require};
use crate::server::extract::Target;
use crate::server::listing::respond;
use crate::server::{App, Error};
use crate::wire::catalog::{
    Explanation, ExplanationQuery, ExternalNetwork, Flavor, FlavorQuery, Image, ImageQuery, Region,
};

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
    let regions: Vec<Region> =
        app.regions(&actor.caller).iter().map(|it| it.as_ref().into()).collect();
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
    flavors(&app, &actor.caller, &id, query, &headers)
}

pub fn flavors(
    app: &App,
    caller: &Caller,
    id: &str,
    query: FlavorQuery,
    headers: &HeaderMap,
) -> Result<Response, Error> {
    let (region, filter) = (app.region(caller, id)?, FlavorFilter::from(query));
    let flavors = &region.snapshot()?.flavors;
    let body = match filter == FlavorFilter::default() {
        true => flavors.body(),
        false => flavors.filtered(|flavor| filter.matches(flavor)),
    };
    Ok(respond(headers, body, region.age()))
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
    images(&app, &actor.caller, &id, query, &headers)
}

pub fn images(
    app: &App,
    caller: &Caller,
    id: &str,
    query: ImageQuery,
    headers: &HeaderMap,
) -> Result<Response, Error> {
    let region = app.region(caller, id)?;
    region.require(Feature::Images)?;
    let snapshot = region.snapshot()?;
    let filter = image_filter(query, snapshot)?;
    let body = match filter == ImageFilter::default() {
        true => snapshot.images.body(),
        false => snapshot.images.filtered(|profile| filter.matches(profile)),
    };
    Ok(respond(headers, body, region.age()))
}

fn image_filter(query: ImageQuery, snapshot: &Snapshot) -> Result<ImageFilter<'_>, Error> {
    let kubernetes =
        query.kubernetes.as_deref().map(version::check).transpose().map_err(Error::invalid)?;
    let flavors = snapshot.flavors.items();
    let flavor = query.flavor.map(|wanted| {
        let by_id = flavors.iter().find(|flavor| flavor.id == wanted);
        by_id.or_else(|| flavors.iter().find(|flavor| flavor.name == wanted)).ok_or_else(|| {
            Error::invalid("flavor must be the ID or name of a flavor that this region lists")
        })
    });
    Ok(ImageFilter {
        kubernetes,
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
    Anyone(Actor { caller, .. }): Anyone,
    Target(id, _): Target<String>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    let is_shared = caller.via.is_some() && app.region(&caller, &id)?.meta.sharing.exclusions;
    if !is_shared {
        require(&caller, Role::Admin)?;
    }
    let region = app.region(&caller, &id)?;
    Ok(respond(&headers, region.exclusions()?.body(), region.age()))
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
