//! Probes and metrics. They need no token, so they have a port of their own.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::extract::State;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use crate::catalog::gzip;
use crate::server::App;
use crate::server::listing::accepts_gzip;
use crate::support::background::Priority;
use crate::telemetry::metrics::Gauges;

const METRICS_FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The routes of `--admin-listen`.
pub fn admin(app: Arc<App>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(app)
}

/// A region that is down for every replica does not count, since unlisting this one would not fix it.
async fn ready(State(app): State<Arc<App>>) -> (StatusCode, &'static str) {
    let not_ready = match app.has_caught_up.load(Ordering::Relaxed) {
        _ if app.draining.is_cancelled() => "draining\n",
        _ if !app.catalog.is_loaded() => "reading the Regions\n",
        false => "reading regions that other replicas serve\n",
        true => return (StatusCode::OK, "ok\n"),
    };
    (StatusCode::SERVICE_UNAVAILABLE, not_ready)
}

async fn metrics(State(app): State<Arc<App>>, headers: HeaderMap) -> Result<Response, StatusCode> {
    let mut gauges = Gauges::default();
    app.catalog.observe(&mut gauges);
    app.identities.observe(&mut gauges).await;
    app.peers.observe(&mut gauges);
    app.regions.observe(&mut gauges);
    app.regions.observe_room(&mut gauges).await;
    app.hubs.observe(&mut gauges).await;
    let leading = app.leading.load(Ordering::Relaxed);
    gauges
        .family("leader", "1 on the replica that does the background work")
        .add(&[], leading.into());
    if leading {
        app.identities.observe_drift(&mut gauges);
        app.identities.observe_usage(&mut gauges).await;
    }
    let text = Priority::High.compute(move || app.metrics.encode(&gauges)).await;
    let text = text.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    let format = [(CONTENT_TYPE, METRICS_FORMAT)];
    Ok(match accepts_gzip(&headers) {
        true => (format, [(CONTENT_ENCODING, "gzip")], gzip(text.into(), Priority::High).await)
            .into_response(),
        false => (format, text).into_response(),
    })
}
