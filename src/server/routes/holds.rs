//! Routes for the holds that plans have taken.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::server::access::{Holding, Provisioner};
use crate::server::extract::Target;
use crate::server::{App, Error};
use crate::wire::hold::Hold;

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new().routes(routes!(list_holds)).routes(routes!(get_hold, release_hold))
}

/// Lists the holds of the caller and of its organizations, oldest first. An admin gets them all.
#[utoipa::path(get, path = "/holds", tag = "placement",
    responses((status = 200, description = "The holds.", body = Vec<Hold>)),
)]
async fn list_holds(
    State(app): State<Arc<App>>,
    Holding(actor): Provisioner,
    _: Target<()>,
) -> Result<Json<Vec<Hold>>, Error> {
    Ok(Json(app.regions.holds(&actor.caller).await?))
}

/// Reads a hold.
#[utoipa::path(get, path = "/holds/{hold}", tag = "placement",
    params(("hold" = String, Path)),
    responses((status = 200, description = "The hold.", body = Hold)),
)]
async fn get_hold(
    State(app): State<Arc<App>>,
    Holding(actor): Provisioner,
    Target(id, _): Target<String>,
) -> Result<Json<Hold>, Error> {
    Ok(Json(app.regions.hold(&actor.caller, &id).await?))
}

/// Releases a hold, so that its room is free again.
#[utoipa::path(delete, path = "/holds/{hold}", tag = "placement",
    params(("hold" = String, Path)),
    responses((status = 200, description = "The hold, as it was.", body = Hold)),
)]
async fn release_hold(
    State(app): State<Arc<App>>,
    Holding(actor): Provisioner,
    Target(id, _): Target<String>,
) -> Result<Json<Hold>, Error> {
    Ok(Json(app.regions.release_hold(actor, id).await?))
}
