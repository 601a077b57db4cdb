//! Sending a listing: validators, age and compression.

use std::time::Duration;

use axum::http::header::{
    ACCEPT_ENCODING, AGE, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, ETAG, IF_NONE_MATCH, VARY,
};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};

use crate::catalog::Body;

/// A strong validator names one encoding, so the compressed one gets its own.
const GZIP_SUFFIX: &str = "-gzip";

/// Answers `request` with `body`, which was read from the cloud `age` ago.
pub fn respond(request: &HeaderMap, body: Body, age: Option<Duration>) -> Response {
    let gzip = accepts_gzip(request);
    let suffix = if gzip { GZIP_SUFFIX } else { "" };
    let validators = (
        [(CACHE_CONTROL, "private, no-cache"), (VARY, "accept-encoding")],
        [
            (ETAG, format!("\"{}{suffix}\"", body.version)),
            (AGE, age.unwrap_or_default().as_secs().to_string()),
        ],
    );
    let is_current = |tag: &str| {
        let tag = tag.trim_start_matches("W/").trim_matches('"');
        tag == "*" || tag.trim_end_matches(GZIP_SUFFIX) == body.version
    };
    if items(request, IF_NONE_MATCH).any(is_current) {
        return (StatusCode::NOT_MODIFIED, validators, ()).into_response();
    }
    let encoding = gzip.then_some([(CONTENT_ENCODING, "gzip")]);
    let bytes = if gzip { body.gzip() } else { body.json };
    (validators, encoding, [(CONTENT_TYPE, "application/json")], bytes).into_response()
}

fn accepts_gzip(request: &HeaderMap) -> bool {
    items(request, ACCEPT_ENCODING).any(|item| {
        let (coding, weight) = item.split_once(';').unwrap_or((item, ""));
        let refused = weight.trim().strip_prefix("q=").is_some_and(|q| q.parse() == Ok(0.0));
        coding.trim().eq_ignore_ascii_case("gzip") && !refused
    })
}

fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).map(str::trim)
}
