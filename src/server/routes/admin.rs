//! Probes and metrics. They need no token, so they have a port of their own.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;

use crate::server::App;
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

/// A region that is down does not count: restarting or unlisting the process would not fix it.
async fn ready(State(app): State<Arc<App>>) -> (StatusCode, &'static str) {
    match (app.draining.is_cancelled(), app.catalog.is_loaded()) {
        (true, _) => (StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
        (_, false) => (StatusCode::SERVICE_UNAVAILABLE, "reading the Regions\n"),
        (false, true) => (StatusCode::OK, "ok\n"),
    }
}

async fn metrics(State(app): State<Arc<App>>) -> Result<impl IntoResponse, StatusCode> {
    let mut gauges = Gauges::default();
    app.catalog.observe(&mut gauges);
    app.identities.observe(&mut gauges).await;
    app.peers.observe(&mut gauges);
    app.hubs.observe(&mut gauges).await;
    let leading = app.leading.load(Ordering::Relaxed);
    gauges
        .family("leader", "1 on the replica that does the background work")
        .add(&[], leading.into());
    if leading {
        app.identities.observe_drift(&mut gauges);
    }
    let text = app.metrics.encode(&gauges).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, METRICS_FORMAT)], text))
}
