//! Where a request comes from.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::FORWARDED;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName};

use super::App;
use crate::domain::address::client_address;

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// The other end of a request's connection.
#[derive(Clone)]
pub enum Source {
    Address(IpAddr),
    /// A tunnel to the Hub of this name.
    Hub(String),
}

/// The caller's address, if that can be told.
pub struct ClientAddress(pub Option<IpAddr>);

impl FromRequestParts<Arc<App>> for ClientAddress {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(
        parts: &mut Parts,
        app: &Arc<App>,
    ) -> Result<Self, Self::Rejection> {
        let Some(Source::Address(nearest)) = parts.extensions.get() else { return Ok(Self(None)) };
        Ok(Self(client_address(*nearest, &hops(&parts.headers), &app.trusted_proxies)))
    }
}

/// Whom each proxy says it heard from, the first proxy first.
fn hops(headers: &HeaderMap) -> Vec<&str> {
    let items = |name| {
        let values = headers.get_all(name).into_iter();
        values.flat_map(|value| value.to_str().unwrap_or_default().split(','))
    };
    if headers.contains_key(FORWARDED_FOR) {
        return items(FORWARDED_FOR).collect();
    }
    let forwarded_for = items(FORWARDED).map(|element| {
        let mut pairs = element.split(';').filter_map(|pair| pair.split_once('='));
        pairs
            .find(|(name, _)| name.trim().eq_ignore_ascii_case("for"))
            .map_or("", |(_, value)| value)
    });
    forwarded_for.collect()
}
