//! The routes. Each handler only translates between HTTP and a service.

pub mod admin;
mod catalog;
mod clusters;
mod drift;
mod holds;
mod identities;
mod organizations;
mod peering;
mod placement;
pub mod proxy;
mod services;
mod suspension;
pub mod tunnel;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;

use super::App;

/// All that is under `/api/v1`, but for the proxy and the tunnel, which OpenAPI cannot describe.
pub fn all() -> OpenApiRouter<Arc<App>> {
    catalog::routes()
        .merge(identities::routes())
        .merge(suspension::routes())
        .merge(drift::routes())
        .merge(organizations::routes())
        .merge(placement::routes())
        .merge(holds::routes())
        .merge(peering::routes())
        .merge(clusters::routes())
        .merge(services::routes())
}
