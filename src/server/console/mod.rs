//! The web console's files. They hold no data and need no token: the page reads `/api/v1` as any
//! other client does.

use axum::Router;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::response::Redirect;
use axum::routing::get;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src 'self'; frame-ancestors 'none'; base-uri 'none'; \
    form-action 'none'";

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Each file's path under `/console/`, its media type and its content.
const FILES: &[(&str, &str, &str)] = &[
    ("", "text/html; charset=utf-8", include_str!("index.html")),
    ("console.css", "text/css; charset=utf-8", include_str!("console.css")),
    ("icon.svg", "image/svg+xml", include_str!("icon.svg")),
    ("api.js", SCRIPT, include_str!("api.js")),
    ("bar.js", SCRIPT, include_str!("bar.js")),
    ("capacity.js", SCRIPT, include_str!("capacity.js")),
    ("dom.js", SCRIPT, include_str!("dom.js")),
    ("filters.js", SCRIPT, include_str!("filters.js")),
    ("flavors.js", SCRIPT, include_str!("flavors.js")),
    ("format.js", SCRIPT, include_str!("format.js")),
    ("health.js", SCRIPT, include_str!("health.js")),
    ("hidden.js", SCRIPT, include_str!("hidden.js")),
    ("holds.js", SCRIPT, include_str!("holds.js")),
    ("identities.js", SCRIPT, include_str!("identities.js")),
    ("images.js", SCRIPT, include_str!("images.js")),
    ("kinds.js", SCRIPT, include_str!("kinds.js")),
    ("listing.js", SCRIPT, include_str!("listing.js")),
    ("main.js", SCRIPT, include_str!("main.js")),
    ("manifests.js", SCRIPT, include_str!("manifests.js")),
    ("overview.js", SCRIPT, include_str!("overview.js")),
    ("plan.js", SCRIPT, include_str!("plan.js")),
    ("plot.js", SCRIPT, include_str!("plot.js")),
    ("region.js", SCRIPT, include_str!("region.js")),
    ("regions.js", SCRIPT, include_str!("regions.js")),
    ("route.js", SCRIPT, include_str!("route.js")),
    ("scroll.js", SCRIPT, include_str!("scroll.js")),
    ("services.js", SCRIPT, include_str!("services.js")),
    ("sign-in.js", SCRIPT, include_str!("sign-in.js")),
    ("usage.js", SCRIPT, include_str!("usage.js")),
    ("widgets.js", SCRIPT, include_str!("widgets.js")),
];

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    // Relative, so that it holds behind a proxy that strips a path prefix.
    let enter = get(async || Redirect::temporary("console/"));
    let entrances = Router::new().route("/", enter.clone()).route("/console", enter);
    FILES.iter().fold(entrances, |router, &(path, media_type, content)| {
        let headers = [
            (CONTENT_TYPE, media_type),
            (CONTENT_SECURITY_POLICY, POLICY),
            (REFERRER_POLICY, "no-referrer"),
        ];
        router.route(&format!("/console/{path}"), get(move || async move { (headers, content) }))
    })
}
