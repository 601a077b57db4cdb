//! Routes for identities and their credentials. A provisioner reaches only its own.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::header::{LINK, LOCATION};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use secrecy::ExposeSecret;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::catalog::Body;
use crate::domain::deletion::Report;
use crate::domain::identity::Identity as Record;
use crate::identity::{Amendment, CreateRequest, Page, parse_ttl};
use crate::ports::Issued;
use crate::server::access::{Holding, Provisioner};
use crate::server::extract::{JsonBody, Target};
use crate::server::listing::respond;
use crate::server::{App, Error};
use crate::wire::identity::{
    Credential, CredentialRequest, DeleteQuery, Identity, IdentityPatch, IdentityRequest, PageQuery,
};

pub fn routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(create_identity, list_identities))
        .routes(routes!(get_identity, update_identity, delete_identity))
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
    let identity = match app.peers.relay(&actor, &region) {
        Some(relay) => relay.create(request, key).await?,
        None => {
            let region = app.region(&actor.caller, &region)?;
            deliver(app.identities.create(actor, region, CreateRequest::new(request, key)?).await?)
        }
    };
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
    let Page { items: identities, next } = match app.peers.relay(&actor, &region) {
        Some(relay) => relay.page(&query).await?,
        None => {
            let has_region = app.region_or_remains(&actor.caller, &region).await?;
            let Page { items, next } = app.identities.page(&actor.caller, &region, &query).await?;
            Page {
                items: items.into_iter().map(|it| Identity::new(it, has_region)).collect(),
                next,
            }
        }
    };
    let link = next
        .zip(query.limit)
        .map(|(after, limit)| [(LINK, format!("<?limit={limit}&after={after}>; rel=\"next\""))]);
    Ok((link, respond(&headers, Body::of(&identities), None)).into_response())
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
    if let Some(relay) = app.peers.relay(&actor, &region) {
        return Ok(Json(relay.get(&id).await?));
    }
    let has_region = app.region_or_remains(&actor.caller, &region).await?;
    Ok(Json(Identity::new(app.identities.get(&actor.caller, &region, &id).await?, has_region)))
}

/// Changes an identity's name, tags, `ttl` or quotas.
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
    if let Some(relay) = app.peers.relay(&actor, &region) {
        return Ok(Json(relay.update(&id, patch).await?));
    }
    let has_region = app.region_or_remains(&actor.caller, &region).await?;
    let record = app.identities.update(actor, region, id, Amendment::new(patch)?).await?;
    Ok(Json(Identity::new(record, has_region)))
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
    if let Some(relay) = app.peers.relay(&actor, &region) {
        return Ok(Json(relay.delete(&id, query).await?));
    }
    app.region_or_remains(&actor.caller, &region).await?;
    Ok(Json(match query.dry_run {
        true => app.identities.preview_deletion(actor, region, id, query.consent()).await?,
        false => app.identities.delete(actor, region, id, query.consent()).await?,
    }))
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
    if let Some(relay) = app.peers.relay(&actor, &region) {
        return Ok((StatusCode::CREATED, Json(relay.rotate(&id, request).await?)));
    }
    app.region_or_remains(&actor.caller, &region).await?;
    let ttl = parse_ttl("ttl", request.ttl.as_deref())?;
    Ok((StatusCode::CREATED, Json(deliver(app.identities.rotate(actor, region, id, ttl).await?))))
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
    if let Some(relay) = app.peers.relay(&actor, &region) {
        return Ok(Json(relay.credentials(&id).await?));
    }
    app.region_or_remains(&actor.caller, &region).await?;
    let record = app.identities.get(&actor.caller, &region, &id).await?;
    Ok(Json(record.credentials.into_iter().map(Credential::from).collect()))
}

/// The one place where a credential of our own goes into a reply.
fn deliver((record, issued): (Record, Issued)) -> Identity {
    let mut identity = Identity::new(record, true);
    let openstack = &mut identity.spec.openstack;
    openstack.cloud_config = Some(STANDARD.encode(issued.clouds_yaml.expose_secret()).into());
    openstack.ca_bundle = issued.ca_bundle.map(|pem| STANDARD.encode(pem));
    identity
}
