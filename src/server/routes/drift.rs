//! Routes for an administrator to find and remove what the records do not account for.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::server::access::{Admin, Holding};
use crate::server::extract::Target;
use crate::server::{App, Error};
use crate::wire::drift::{Drift, OrphanDeletion};
use crate::wire::identity::DeleteQuery;

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new().routes(routes!(get_drift)).routes(routes!(delete_orphan))
}

/// Compares the records with the cloud, now. It changes nothing there. Needs the admin role.
#[utoipa::path(get, path = "/regions/{region}/drift", tag = "drift",
    params(("region" = String, Path)),
    responses((status = 200, description = "Where they disagree.", body = Drift)),
)]
async fn get_drift(
    State(app): State<Arc<App>>,
    Holding(actor): Admin,
    Target(region, _): Target<String>,
) -> Result<Json<Drift>, Error> {
    Ok(Json(app.regions.drift(&actor.caller, &region).await?))
}

/// Deletes one orphan, by the rules for deleting an identity. Needs the admin role.
#[utoipa::path(delete, path = "/regions/{region}/orphans/{orphan}", tag = "drift",
    params(("region" = String, Path), ("orphan" = String, Path), DeleteQuery),
    responses((status = 200, description = "What was deleted, or would be.", body = OrphanDeletion)),
)]
async fn delete_orphan(
    State(app): State<Arc<App>>,
    Holding(actor): Admin,
    Target((region, id), query): Target<(String, String), DeleteQuery>,
) -> Result<Json<OrphanDeletion>, Error> {
    let region = app.regions.get(&actor.caller, &region)?;
    Ok(Json(match query.dry_run {
        true => app.identities.preview_orphan(&actor, region, &id, query.consent()).await?,
        false => app.identities.delete_orphan(&actor, region, &id, query.consent()).await?,
    }))
}
