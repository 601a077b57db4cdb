//! The route for a cluster's manifests.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::domain::cluster::Request;
use crate::server::access::{Holding, Viewer};
use crate::server::extract::{JsonBody, Target};
use crate::server::{App, Error};
use crate::wire::cluster::ClusterManifests;

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new().routes(routes!(cluster_manifests))
}

/// Plans a Cluster API cluster in one region, and gives its manifests. It reserves nothing,
/// unless the request has `hold`. That needs the provisioner role.
#[utoipa::path(post, path = "/clusters/manifests", tag = "placement",
    request_body = Request,
    responses((status = 200, description = "The manifests.", body = ClusterManifests)),
)]
async fn cluster_manifests(
    State(app): State<Arc<App>>,
    Holding(actor): Viewer,
    _: Target<()>,
    JsonBody(request): JsonBody<Request>,
) -> Result<Json<ClusterManifests>, Error> {
    Ok(Json(app.regions.cluster_manifests(actor, request).await?))
}
