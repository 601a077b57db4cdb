//! Letting pages of listed origins call the API.

use std::time::Duration;

use axum::http::header::{
    AGE, AUTHORIZATION, CONTENT_TYPE, ETAG, IF_NONE_MATCH, LINK, LOCATION, RETRY_AFTER,
};
use axum::http::{HeaderName, HeaderValue, Method};
use tower_http::cors::CorsLayer;

use super::observe::REQUEST_ID;

/// Reads an origin, into the form in which browsers send it.
pub fn parse_origin(text: &str) -> Result<HeaderValue, String> {
    let url = url::Url::parse(text).ok().filter(|url| url.path() == "/" && url.origin().is_tuple());
    let origin = url.and_then(|url| url.origin().ascii_serialization().try_into().ok());
    origin
        .ok_or_else(|| "write an origin like https://console.example, with no path or *".to_owned())
}

pub fn layer(origins: &[HeaderValue]) -> CorsLayer {
    let idempotency_key = HeaderName::from_static("idempotency-key");
    CorsLayer::new()
        .allow_origin(origins.to_vec())
        .allow_methods([Method::GET, Method::POST, Method::PATCH, Method::DELETE])
        .allow_headers([AUTHORIZATION, CONTENT_TYPE, IF_NONE_MATCH, REQUEST_ID, idempotency_key])
        .expose_headers([AGE, ETAG, LINK, LOCATION, RETRY_AFTER, REQUEST_ID])
        .max_age(Duration::from_mins(10))
}
