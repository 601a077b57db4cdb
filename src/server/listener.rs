//! Accepting connections, within limits, and draining them.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use axum::Router;
use axum::http::request::Parts;
use axum::http::{Request, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::TryFutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::source::Source;
use super::{App, Cores, Error, fast_path};
use crate::ports::TunnelServer;
use crate::support::background;
use crate::support::relay::{Endless, LAST_GRACE};
use crate::support::reloaded::Reloaded;
use crate::support::tunnel::{Io, Stream};

const MAX_CONNECTIONS: usize = 4096;
/// This many more are told that the server is full. Any beyond are just closed.
const MAX_REFUSALS: usize = 256;
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_HEAD: usize = 64 << 10;
const LONGEST_TARGET: usize = 16 << 10;
/// It also ends idle connections, so it outlasts the minute for which proxies keep theirs.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
/// How long a client may take none of a reply.
#[cfg(target_os = "linux")]
const STALL_TIMEOUT_MS: u32 = 60_000;

/// What one port serves.
pub struct Routes {
    pub(super) router: TowerToHyperService<Router>,
    pub(super) shortcuts: Option<Arc<App>>,
    /// Where the router runs, so that no listing waits behind a handler.
    pub(super) runtime: Handle,
}

impl From<Router> for Routes {
    fn from(router: Router) -> Self {
        Self {
            router: TowerToHyperService::new(router),
            shortcuts: None,
            runtime: Handle::current(),
        }
    }
}

impl Routes {
    /// The same routes, for the hubs that this site dials. The shortcuts know only tokens.
    pub fn for_tunnels(&self, stop: CancellationToken) -> Arc<dyn TunnelServer> {
        let routes =
            Self { router: self.router.clone(), shortcuts: None, runtime: self.runtime.clone() };
        Arc::new(Tunnelled { lane: Lane::new(MAX_CONNECTIONS, routes, HEAD_TIMEOUT), stop })
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        source: &Source,
    ) -> Result<Response, Infallible> {
        let (mut head, body) = request.into_parts();
        if let Err(error) = check_size(&head) {
            return Ok(error.into_response());
        }
        if let Some(app) = &self.shortcuts
            && let Some(response) = fast_path::answer(app, &head).await
        {
            return Ok(response);
        }
        head.extensions.insert(source.clone());
        let routed = self.router.call(Request::from_parts(head, body));
        background::join(AbortOnDropHandle::new(self.runtime.spawn(routed))).await
    }
}

/// Serves until `stop`, then finishes the requests under way.
pub async fn serve(
    listener: TcpListener,
    tls: Option<Reloaded<TlsAcceptor>>,
    routes: Routes,
    cores: Cores,
    stop: CancellationToken,
) {
    let connections = TaskTracker::new();
    let serving = Lane::new(MAX_CONNECTIONS, routes, HEAD_TIMEOUT);
    let mut refusing =
        Lane::new(MAX_REFUSALS, Router::new().fallback(refuse).into(), REFUSAL_TIMEOUT);
    refusing.http.keep_alive(false);
    let lanes = [serving, refusing].map(Arc::new);

    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        let accepted = match accepted.and_then(|(stream, from)| Ok((stream.into_std()?, from))) {
            Ok(accepted) => accepted,
            Err(error) => {
                // Usually the process is out of file descriptors, which only time can fix.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let Some((lane, slot)) = lanes.iter().find_map(Lane::enter) else { continue };
        // A token of its own, so that the cores do not contend for one lock on each request.
        let (tls, stop) = (tls.as_ref().map(|it| it.get().clone()), stop.child_token());
        cores.spawn(connections.track_future(async move {
            if let Err(error) = lane.serve_tcp(accepted, tls, stop).await {
                tracing::debug!(error = format!("{error:#}"), "connection ended");
            }
            drop(slot);
        }));
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

/// The limit on hyper's buffer is not exact, since one read can go past it.
fn check_size(head: &Parts) -> Result<(), Error> {
    let target = head.uri.path_and_query().map_or(0, |target| target.as_str().len());
    if target > LONGEST_TARGET {
        let message = format!("the path and query must be at most {} KiB", LONGEST_TARGET >> 10);
        return Err(Error::new(StatusCode::URI_TOO_LONG, message));
    }
    let headers = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len());
    if headers.sum::<usize>() > LARGEST_HEAD {
        let message = format!("the headers must be at most {} KiB", LARGEST_HEAD >> 10);
        return Err(Error::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, message));
    }
    Ok(())
}

async fn refuse() -> Error {
    let message = format!("the server has {MAX_CONNECTIONS} connections open; try again shortly");
    Error::new(StatusCode::SERVICE_UNAVAILABLE, message)
}

/// One way of treating connections, for a limited number of them.
struct Lane {
    slots: Arc<Semaphore>,
    http: http1::Builder,
    routes: Routes,
}

impl Lane {
    fn new(slots: usize, routes: Routes, head_timeout: Duration) -> Self {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(head_timeout).max_buf_size(LARGEST_HEAD);
        Self { slots: Arc::new(Semaphore::new(slots)), http, routes }
    }

    fn enter(self: &Arc<Self>) -> Option<(Arc<Self>, OwnedSemaphorePermit)> {
        Some((self.clone(), self.slots.clone().try_acquire_owned().ok()?))
    }

    async fn serve_tcp(
        &self,
        (stream, client): (std::net::TcpStream, SocketAddr),
        tls: Option<Arc<TlsAcceptor>>,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        let stream = TcpStream::from_std(stream)?;
        stream.set_nodelay(true)?;
        // Some sandboxes lack the option, which is no reason to turn a client away.
        #[cfg(target_os = "linux")]
        let _best_effort = rustix::net::sockopt::set_tcp_user_timeout(&stream, STALL_TIMEOUT_MS);
        let stream = match tls {
            Some(tls) => Either::Left(timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await??),
            None => Either::Right(stream),
        };
        Ok(self.serve_http(stream, Source::Address(client.ip()), stop).await?)
    }

    /// After `stop`, it only finishes the request under way.
    async fn serve_http(
        &self,
        stream: impl Io,
        source: Source,
        stop: CancellationToken,
    ) -> hyper::Result<()> {
        let is_endless = AtomicBool::new(false);
        let service = service_fn(|request| {
            self.routes.answer(request, &source).inspect_ok(|response| {
                is_endless
                    .store(response.extensions().get::<Endless>().is_some(), Ordering::Relaxed);
            })
        });
        let connection = self.http.serve_connection(TokioIo::new(stream), service);
        let mut connection = pin!(connection.with_upgrades());
        tokio::select! {
            biased;
            ended = &mut connection => return ended,
            () = stop.cancelled() => {}
        }
        // A hub closes each stream after its one request, which may not have been read yet.
        if matches!(source, Source::Address(_)) {
            connection.as_mut().graceful_shutdown();
        }
        match timeout(LAST_GRACE, &mut connection).await {
            Ok(ended) => ended,
            Err(_) if is_endless.load(Ordering::Relaxed) => Ok(()),
            Err(_) => connection.await,
        }
    }
}

/// The API, for the streams that come through tunnels.
struct Tunnelled {
    lane: Lane,
    stop: CancellationToken,
}

#[async_trait]
impl TunnelServer for Tunnelled {
    async fn serve(&self, stream: Stream, hub: String) {
        let Ok(_slot) = self.lane.slots.try_acquire() else { return };
        let served = self.lane.serve_http(stream, Source::Hub(hub), self.stop.child_token());
        if let Err(error) = served.await {
            tracing::debug!(%error, "a hub's stream ended");
        }
    }
}
