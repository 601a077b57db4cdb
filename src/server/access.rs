//! Who may call what. A handler can only learn its caller by naming the role that it needs.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::middleware::Next;
use axum::response::Response;

use super::observe::{CallerName, RequestId};
use super::source::Source;
use super::{App, Error};
use crate::domain::access::{Caller, Role};
use crate::domain::text::is_loopback;
use crate::identity::Actor;
use crate::ports::AuthError;
use crate::wire::peer::OnBehalf;

/// The owner of what is created while there is no authenticator.
const LOCAL_CALLER: &str = "system:local";
const ON_BEHALF: HeaderName = HeaderName::from_static(OnBehalf::HEADER);

/// A caller that holds at least the role.
pub struct Holding<const ROLE: u8>(pub Actor);

pub type Viewer = Holding<{ Role::Viewer as u8 }>;
pub type Provisioner = Holding<{ Role::Provisioner as u8 }>;
pub type Admin = Holding<{ Role::Admin as u8 }>;

/// A caller with any role or none, for a route that decides for itself.
pub struct Anyone(pub Actor);

impl<S: Sync> FromRequestParts<S> for Anyone {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        match (parts.extensions.remove(), parts.extensions.remove()) {
            (Some(caller), Some(RequestId(request_id))) => Ok(Self(Actor { caller, request_id })),
            _ => Err(Error::new(StatusCode::FORBIDDEN, "the caller is not known")),
        }
    }
}

impl<const ROLE: u8, S: Sync> FromRequestParts<S> for Holding<ROLE> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Error> {
        let Anyone(actor) = Anyone::from_request_parts(parts, state).await?;
        actor.caller.require(Role::from_repr(ROLE).unwrap_or(Role::Admin))?;
        Ok(Self(actor))
    }
}

/// Establishes the caller of every route under `/api`.
pub async fn authenticate(
    State(app): State<Arc<App>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Error> {
    let caller = match request.extensions().get() {
        // This site dialled it, and checked its certificate.
        Some(Source::Hub(hub)) => admit(&app, Caller::through(hub, hub, true), request.headers())?,
        _ => identify(&app, request.headers()).await?,
    };
    request.extensions_mut().insert(caller.clone());
    Ok(name_caller(next.run(request).await, caller.name))
}

/// The caller whose token a request has.
pub async fn identify(app: &App, headers: &HeaderMap) -> Result<Caller, Error> {
    let caller = match &app.authenticator {
        None => local_caller(headers)?,
        Some(authenticator) => authenticator.authenticate(bearer(headers)?).await?,
    };
    admit(app, caller, headers)
}

/// The caller, provided that there is anything to serve yet.
fn admit(app: &App, caller: Caller, headers: &HeaderMap) -> Result<Caller, Error> {
    let caller = delegate(caller, headers)?;
    tracing::Span::current().record("caller", &caller.name);
    if !app.catalog.is_loaded() {
        return Err(Error::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the Regions are still being read",
        ));
    }
    Ok(caller)
}

/// The caller that a hub acts for. From anyone else the header is refused rather than ignored, or
/// a hub with the wrong token would lend that token's rights to all its callers.
fn delegate(caller: Caller, headers: &HeaderMap) -> Result<Caller, Error> {
    let Some(value) = headers.get(ON_BEHALF) else { return Ok(caller) };
    let message = "only a token with the group regiond:peer can act for others";
    let hub = caller.hub().ok_or_else(|| Error::new(StatusCode::FORBIDDEN, message))?;
    let OnBehalf { name, is_admin, organizations, groups } =
        OnBehalf::from_header(value.as_bytes()).ok_or_else(|| {
            Error::invalid(format!("{ON_BEHALF} needs a name of up to 1,024 bytes"))
        })?;
    Ok(Caller {
        provisions_for: organizations.clone(),
        organizations,
        groups,
        ..Caller::through(hub, &name, is_admin)
    })
}

/// Lets the log line of a failure say who it was for.
pub fn name_caller(mut response: Response, name: String) -> Response {
    if response.status().as_u16() >= 400 {
        response.extensions_mut().insert(CallerName(name));
    }
    response
}

pub fn bearer(headers: &HeaderMap) -> Result<&str, AuthError> {
    let value = headers.get(AUTHORIZATION).and_then(|value| str::from_utf8(value.as_bytes()).ok());
    match value.and_then(|value| value.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => Err(AuthError::Rejected("send a token, as Authorization: Bearer TOKEN".to_owned())),
    }
}

impl From<AuthError> for Error {
    fn from(error: AuthError) -> Self {
        match error {
            AuthError::Rejected(_) => Self::new(StatusCode::UNAUTHORIZED, error),
            AuthError::Unavailable(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, error),
        }
    }
}

/// A web page can reach loopback through its visitor's browser, directly or by rebinding its name.
fn local_caller(headers: &HeaderMap) -> Result<Caller, Error> {
    let host = headers.get(HOST).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let is_local = host.parse::<Authority>().is_ok_and(|authority| is_loopback(authority.host()));
    let is_own = |origin: &[u8]| {
        ["http", "https"].iter().any(|scheme| origin == format!("{scheme}://{host}").as_bytes())
    };
    if is_local && headers.get(ORIGIN).is_none_or(|origin| is_own(origin.as_bytes())) {
        return Ok(Caller::admin(LOCAL_CALLER));
    }
    Err(Error::new(
        StatusCode::FORBIDDEN,
        "with no authenticator, only a loopback Host and its own Origin are served; \
         to serve others, start regiond with --token-file",
    ))
}
