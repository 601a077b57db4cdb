//! Asking a hub for a tunnel.

use std::time::Duration;

use axum::body::Body;
use axum::http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL,
    SEC_WEBSOCKET_VERSION, UPGRADE,
};
use axum::http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use secrecy::{ExposeSecret, SecretString};
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use crate::domain::text::{excerpt, is_plain_name};
use crate::peering::dial;
use crate::support::http::{Server, Upstream};
use crate::wire::Failure;
use crate::wire::peer::{Installation, PeerState};
use crate::wire::tunnel::{CONNECTED_HEADER, HUB_HEADER, PATH, PROTOCOL, REPLICA_HEADER};

const TIMEOUT: Duration = Duration::from_secs(15);
const LARGEST_REFUSAL: usize = 16 << 10;

/// How the connection then stands, and why.
pub type Fault = (PeerState, String);

pub struct Handshake {
    pub server: Server,
    pub token: SecretString,
    /// The Hub's name.
    pub hub: String,
    pub installation: Installation,
}

/// A connection to one of the hub's replicas.
pub struct Granted {
    pub replica: String,
    pub socket: TokioIo<Upgraded>,
}

impl Handshake {
    /// `None` if it reached one of the replicas in the list `connected`.
    pub async fn run(&self, connected: &str) -> Result<Option<Granted>, Fault> {
        let late = |_| error(format!("did not answer in {} s", TIMEOUT.as_secs()));
        tokio::time::timeout(TIMEOUT, self.exchange(connected)).await.map_err(late)?
    }

    async fn exchange(&self, connected: &str) -> Result<Option<Granted>, Fault> {
        let key = generate_key();
        let request = Request::get(PATH)
            .header(CONNECTION, "upgrade")
            .header(UPGRADE, "websocket")
            .header(SEC_WEBSOCKET_VERSION, "13")
            .header(SEC_WEBSOCKET_KEY, &key)
            .header(SEC_WEBSOCKET_PROTOCOL, PROTOCOL)
            .header(Installation::HEADER, self.installation.to_header())
            .header(HUB_HEADER, &self.hub)
            .header(CONNECTED_HEADER, connected)
            .body(Body::empty())
            .map_err(|cause| error(format!("was not called: {cause}")))?;
        let reply = self.server.send(request).await;
        let reply = reply.map_err(|cause| error(dial::unreachable(&*cause, "Hub")))?;
        let header = |name: &str| reply.headers().get(name).and_then(|value| value.to_str().ok());
        let is_accepted =
            header(SEC_WEBSOCKET_ACCEPT.as_str()) == Some(&derive_accept_key(key.as_bytes()));
        let replica = header(REPLICA_HEADER).filter(|id| is_plain_name(id)).map(str::to_owned);
        match (reply.status(), replica) {
            (StatusCode::NO_CONTENT, Some(_)) => Ok(None),
            (StatusCode::SWITCHING_PROTOCOLS, Some(replica)) if is_accepted => {
                let socket = hyper::upgrade::on(reply).await;
                let socket = socket.map_err(|cause| error(dial::unreachable(&cause, "Hub")))?;
                Ok(Some(Granted { replica, socket: TokioIo::new(socket) }))
            }
            _ => Err(self.refusal(reply).await),
        }
    }

    async fn refusal(&self, reply: Response<Incoming>) -> Fault {
        let status = reply.status().as_u16();
        let body = axum::body::to_bytes(Body::new(reply.into_body()), LARGEST_REFUSAL).await;
        let failure = body.ok().and_then(|body| serde_json::from_slice::<Failure>(&body).ok());
        let said = failure.map(|failure| {
            excerpt(&failure.error_description.replace(self.token.expose_secret(), "***"))
        });
        match (status, said) {
            (401, Some(said)) => (PeerState::Denied, format!("the hub refuses the token: {said}")),
            (404, Some(_)) => error("takes no tunnels; check the endpoint, or upgrade it".into()),
            (_, Some(said)) => error(format!("answered {status}: {said}")),
            (_, None) => error(format!(
                "was not reached: something else answered {status}; check the endpoint and any proxy"
            )),
        }
    }
}

/// `cause` goes on from "the hub".
fn error(cause: String) -> Fault {
    (PeerState::Error, format!("the hub {cause}"))
}
