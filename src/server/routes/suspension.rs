//! Routes that take an identity's access away, and give it back. They need only Keystone.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::domain::suspension::Selection;
use crate::identity::{AccessChange, Actor};
use crate::server::access::{Holding, Provisioner};
use crate::server::extract::Target;
use crate::server::{App, Error};
use crate::wire::identity::Identity;

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(suspend_identity))
        .routes(routes!(resume_identity))
        .routes(routes!(revoke_all_credentials))
        .routes(routes!(revoke_credential))
}

/// Stops all the identity's access, and keeps everything.
#[utoipa::path(post, path = "/regions/{region}/identities/{identity}/suspend", tag = "identities",
    params(("region" = String, Path), ("identity" = String, Path)),
    responses((status = 200, description = "The identity. None of its credentials logs in.", body = Identity)),
)]
async fn suspend_identity(
    State(app): State<Arc<App>>,
    Holding(actor): Provisioner,
    Target(target, _): Target<(String, String)>,
) -> Result<Json<Identity>, Error> {
    change(&app, actor, target, AccessChange::Suspend).await
}

/// Ends a suspension. The credentials that were not revoked work again.
#[utoipa::path(post, path = "/regions/{region}/identities/{identity}/resume", tag = "identities",
    params(("region" = String, Path), ("identity" = String, Path)),
    responses((status = 200, description = "The identity.", body = Identity)),
)]
async fn resume_identity(
    State(app): State<Arc<App>>,
    Holding(actor): Provisioner,
    Target(target, _): Target<(String, String)>,
) -> Result<Json<Identity>, Error> {
    change(&app, actor, target, AccessChange::Resume).await
}

/// Revokes every credential that the identity's user has, also while it is suspended.
#[utoipa::path(delete, path = "/regions/{region}/identities/{identity}/credentials", tag = "identities",
    params(("region" = String, Path), ("identity" = String, Path)),
    responses((status = 200, description = "The identity, which has no credential.", body = Identity)),
)]
async fn revoke_all_credentials(
    State(app): State<Arc<App>>,
    Holding(actor): Provisioner,
    Target(target, _): Target<(String, String)>,
) -> Result<Json<Identity>, Error> {
    change(&app, actor, target, AccessChange::Revoke(Selection::ALL)).await
}

/// Revokes one credential.
#[utoipa::path(delete, path = "/regions/{region}/identities/{identity}/credentials/{credential}",
    tag = "identities",
    params(("region" = String, Path), ("identity" = String, Path), ("credential" = String, Path)),
    responses((status = 200, description = "It no longer logs in.", body = Object)),
)]
async fn revoke_credential(
    State(app): State<Arc<App>>,
    Holding(actor): Provisioner,
    Target((region, id, credential), _): Target<(String, String, String)>,
) -> Result<Json<Value>, Error> {
    app.regions.identities(actor, &region).revoke_credential(&id, &credential).await?;
    Ok(Json(json!({})))
}

async fn change(
    app: &App,
    actor: Actor,
    (region, id): (String, String),
    asked: AccessChange,
) -> Result<Json<Identity>, Error> {
    Ok(Json(app.regions.identities(actor, &region).change_access(&id, asked).await?))
}
