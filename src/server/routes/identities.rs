//! Routes for identities and their credentials. A provisioner reaches only its own, and its
//! organizations'.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::header::{LINK, LOCATION};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use url::form_urlencoded;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::domain::deletion::Report;
use crate::identity::Page;
use crate::regions::Listed;
use crate::server::access::{Admin, Holding, Provisioner};
use crate::server::extract::{JsonBody, Target};
use crate::server::listing::respond;
use crate::server::{App, Error};
use crate::support::background::Priority;
use crate::wire::identity::{
    Credential, CredentialRequest, DeleteQuery, Identity, IdentityPatch, IdentityRequest, PageQuery,
};
use crate::wire::overview::IdentityList;

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(list_all_identities))
        .routes(routes!(create_identity, list_identities))
        .routes(routes!(get_identity, update_identity, delete_identity))
        .routes(routes!(release_identity))
        .routes(routes!(issue_credential, list_credentials))
}

/// Creates a project, a user, a server group and an application credential.
///
/// The credential is in this reply only. A retry with the same `Idempotency-Key` and body within
/// 24 hours resumes or returns the same identity, with a fresh credential.
#[utoipa::path(post, path = "/regions/{region}/identities", tag = "identities",
    params(
        ("region" = String, Path),
        ("Idempotency-Key" = Option<String>, Header, nullable = false, min_length = 1, max_length = 255),
    ),
    request_body = Option<IdentityRequest>,
    responses((status = 201, description = "The identity, with its clouds.yaml.", body = Identity)),
)]
async fn create_identity(
    State(app): State<Arc<App>>,
    Holding(actor): Provisioner,
    Target(region, _): Target<String>,
    headers: HeaderMap,
    JsonBody(request): JsonBody<IdentityRequest>,
) -> Result<Response, Error> {
    let key = headers.get("idempotency-key").map(|key| key.to_str().map(str::to_owned));
    let key = key.transpose().map_err(|_| Error::invalid("Idempotency-Key must be ASCII"))?;
    let identity = app.regions.identities(actor, &region).create(request, key).await?;
    let location = format!("/api/v1/regions/{region}/identities/{}", identity.metadata.id);
    Ok((StatusCode::CREATED, [(LOCATION, location)], Json(identity)).into_response())
}

/// Lists the caller's identities, or everyone's for an admin, oldest first.
///
/// With `limit`, a reply that is not the last has a `Link` header whose `next` leads on.
#[utoipa::path(get, path = "/regions/{region}/identities", tag = "identities",
    params(("region" = String, Path), PageQuery),
    responses(
        (status = 200, description = "The identities.", body = [Identity]),
        (status = 304, description = "Unchanged."),
    ),
)]
async fn list_identities(
    State(app): State<Arc<App>>,
    Holding(actor): Provisioner,
    Target(region, query): Target<String, PageQuery>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    let Page { items, next } = app.regions.identities(actor, &region).list(&query).await?;
    let link = next.map(|after| {
        let next = PageQuery { after: Some(after.to_string()), ..query };
        let next =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(next.pairs()).finish();
        [(LINK, format!("<?{next}>; rel=\"next\""))]
    });
    let listed = Priority::Normal.compute(move || Listed::of(&items)).await;
    Ok((link, respond(&headers, listed).await).into_response())
}

/// Lists the caller's identities in all regions, or everyone's for an admin.
///
/// A page has up to 1,000. This installation's own come first, oldest first, and then each site's.
#[utoipa::path(get, path = "/identities", tag = "identities",
    params(PageQuery),
    responses(
        (status = 200, description = "One page.", body = IdentityList),
        (status = 304, description = "Unchanged."),
    ),
)]
async fn list_all_identities(
    State(app): State<Arc<App>>,
    Holding(actor): Provisioner,
    Target((), query): Target<(), PageQuery>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    let list = app.regions.all_identities(&actor, &query).await?;
    let listed = Priority::Normal.compute(move || Listed::of(&list)).await;
    Ok(respond(&headers, listed).await)
}

