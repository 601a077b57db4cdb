//! Which headers pass the proxy.

use axum::http::header::{CONTENT_SECURITY_POLICY, SEC_WEBSOCKET_PROTOCOL};
use axum::http::{HeaderMap, HeaderName, HeaderValue};

use crate::regions::Error;

/// How the names start that say who is asking, or from where. Only regiond may say that.
const OF_THE_CALLER: [&str; 8] = [
    "authorization",
    "cookie",
    "forwarded",
    "impersonate-",
    "regiond-",
    "x-forwarded-",
    "x-real-ip",
    "x-remote-",
];
/// Those by which a pod could act on regiond's origin in a browser.
const OF_THE_ORIGIN: [&str; 4] = ["access-control-", "alt-svc", "set-cookie", "strict-transport-"];
/// A WebSocket client can send its token as a subprotocol that starts with this.
const BEARER_PROTOCOL: &str = "base64url.bearer.authorization.k8s.io.";

pub fn clean_request(headers: &mut HeaderMap) {
    remove_all(headers, &OF_THE_CALLER);
    let offered = headers.get_all(SEC_WEBSOCKET_PROTOCOL).iter();
    let offered = offered.flat_map(|value| value.to_str().unwrap_or_default().split(','));
    let kept = offered.map(str::trim).filter(|name| !name.starts_with(BEARER_PROTOCOL));
    match HeaderValue::try_from(Vec::from_iter(kept).join(", ")) {
        Ok(kept) if !kept.is_empty() => headers.insert(SEC_WEBSOCKET_PROTOCOL, kept),
        _ => headers.remove(SEC_WEBSOCKET_PROTOCOL),
    };
}

pub fn clean_reply(headers: &mut HeaderMap) {
    remove_all(headers, &OF_THE_ORIGIN);
    // The console keeps its token on this origin.
    headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
}

/// Replaces whatever has one of these names.
pub fn add(
    headers: &mut HeaderMap,
    added: impl IntoIterator<Item = (&'static str, String)>,
) -> Result<(), Error> {
    let mut own = HeaderMap::new();
    for (name, value) in added {
        let value = HeaderValue::try_from(value).map_err(|_| unfit())?;
        own.try_append(name, value).map_err(|_| unfit())?;
    }
    headers.extend(own);
    Ok(())
}

pub fn unfit() -> Error {
    Error::InvalidRequest("the request cannot be passed on as HTTP".to_owned())
}

fn remove_all(headers: &mut HeaderMap, starts: &[&str]) {
    let is_listed =
        |name: &&HeaderName| starts.iter().any(|start| name.as_str().starts_with(start));
    for name in Vec::from_iter(headers.keys().filter(is_listed).cloned()) {
        headers.remove(name);
    }
}
