//! HTTP/1.1 clients whose bodies stream, and whose connections can be upgraded.
//!
//! They follow no redirect and read no proxy variable, so a token goes only where its owner said.

use std::time::Duration;

use async_trait::async_trait;
use axum::body::Body;
use axum::http::header::{AUTHORIZATION, USER_AGENT};
use axum::http::{HeaderMap, HeaderValue, Request, Response, Uri};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::ClientConfig;
use secrecy::{ExposeSecret, SecretString};
use tower::timeout::Timeout;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Service, ServiceExt};
use url::Url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// For all of it: TCP, any proxy, and TLS.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);
/// A watch can be silent for minutes, and must still end if its server is gone.
const KEEPALIVE: Duration = Duration::from_secs(30);
/// Less than the 75 s for which regiond itself keeps an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_mins(1);
const SOCKS_PORT: u16 = 1080;
const AGENT: HeaderValue = HeaderValue::from_static(concat!("regiond/", env!("CARGO_PKG_VERSION")));

pub type Client = BoxCloneSyncService<Request<Body>, Response<Incoming>, BoxError>;

/// One server, however it is reached.
#[async_trait]
pub trait Upstream: Send + Sync {
    /// Sends a request once. Its URI is only a path and a query.
    async fn send(&self, request: Request<Body>) -> Result<Response<Incoming>, BoxError>;
}

/// An http, https or socks5 proxy. It resolves the server's name.
pub struct Proxy {
    /// It may hold a password.
    pub url: Url,
    /// Sent with each `CONNECT`.
    pub headers: HeaderMap,
}

/// `server_name` replaces the URL's host in the TLS handshake.
pub fn client(
    tls: ClientConfig,
    server_name: Option<String>,
    proxy: Option<Proxy>,
) -> Result<Client, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_keepalive_interval(Some(KEEPALIVE / 3));
    let Some(Proxy { mut url, headers }) = proxy else {
        return over(tcp, tls, server_name);
    };

    let login = url.authority().rsplit_once('@').map(|(login, _)| login.to_owned());
    if url.scheme().starts_with("socks5") {
        url.set_port(url.port().or(Some(SOCKS_PORT))).map_err(|()| "the proxy has no host")?;
        let mut socks = SocksV5::new(url.as_str().parse()?, tcp);
        if let Some((user, password)) = login.as_deref().and_then(|login| login.split_once(':')) {
            socks = socks.with_auth(user.to_owned(), password.to_owned());
        }
        return over(socks, tls, server_name);
    }
    let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
    let mut tunnel =
        Tunnel::new(url.as_str().parse()?, to_proxy.enable_http1().wrap_connector(tcp));
    if let Some(login) = login {
        tunnel = tunnel.with_auth(format!("Basic {}", STANDARD.encode(login)).try_into()?);
    }
    over(tunnel.with_headers(headers), tls, server_name)
}

fn over<C>(connector: C, tls: ClientConfig, server_name: Option<String>) -> Result<Client, BoxError>
where
    C: Service<Uri, Future: Send, Error: Into<BoxError>> + Clone + Send + Sync + 'static,
    C::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
{
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = server_name {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let connector = Timeout::new(https.enable_http1().wrap_connector(connector), HANDSHAKE_TIMEOUT);
    let client = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .build(connector.map_future(Box::pin));
    Ok(Client::new(client.map_err(BoxError::from)))
}

/// A server at a URL, which gets a bearer token with each request.
pub struct Server {
    client: Client,
    /// With no slash at its end.
    base: String,
    authorization: HeaderValue,
}

impl Server {
    pub fn new(client: Client, url: &Url, token: &SecretString) -> Result<Self, BoxError> {
        let mut authorization = HeaderValue::try_from(format!("Bearer {}", token.expose_secret()))?;
        authorization.set_sensitive(true);
        Ok(Self { client, base: url.as_str().trim_end_matches('/').to_owned(), authorization })
    }
}

#[async_trait]
impl Upstream for Server {
    async fn send(&self, mut request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        *request.uri_mut() = format!("{}{}", self.base, request.uri()).parse()?;
        request.headers_mut().insert(AUTHORIZATION, self.authorization.clone());
        request.headers_mut().entry(USER_AGENT).or_insert(AGENT);
        self.client.clone().oneshot(request).await
    }
}