/// Reads one identity.
#[utoipa::path(get, path = "/regions/{region}/identities/{identity}", tag = "identities",
    params(("region" = String, Path), ("identity" = String, Path)),
    responses((status = 200, description = "The identity.", body = Identity)),
)]
async fn get_identity(
    State(app): State<Arc<App>>,
    Holding(actor): Provisioner,
    Target((region, id), _): Target<(String, String)>,
) -> Result<Json<Identity>, Error> {
    Ok(Json(app.regions.identities(actor, &region).get(&id).await?))
}

/// Changes an identity's name, organization, tags, `ttl` or quotas.
#[utoipa::path(patch, path = "/regions/{region}/identities/{identity}", tag = "identities",
    params(("region" = String, Path), ("identity" = String, Path)),
    request_body = Option<IdentityPatch>,
    responses((status = 200, description = "The identity.", body = Identity)),
)]
async fn update_identity(
    State(app): State<Arc<App>>,
    Holding(actor): Provisioner,
    Target((region, id), _): Target<(String, String)>,
    JsonBody(patch): JsonBody<IdentityPatch>,
) -> Result<Json<Identity>, Error> {
    Ok(Json(app.regions.identities(actor, &region).update(&id, patch).await?))
}

/// Deletes an identity, with its project's networks, security groups and the like.
///
/// It first surveys the project in every region of the catalog. While servers, load balancers,
/// data or anything that another project uses remain, it answers 409 and names them.
#[utoipa::path(delete, path = "/regions/{region}/identities/{identity}", tag = "identities",
    params(("region" = String, Path), ("identity" = String, Path), DeleteQuery),
    responses((status = 200, description = "What was removed, or would be.", body = Report)),
)]
async fn delete_identity(
    State(app): State<Arc<App>>,
    Holding(actor): Provisioner,
    Target((region, id), query): Target<(String, String), DeleteQuery>,
) -> Result<Json<Report>, Error> {
    Ok(Json(app.regions.identities(actor, &region).delete(&id, query).await?))
}

/// Forgets an identity, and deletes nothing. Its credentials go on working. Needs the admin role.
#[utoipa::path(post, path = "/regions/{region}/identities/{identity}/release", tag = "identities",
    params(("region" = String, Path), ("identity" = String, Path)),
    responses((status = 200, description = "The identity as it last was.", body = Identity)),
)]
async fn release_identity(
    State(app): State<Arc<App>>,
    Holding(actor): Admin,
    Target((region, id), _): Target<(String, String)>,
) -> Result<Json<Identity>, Error> {
    Ok(Json(app.regions.identities(actor, &region).release(&id).await?))
}

/// Issues another credential. Earlier ones keep working.
#[utoipa::path(post, path = "/regions/{region}/identities/{identity}/credentials", tag = "identities",
    params(("region" = String, Path), ("identity" = String, Path)),
    request_body = Option<CredentialRequest>,
    responses((status = 201, description = "The identity, with a new clouds.yaml.", body = Identity)),
)]
async fn issue_credential(
    State(app): State<Arc<App>>,
    Holding(actor): Provisioner,
    Target((region, id), _): Target<(String, String)>,
    JsonBody(request): JsonBody<CredentialRequest>,
) -> Result<impl IntoResponse, Error> {
    let identity = app.regions.identities(actor, &region).issue_credential(&id, request).await?;
    Ok((StatusCode::CREATED, Json(identity)))
}

/// Lists an identity's credentials, oldest first.
#[utoipa::path(get, path = "/regions/{region}/identities/{identity}/credentials", tag = "identities",
    params(("region" = String, Path), ("identity" = String, Path)),
    responses((status = 200, description = "The credentials.", body = [Credential])),
)]
async fn list_credentials(
    State(app): State<Arc<App>>,
    Holding(actor): Provisioner,
    Target((region, id), _): Target<(String, String)>,
) -> Result<Json<Vec<Credential>>, Error> {
    Ok(Json(app.regions.identities(actor, &region).credentials(&id).await?))
}
