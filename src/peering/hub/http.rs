//! HTTP to a peered site, with bounds on time and memory. It is the same whichever end dialled.

use std::sync::Arc;

use async_trait::async_trait;
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::{Request, Response};
use hyper::body::Incoming;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Semaphore;
use url::{Position, Url};

use crate::domain::peer::Route;
use crate::peering::dial;
use crate::ports::{SiteCall, SiteConnector, SiteReply, Transport, TransportError};
use crate::support::bounded::{self, ReadError};
use crate::support::http::Upstream;
use crate::telemetry::traces::{self, TRACE};
use crate::wire::Failure;

/// What all the replies under way from one site may add up to.
const BUDGET_MIB: usize = 128;

/// Dials sites.
pub struct Http;

impl SiteConnector for Http {
    fn connect(&self, route: &Route, token: &SecretString) -> Result<Arc<dyn Transport>, String> {
        Ok(transport(dial::server(route, token)?, token))
    }
}

pub fn transport(site: impl Upstream + 'static, token: &SecretString) -> Arc<dyn Transport> {
    let budget = Semaphore::new(BUDGET_MIB);
    Arc::new(Connection { site: Box::new(site), token: token.clone(), budget })
}

struct Connection {
    site: Box<dyn Upstream>,
    token: SecretString,
    budget: Semaphore,
}

#[async_trait]
impl Transport for Connection {
    async fn send(&self, call: SiteCall) -> Result<SiteReply, TransportError> {
        let timeout = call.timeout;
        let late = || format!("did not answer in {} s", timeout.as_secs());
        let outcome = tokio::time::timeout(timeout, self.exchange(call)).await;
        outcome.unwrap_or_else(|_| Err(TransportError::Unreachable(late())))
    }

    async fn stream(&self, request: Request<Body>) -> Result<Response<Incoming>, String> {
        self.site.send(request).await.map_err(|error| dial::unreachable(&*error, "Peer"))
    }
}

impl Connection {
    async fn exchange(&self, call: SiteCall) -> Result<SiteReply, TransportError> {
        let span = tracing::info_span!(target: TRACE, "site call", otel.kind = "client");
        let mut request = request(&call)
            .map_err(|error| TransportError::Unreachable(format!("was not called: {error}")))?;
        request.headers_mut().extend(traces::headers_of(&span));
        let response = self.stream(request).await.map_err(TransportError::Unreachable)?;
        let mut response = reqwest::Response::from(response.map(reqwest::Body::wrap));

        // Only now, so that calls which wait for the site keep no other from being read.
        let announced =
            response.content_length().and_then(|it| it.div_ceil(1 << 20).try_into().ok());
        let _budget =
            self.budget.acquire_many(announced.unwrap_or(u32::MAX).min(call.limit_mib)).await;
        let body = bounded::body(&mut response, (call.limit_mib as usize) << 20).await;
        let body = body.map_err(|error| match error {
            ReadError::Http(cause) => {
                TransportError::Unreachable(dial::unreachable(&cause, "Peer"))
            }
            ReadError::TooLarge(_) => TransportError::TooLarge(error.to_string()),
        })?;
        let failure = (!response.status().is_success())
            .then(|| serde_json::from_slice::<Failure>(&body).ok());
        // It is passed on to callers, so it must not echo the token.
        let error_description = failure
            .flatten()
            .map(|it| it.error_description.replace(self.token.expose_secret(), "***"));
        let headers = std::mem::take(response.headers_mut());
        Ok(SiteReply { status: response.status().as_u16(), headers, body, error_description })
    }
}

fn request(call: &SiteCall) -> anyhow::Result<Request<Body>> {
    // Only for its escaping: the host is cut off again.
    let mut url = Url::parse("http://site/api/v1")?;
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.extend(&call.path);
    }
    if !call.query.is_empty() {
        url.query_pairs_mut().extend_pairs(&call.query);
    }
    let request = Request::builder().method(&call.method).uri(&url[Position::BeforePath..]);
    let request = call.headers.iter().fold(request, |all, (name, value)| all.header(*name, value));
    Ok(match &call.body {
        Some(json) => {
            request.header(CONTENT_TYPE, "application/json").body(json.to_string().into())
        }
        None => request.body(Body::empty()),
    }?)
}
