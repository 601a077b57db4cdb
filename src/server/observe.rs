//! A request ID, a log line and metrics for every request.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method};
use axum::middleware::Next;
use axum::response::Response;
use tracing::{Instrument, Level, Span, debug, field, info, warn};

use super::App;
use crate::domain::text::hex;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::traces::{self, TRACE};

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// Ties a reply to its log and audit lines.
#[derive(Clone)]
pub struct RequestId(pub String);

/// On a failed reply: who it was for.
#[derive(Clone)]
pub struct CallerName(pub String);

pub async fn observe(State(app): State<Arc<App>>, mut request: Request, next: Next) -> Response {
    // Only the route's pattern is recorded: a path or a query can hold whatever a caller pasted.
    let route = request.extensions().get().map_or("unmatched", MatchedPath::as_str).to_owned();
    let observation = Observation::start(request.method(), route.into(), request.headers());
    request.extensions_mut().insert(RequestId(observation.id.clone()));
    let answer = async {
        debug!("request started");
        let hang_up = HangUp(Some(Span::current()));
        let response = next.run(request).await;
        hang_up.dismiss();
        response
    };
    let response = observation.cover(answer).await;
    observation.finish(&app.metrics, response)
}

/// Logs a request that is dropped without an answer, since that has no other line in the log.
struct HangUp(Option<Span>);

impl HangUp {
    fn dismiss(mut self) {
        self.0 = None;
    }
}

impl Drop for HangUp {
    fn drop(&mut self) {
        if let Some(span) = &self.0 {
            span.in_scope(|| info!("the caller hung up"));
        }
    }
}

/// One request, while it is answered.
pub struct Observation {
    started: Instant,
    id: String,
    method: &'static str,
    route: Cow<'static, str>,
    /// A span costs more than the rest of a listing, so a read gets one only if it is logged.
    span: Option<Span>,
    trace: Span,
}

impl Observation {
    pub fn start(method: &Method, route: Cow<'static, str>, headers: &HeaderMap) -> Self {
        let (started, id) = (Instant::now(), request_id(headers));
        let method = match *method {
            Method::GET => "GET",
            Method::HEAD => "HEAD",
            Method::POST => "POST",
            Method::PUT => "PUT",
            Method::PATCH => "PATCH",
            Method::DELETE => "DELETE",
            _ => "other",
        };
        let trace = tracing::info_span!(
            target: TRACE,
            "request",
            otel.name = format!("{method} {route}"),
            otel.kind = "server",
            request_id = id,
            http.response.status_code = field::Empty,
        );
        traces::continue_from(headers, &trace);
        let mut this = Self { started, id, method, route, span: None, trace };
        this.span =
            (!this.is_read() || tracing::enabled!(Level::DEBUG)).then(|| this.open_span(None));
        this
    }

    /// Puts what `work` logs and traces under this request.
    pub fn cover<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        work.instrument(self.span.clone().unwrap_or_else(Span::none)).instrument(self.trace.clone())
    }

    pub fn finish(mut self, metrics: &Metrics, mut response: Response) -> Response {
        let (status, took) = (response.status().as_u16(), self.started.elapsed());
        self.trace.record("http.response.status_code", i64::from(status));
        let caller = || response.extensions().get().map(|CallerName(name)| name.as_str());
        if let Some(span) =
            self.span.take().or_else(|| (status >= 400).then(|| self.open_span(caller())))
        {
            let seconds = took.as_secs_f64();
            span.in_scope(|| match status {
                500.. => warn!(status, seconds, "request"),
                ..400 if self.is_read() => debug!(status, seconds, "request"),
                _ => info!(status, seconds, "request"),
            });
        }
        metrics.api_request(self.method, &self.route, status, took);

        let headers = response.headers_mut();
        if let Ok(id) = HeaderValue::try_from(self.id) {
            headers.insert(REQUEST_ID, id);
        }
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        // Only listings opt in to caching, so no route can forget this on a credential.
        headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
        response
    }

    fn is_read(&self) -> bool {
        matches!(self.method, "GET" | "HEAD")
    }

    /// At this level the span is there for warnings and errors too, whatever the log level.
    fn open_span(&self, caller: Option<&str>) -> Span {
        let (method, route) = (self.method, &*self.route);
        tracing::error_span!("request", request_id = self.id, method, route, caller)
    }
}

/// The caller's own ID where it is plain and short, else a new one.
fn request_id(headers: &HeaderMap) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte);
    let given = headers.get(REQUEST_ID).and_then(|value| value.to_str().ok());
    match given.filter(|id| (1..=64).contains(&id.len()) && id.bytes().all(is_plain)) {
        Some(id) => id.to_owned(),
        None => hex(&fastrand::u128(..).to_ne_bytes()),
    }
}
