//! A request ID, a log line and metrics for every request.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderName, HeaderValue, Method};
use axum::middleware::Next;
use axum::response::Response;
use tracing::{Instrument, Level, Span, debug, field, info, warn};

use super::App;
use crate::domain::text::hex;
use crate::telemetry::traces::{self, TRACE};

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// Ties a reply to its log and audit lines.
#[derive(Clone)]
pub struct RequestId(pub String);

/// On a failed reply: who it was for.
#[derive(Clone)]
pub struct CallerName(pub String);

pub async fn observe(State(app): State<Arc<App>>, mut request: Request, next: Next) -> Response {
    let started = Instant::now();
    let id = request_id(&request);
    // Only the route's pattern is recorded: a path or a query can hold whatever a caller pasted.
    let route = request.extensions().get::<MatchedPath>().cloned();
    let route = route.as_ref().map_or("unmatched", MatchedPath::as_str);
    let (method, is_read) = match *request.method() {
        Method::GET => ("GET", true),
        Method::HEAD => ("HEAD", true),
        Method::POST => ("POST", false),
        Method::DELETE => ("DELETE", false),
        _ => ("other", false),
    };
    // At this level the span is there for warnings and errors too, whatever the log level.
    let open_span = |caller: Option<&str>| {
        tracing::error_span!("request", request_id = id, method, route, caller)
    };
    // A span costs more than the rest of a listing, so a read gets one only if it is logged.
    let is_logged = !is_read || tracing::enabled!(Level::DEBUG);
    let mut span = if is_logged { open_span(None) } else { Span::none() };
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
    if !is_logged && status >= 400 {
        span = open_span(response.extensions().get().map(|CallerName(name)| name.as_str()));
    }
    let seconds = took.as_secs_f64();
    span.in_scope(|| match status {
        500.. => warn!(status, seconds, "request"),
        ..400 if is_read => debug!(status, seconds, "request"),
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
        None => hex(&fastrand::u128(..).to_ne_bytes()),
    }
}
