//! What any reverse proxy does: it drops the headers of one hop, streams bodies, and joins upgraded
//! connections.

use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CONNECTION, HOST, UPGRADE};
use axum::http::{HeaderMap, HeaderValue, Response, StatusCode};
use futures::future::{BoxFuture, Either, select};
use futures::{StreamExt, TryStreamExt, stream};
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncWriteExt, copy, split};
use tower::BoxError;

/// How long a relayed request may go on once the process is stopping. A watch never ends by itself.
pub const LAST_GRACE: Duration = Duration::from_secs(5);

/// Marks a reply that may never end. Its connection is not waited for beyond [`LAST_GRACE`].
#[derive(Clone)]
pub struct Endless;

/// RFC 9110, section 7.6.1.
const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
];

/// Leaves the headers that are meant for the far end, and those that ask for or grant an upgrade.
pub fn drop_hop_headers(headers: &mut HeaderMap) {
    let values = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named = values.flat_map(|value| value.split(',')).map(|name| name.trim().to_lowercase());
    let (upgrade, named): (Vec<_>, Vec<_>) = named.partition(|name| name == UPGRADE.as_str());
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP).chain([HOST.as_str()]) {
        headers.remove(name);
    }
    match upgrade.is_empty() || !headers.contains_key(UPGRADE) {
        true => headers.remove(UPGRADE),
        false => headers.insert(CONNECTION, HeaderValue::from_static("upgrade")),
    };
}

/// Passes a reply on until it ends, or `cut` does. `cut` is dropped only then, so it can hold a permit.
pub fn pass_on(
    mut reply: Response<Incoming>,
    caller: OnUpgrade,
    cut: BoxFuture<'static, ()>,
) -> Response<Body> {
    drop_hop_headers(reply.headers_mut());
    if reply.status() == StatusCode::SWITCHING_PROTOCOLS {
        let joined = Box::pin(join(caller, hyper::upgrade::on(&mut reply)));
        tokio::spawn(select(joined, cut));
        return reply.map(|_| Body::empty());
    }
    reply.extensions_mut().insert(Endless);
    reply.map(|body| {
        let chunks = Body::new(body).into_data_stream().map_err(BoxError::from);
        Body::from_stream(stream::try_unfold((chunks, cut), async |(mut chunks, cut)| {
            match select(chunks.next(), cut).await {
                Either::Left((chunk, cut)) => Ok(chunk.transpose()?.map(|it| (it, (chunks, cut)))),
                // A clean end would pass for the whole reply.
                Either::Right(_) => Err(BoxError::from("the reply was cut off")),
            }
        }))
    })
}

/// The end of either direction ends both, or one that nobody reads any more could wait for ever.
async fn join(caller: OnUpgrade, server: OnUpgrade) -> Result<(), BoxError> {
    let (caller, server) = tokio::try_join!(caller, server)?;
    let (mut from_caller, mut to_caller) = split(TokioIo::new(caller));
    let (mut from_server, mut to_server) = split(TokioIo::new(server));
    tokio::select! {
        sent = copy(&mut from_caller, &mut to_server) => sent?,
        sent = copy(&mut from_server, &mut to_caller) => sent?,
    };
    Ok(to_caller.shutdown().await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_end_to_end_headers_and_a_real_upgrade_are_kept() {
        let kept = |connection: &'static str| {
            let all = [("connection", connection), ("upgrade", "u"), ("te", "t"), ("x-a", "a")];
            let mut headers = HeaderMap::from_iter(
                all.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())),
            );
            drop_hop_headers(&mut headers);
            let mut names = Vec::from_iter(headers.keys().map(|name| name.to_string()));
            names.sort();
            names
        };
        assert_eq!(kept("keep-alive"), ["x-a"]);
        assert_eq!(kept("X-A , Upgrade"), ["connection", "upgrade"]);
    }
}
