//! Sending a listing: validators, age and compression.

use axum::http::header::{
    ACCEPT_ENCODING, AGE, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, ETAG, IF_NONE_MATCH, VARY,
};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::response::Response;

use crate::regions::Listed;

/// A strong validator names one encoding, so the compressed one gets its own.
const GZIP_SUFFIX: &str = "-gzip";
/// With those that every reply gets afterwards.
const HEADER_COUNT: usize = 8;

/// Answers a request that has these headers.
pub async fn respond(request: &HeaderMap, Listed { body, age }: Listed) -> Response {
    let gzip = accepts_gzip(request);
    let suffix = if gzip { GZIP_SUFFIX } else { "" };
    let mut headers = HeaderMap::with_capacity(HEADER_COUNT);
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));
    headers.insert(VARY, HeaderValue::from_static("accept-encoding"));
    headers.insert(AGE, age.unwrap_or_default().as_secs().into());
    if let Ok(tag) = ["\"", &body.version, suffix, "\""].concat().try_into() {
        headers.insert(ETAG, tag);
    }
    let is_current = |tag: &str| {
        let tag = tag.trim_start_matches("W/").trim_matches('"');
        tag == "*" || tag.trim_end_matches(GZIP_SUFFIX) == body.version
    };
    let mut response = Response::default();
    if items(request, IF_NONE_MATCH).any(is_current) {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
    } else {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if gzip {
            headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        *response.body_mut() = if gzip { body.gzip().await } else { body.json() }.into();
    }
    *response.headers_mut() = headers;
    response
}

pub fn accepts_gzip(request: &HeaderMap) -> bool {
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
