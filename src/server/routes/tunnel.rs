//! The route at which a site opens a tunnel. Its token is a Peer's, and is good for no other route.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, UPGRADE,
};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper_util::rt::TokioIo;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use crate::domain::peer::SiteIdentity;
use crate::domain::text::is_plain_name;
use crate::peering::hub::tunnels::Refusal;
use crate::server::access::bearer;
use crate::server::{App, Error};
use crate::wire::peer::Installation;
use crate::wire::tunnel::{
    CONNECTED_HEADER, HUB_HEADER, PATH, PROTOCOL, REPLICA_HEADER, SEPARATOR,
};

pub fn routes() -> Router<Arc<App>> {
    let answer = async |State(app): State<Arc<App>>, request| {
        let mut response = open(&app, request).into_response();
        // The site's next try must be a new connection, or it could never reach another replica.
        response.headers_mut().entry(CONNECTION).or_insert(HeaderValue::from_static("close"));
        response
    };
    Router::new().route(PATH, get(answer))
}

fn open(app: &App, mut request: Request) -> Result<Response, Error> {
    if !app.peers.is_loaded() {
        return Err(Error::new(StatusCode::SERVICE_UNAVAILABLE, "the Peers are still being read"));
    }
    let headers = request.headers();
    let admission = app.peers.tunnels.admit(bearer(headers)?)?;
    let (site, accept) = read(headers)?;
    let replica = [(REPLICA_HEADER, app.replica.clone())];
    let connected = text(headers, CONNECTED_HEADER).unwrap_or_default();
    if connected.split(SEPARATOR).any(|id| id == app.replica) {
        return Ok((StatusCode::NO_CONTENT, replica).into_response());
    }
    let upgrade = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        if let Ok(socket) = upgrade.await {
            admission.run(TokioIo::new(socket), site).await;
        }
    });
    let consent = [
        (CONNECTION, "upgrade"),
        (UPGRADE, "websocket"),
        (SEC_WEBSOCKET_PROTOCOL, PROTOCOL),
        (SEC_WEBSOCKET_ACCEPT, &accept),
    ];
    Ok((StatusCode::SWITCHING_PROTOCOLS, consent, replica).into_response())
}

/// Who the site says that it is, and the answer to its WebSocket key.
fn read(headers: &HeaderMap) -> Result<(SiteIdentity, String), Error> {
    let is_upgrade =
        text(headers, UPGRADE.as_str()).is_some_and(|to| to.eq_ignore_ascii_case("websocket"));
    let key = headers.get(SEC_WEBSOCKET_KEY).filter(|_| is_upgrade).ok_or_else(|| {
        Error::invalid(
            "the request is no WebSocket upgrade; let those through any proxy on the way",
        )
    })?;
    let installation = text(headers, Installation::HEADER).and_then(Installation::from_header);
    let user = text(headers, HUB_HEADER).filter(|name| is_plain_name(name));
    match (text(headers, SEC_WEBSOCKET_PROTOCOL.as_str()), installation, user) {
        (Some(PROTOCOL), Some(Installation { id, .. }), Some(user)) => Ok((
            SiteIdentity { installation: id, user: user.to_owned() },
            derive_accept_key(key.as_bytes()),
        )),
        _ => Err(Error::invalid(format!("this route is for sites that speak {PROTOCOL}"))),
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::UnknownToken => Self::new(StatusCode::UNAUTHORIZED, refusal),
            Refusal::TooMany => Self::new(StatusCode::TOO_MANY_REQUESTS, refusal),
        }
    }
}
