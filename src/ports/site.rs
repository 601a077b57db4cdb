//! Another regiond: a site as its hub calls it, and a hub as its site answers it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::body::Body;
use axum::http::{Request, Response};
use bytes::Bytes;
use hyper::body::Incoming;
use reqwest::Method;
use reqwest::header::HeaderMap;
use secrecy::SecretString;

use super::StoreError;
use crate::domain::access::Caller;
use crate::domain::limits::Allotment;
use crate::domain::peer::{PeerDeclaration, Route, SiteIdentity};
use crate::support::tunnel::Stream;

/// Opens connections. It makes no call.
pub trait SiteConnector: Send + Sync {
    fn connect(&self, route: &Route, token: &SecretString) -> Result<Arc<dyn Transport>, String>;
}

/// The way to one site.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Sends a call exactly once.
    async fn send(&self, call: SiteCall) -> Result<SiteReply, TransportError>;
    /// Sends any request once, and leaves the reply unread. An error goes on from "the site".
    async fn stream(&self, request: Request<Body>) -> Result<Response<Incoming>, String>;
}

/// This installation's API, for the hubs that it dials.
#[async_trait]
pub trait TunnelServer: Send + Sync {
    /// Answers what comes on a stream as requests from the hub of that name.
    async fn serve(&self, stream: Stream, hub: String);
}

/// Why no whole reply came. Each goes on from "the site", and is safe to show.
pub enum TransportError {
    Unreachable(String),
    TooLarge(String),
}

/// A request to a site's API.
pub struct SiteCall {
    pub method: Method,
    /// Under `/api/v1`. The caller has checked that no segment is `.` or `..`.
    pub path: Vec<String>,
    pub query: Vec<(&'static str, String)>,
    pub headers: Vec<(&'static str, String)>,
    pub body: Option<serde_json::Value>,
    pub timeout: Duration,
    /// The longest reply to accept.
    pub limit_mib: u32,
}

/// A whole reply. It has no `Debug`, as it may hold a credential.
pub struct SiteReply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// A failure's description, if regiond wrote it, without the hub's own token.
    pub error_description: Option<String>,
}

/// All of a hub's sites.
#[async_trait]
pub trait Sites: Send + Sync {
    /// What one of the hub's organizations has at them now, or why one of them does not say.
    /// With a `reader`, it counts among that caller's reads, so that it cannot hold up a change.
    async fn allotments(
        &self,
        organization: &str,
        reader: Option<&Caller>,
    ) -> Result<Vec<Allotment>, String>;
}

/// Where a hub records which site each Peer leads to. A pinned Peer outlasts its manifest.
#[async_trait]
pub trait PinStore: Send + Sync {
    /// Pins a Peer to `site`, or unpins it. It writes only if something differs. The Peer is then
    /// declared again, with its new pin.
    async fn pin(
        &self,
        peer: &PeerDeclaration,
        site: Option<&SiteIdentity>,
    ) -> Result<(), StoreError>;
}
