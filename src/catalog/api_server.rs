//! What a region with a Kubernetes API offers of it.

use std::sync::Arc;

use crate::domain::address::ServerAddresses;
use crate::support::http::Upstream;

/// Each part is off until the Region asks for it. None depends on the last refresh.
#[derive(Clone, Default)]
pub struct ApiServer {
    pub addresses: ServerAddresses,
    pub exports_services: bool,
    /// The API with the token that may impersonate, or why that cannot be used. A peered region's is
    /// at its site.
    pub proxy: Option<Result<Arc<dyn Upstream>, String>>,
}
