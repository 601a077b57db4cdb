//! Who may call what. A handler can only learn its caller by naming the role that it needs.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use secrecy::SecretString;

use super::observe::{CallerName, RequestId};
use super::{App, Error};
use crate::catalog::Region;
use crate::domain::access::{Caller, Role};
use crate::domain::text::is_loopback;
use crate::identity::Actor;
use crate::ports::AuthError;

/// The owner of what is created while there is no authenticator.
const LOCAL_CALLER: &str = "system:local";

/// A caller that holds at least the role.
pub struct Holding<const ROLE: u8>(pub Actor);

pub type Viewer = Holding<{ Role::Viewer as u8 }>;
pub type Provisioner = Holding<{ Role::Provisioner as u8 }>;
pub type Admin = Holding<{ Role::Admin as u8 }>;

impl<const ROLE: u8, S: Sync> FromRequestParts<S> for Holding<ROLE> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        let role = Role::from_repr(ROLE).unwrap_or(Role::Admin);
        let caller = parts.extensions.remove::<Caller>().filter(|caller| caller.holds(role));
        match caller.zip(parts.extensions.remove()) {
            Some((caller, RequestId(request_id))) => Ok(Self(Actor { caller, request_id })),
            None => Err(Error::new(
                StatusCode::FORBIDDEN,
                format!(
                    "this needs the {role} role, which the group regiond:{role} has by default"
                ),
            )),
        }
    }
}

/// Establishes the caller of every route under `/api`.
pub async fn authenticate(
    State(app): State<Arc<App>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Error> {
    let caller = match &app.authenticator {
        None => local_caller(request.headers())?,
        Some(authenticator) => authenticator.authenticate(&bearer(request.headers())?).await?,
    };
    tracing::Span::current().record("caller", &caller.name);
    let name = CallerName(caller.name.clone());
    request.extensions_mut().insert(caller);
    if !app.catalog.is_loaded() {
        return Err(Error::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the Regions are still being read",
        ));
    }
    let mut response = next.run(request).await;
    if !response.status().is_success() {
        response.extensions_mut().insert(name);
    }
    Ok(response)
}

fn bearer(headers: &HeaderMap) -> Result<SecretString, AuthError> {
    let value = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    match value.and_then(|value| value.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim().into()),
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

impl App {
    /// A region that is hidden from the caller is answered exactly like one that does not exist.
    pub(super) fn region(&self, caller: &Caller, id: &str) -> Result<Arc<Region>, Error> {
        let visible = self.catalog.get(id).filter(|region| caller.sees(&region.meta.audience));
        visible.ok_or_else(|| {
            Error::new(StatusCode::NOT_FOUND, "no such region; GET /api/v1/regions lists them")
        })
    }

    /// Like [`App::region`], but a removed Region lives on for callers that have identities in it.
    /// Returns whether the Region is still there.
    pub(super) async fn region_or_remains(&self, caller: &Caller, id: &str) -> Result<bool, Error> {
        if self.catalog.get(id).is_none() && !self.identities.list(caller, id).await?.is_empty() {
            return Ok(false);
        }
        self.region(caller, id).map(|_| true)
    }
}
