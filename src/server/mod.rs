//! The HTTP API, and the admin port's probes and metrics.

mod access;
pub mod auth;
mod console;
mod cores;
mod cors;
mod error;
mod extract;
mod fast_path;
mod listener;
mod listing;
mod observe;
mod openapi;
mod routes;
mod source;
pub mod tls;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};

use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, StatusCode};
use axum::routing::get;
use axum::{Router, middleware};
use bytes::Bytes;
use ipnet::IpNet;
use tokio_util::sync::CancellationToken;
use utoipa_axum::router::OpenApiRouter;

pub use self::cores::Cores;
pub use self::cors::parse_origin;
use self::error::Error;
pub use self::listener::{Routes, serve};
pub use self::routes::admin::admin;
use crate::catalog::Catalog;
use crate::identity::Identities;
use crate::peering::{Hubs, Peers};
use crate::ports::Authenticator;
use crate::regions::Regions;
use crate::telemetry::metrics::Metrics;

/// What the handlers share.
pub struct App {
    pub regions: Arc<Regions>,
    pub catalog: Arc<Catalog>,
    pub identities: Arc<Identities>,
    pub peers: Arc<Peers>,
    pub hubs: Arc<Hubs>,
    pub metrics: Arc<Metrics>,
    /// Without one, a caller on loopback is an administrator.
    pub authenticator: Option<Arc<dyn Authenticator>>,
    /// The ID of this replica.
    pub replica: String,
    pub trusted_proxies: Vec<IpNet>,
    /// Whether this replica has come to serve every region that the others did.
    pub has_caught_up: AtomicBool,
    /// Whether this replica does the background work.
    pub leading: AtomicBool,
    /// Cancelled when the process begins to stop.
    pub draining: CancellationToken,
}

/// The API. The routes and their description come from the same declarations.
pub fn api(app: Arc<App>, cors_origins: &[HeaderValue]) -> Routes {
    // Few daemons are ever asked for it, and making it takes a megabyte.
    static DOCUMENT: LazyLock<Bytes> =
        LazyLock::new(|| openapi::document(declared().into_openapi()));
    let document = async || ([(CONTENT_TYPE, "application/json")], DOCUMENT.clone());
    let router = Router::from(declared())
        .merge(routes::proxy::routes())
        .route_layer(middleware::from_fn_with_state(app.clone(), access::authenticate))
        .merge(routes::tunnel::routes())
        .route("/openapi.json", get(document))
        .merge(console::routes())
        .fallback(async || Error::new(StatusCode::NOT_FOUND, "no such route; see /openapi.json"))
        .method_not_allowed_fallback(async || {
            Error::new(StatusCode::METHOD_NOT_ALLOWED, "use a method from the Allow header")
        })
        .layer(middleware::from_fn_with_state(app.clone(), observe::observe))
        .with_state(app.clone());
    let router =
        if cors_origins.is_empty() { router } else { router.layer(cors::layer(cors_origins)) };
    Routes { shortcuts: Some(app), ..router.into() }
}

fn declared() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new().nest("/api/v1", routes::all())
}
