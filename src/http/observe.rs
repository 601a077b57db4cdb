//! A request ID, a log line and metrics for every request.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderName, HeaderValue, Method};
use axum::middleware::Next;
use axum::response::Response;
use tracing::{Instrument, debug, field, info, warn};

use super::App;
use crate::telemetry::traces::{self, TRACE};

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// Ties a reply to its log and audit lines.
#[derive(Clone)]
pub struct RequestId(pub String);

pub async fn observe(State(app): State<Arc<App>>, mut request: Request, next: Next) -> Response {
    let started = Instant::now();
    let id = request_id(&request);
    // Only the route's pattern is recorded: a path or a query can hold whatever a caller pasted.
    let route = request.extensions().get::<MatchedPath>().cloned();
    let route = route.as_ref().map_or("unmatched", MatchedPath::as_str);
    let method = match *request.method() {
        Method::GET => "GET",
        Method::HEAD => "HEAD",
        Method::POST => "POST",
        Method::DELETE => "DELETE",
        _ => "other",
    };
    // At this level the span is there for warnings and errors too, whatever the log level.
    let span =
        tracing::error_span!("request", request_id = id, method, route, caller = field::Empty);
    let trace = tracing::info_span!(
        target: TRACE,
        "request",
        otel.name = format!("{method} {route}"),
        otel.kind = "server",
        request_id = id,
        http.response.status_code = field::Empty,
    );
    traces::continue_from(request.headers(), &trace);
    request.extensions_mut().insert(RequestId(id.clone()));

    let mut response = next.run(request).instrument(span.clone()).instrument(trace.clone()).await;
    let (status, took) = (response.status().as_u16(), started.elapsed());
    trace.record("http.response.status_code", i64::from(status));
    app.metrics.api_request(method, route, status, took);
    let seconds = took.as_secs_f64();
    span.in_scope(|| match (method, status) {
        (_, 500..) => warn!(status, seconds, "request"),
        ("GET" | "HEAD", ..400) => debug!(status, seconds, "request"),
        _ => info!(status, seconds, "request"),
    });

    let headers = response.headers_mut();
    headers.extend(HeaderValue::try_from(id).map(|id| (REQUEST_ID, id)));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    // Only listings opt in to caching, so no route can forget this on a credential.
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

/// The caller's own ID where it is plain and short, else a new one.
fn request_id(request: &Request) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte);
    let given = request.headers().get(REQUEST_ID).and_then(|value| value.to_str().ok());
    match given.filter(|id| (1..=64).contains(&id.len()) && id.bytes().all(is_plain)) {
        Some(id) => id.to_owned(),
        None => format!("{:032x}", fastrand::u128(..)),
    }
}
