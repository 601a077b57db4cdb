//! Accepting connections, within limits, and draining them.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;

use crate::reload::Reloaded;

const MAX_CONNECTIONS: usize = 4096;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_HEAD: usize = 64 << 10;
/// It also ends idle connections, so it outlasts the minute for which proxies keep theirs.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);

/// Serves until `stop`, then finishes the requests under way.
pub async fn serve(
    listener: TcpListener,
    tls: Option<Reloaded<TlsAcceptor>>,
    router: Router,
    stop: CancellationToken,
) {
    let (connections, slots) = (GracefulShutdown::new(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(LARGEST_HEAD);

    let accept = async || (slots.clone().acquire_owned().await, listener.accept().await);
    while let Some((slot, accepted)) = stop.run_until_cancelled(accept()).await {
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                // Usually the process is out of file descriptors, which only time can mend.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let _ = stream.set_nodelay(true);
        let service = TowerToHyperService::new(router.clone());
        let (tls, http, watcher) =
            (tls.as_ref().map(Reloaded::get), http.clone(), connections.watcher());
        tokio::spawn(async move {
            let served = async {
                let stream = match tls {
                    Some(tls) => {
                        Either::Left(timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await??)
                    }
                    None => Either::Right(stream),
                };
                anyhow::Ok(
                    watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await?,
                )
            };
            if let Err(error) = served.await {
                tracing::debug!(%error, "connection ended");
            }
            drop(slot);
        });
    }
    drop(listener);
    connections.shutdown().await;
}
