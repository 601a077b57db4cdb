//! The way to a cluster's API server. kube's own builder has no place for a certificate verifier.

use std::time::Duration;

use axum::http::{HeaderValue, Uri};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use rustls::ClientConfig;
use tower::{BoxError, Service, ServiceBuilder};
use tower_http::map_response_body::MapResponseBodyLayer;

use crate::support::tls::{self, Roots};

/// A watch that reaches it resumes in a new request.
const LARGEST_REPLY: usize = 64 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A client that never retries by itself, since a region would look ready meanwhile.
pub fn open(config: &kube::Config, ca_bundle: Option<&str>) -> Result<kube::Client, BoxError> {
    let _already_set = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut tls = config.rustls_client_config()?;
    if let Some(pem) = ca_bundle.filter(|_| !config.accept_invalid_certs) {
        tls.dangerous().set_certificate_verifier(tls::verifier(Roots::Only(pem))?);
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let Some(proxy) = config.proxy_url.clone() else { return over(tcp, tls, config) };

    let login =
        proxy.authority().and_then(|it| it.as_str().rsplit_once('@')).map(|it| it.0.to_owned());
    if proxy.scheme_str().is_some_and(|scheme| scheme.starts_with("socks5")) {
        let mut socks = SocksV5::new(proxy, tcp);
        if let Some((user, password)) = login.as_deref().and_then(|it| it.split_once(':')) {
            socks = socks.with_auth(user.to_owned(), password.to_owned());
        }
        return over(socks, tls, config);
    }
    let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
    let mut tunnel = Tunnel::new(proxy, to_proxy.enable_http1().wrap_connector(tcp));
    if let Some(login) = login {
        tunnel =
            tunnel.with_auth(HeaderValue::try_from(format!("Basic {}", STANDARD.encode(login)))?);
    }
    over(tunnel, tls, config)
}

fn over<C>(connector: C, tls: ClientConfig, config: &kube::Config) -> Result<kube::Client, BoxError>
where
    C: Service<Uri, Future: Send, Error: Into<BoxError>> + Clone + Send + Sync + 'static,
    C::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
{
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let http = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build::<_, kube::client::Body>(https.enable_http1().wrap_connector(connector));
    let service = ServiceBuilder::new()
        .layer(MapResponseBodyLayer::new(|body| http_body_util::Limited::new(body, LARGEST_REPLY)))
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace.clone()))
}
