//! The route of the cluster proxy, which takes every method and every path below it.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::Uri;
use axum::response::Response;
use axum::routing::any;

use crate::server::access::Anyone;
use crate::server::{App, Error};

const ROOT: &str = "/api/v1/regions/{region}/proxy";

pub fn routes() -> Router<Arc<App>> {
    let ends = ["", "/", "/{*path}"].into_iter();
    ends.fold(Router::new(), |router, end| router.route(&format!("{ROOT}{end}"), any(proxy)))
}

async fn proxy(
    State(app): State<Arc<App>>,
    Anyone(actor): Anyone,
    parts: Result<Path<HashMap<String, String>>, PathRejection>,
    mut request: Request,
) -> Response {
    let answer = async {
        let Path(mut parts) = parts.map_err(|_| Error::invalid("the path must be UTF-8"))?;
        let [region, path] = ["region", "path"].map(|name| parts.remove(name).unwrap_or_default());
        // Something on the way might resolve them, and so lead out of the cluster's API.
        if path.split(['/', '\\']).any(|segment| matches!(segment, "." | "..")) {
            return Err(Error::invalid("the path can have no . or .. segment"));
        }
        *request.uri_mut() = below_root(request.uri())?;
        Ok(app.regions.proxy(&actor, &region, request, app.draining.clone()).await?)
    };
    answer.await.unwrap_or_else(Error::into_status)
}

/// The rest of the path and the query, escaped as the caller sent them.
fn below_root(uri: &Uri) -> Result<Uri, Error> {
    let depth = ROOT.split('/').count();
    let rest = uri.path().splitn(depth + 1, '/').nth(depth).unwrap_or_default();
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    let below = Uri::builder().path_and_query(format!("/{rest}{query}")).build();
    below.map_err(|_| Error::invalid("the path is not valid"))
}
