//! The way to a cluster's API server. kube's own builder has no place for a certificate verifier.

use axum::body::Body;
use axum::http::Request;
use kube::client::ConfigExt;
use kube::config::AuthInfo;
use secrecy::{ExposeSecret, SecretString};
use tower::{BoxError, ServiceBuilder};
use tower_http::map_response_body::MapResponseBodyLayer;

use super::capacity::ClusterAccess;
use crate::support::http::{self, Proxy, Server};
use crate::support::tls::{self, Roots};

/// A watch that reaches it resumes in a new request.
const LARGEST_REPLY: usize = 64 << 20;

/// A client that never retries by itself, since a region would look ready meanwhile.
pub fn for_reading(access: &ClusterAccess) -> Result<kube::Client, BoxError> {
    let mut config = config(access)?;
    let (client_certificate_data, client_key_data) = access.client.clone().unzip();
    let token = access.token.clone();
    config.auth_info =
        AuthInfo { token, client_certificate_data, client_key_data, ..AuthInfo::default() };
    let service = ServiceBuilder::new()
        .layer(MapResponseBodyLayer::new(|body| http_body_util::Limited::new(body, LARGEST_REPLY)))
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .map_request(|request: Request<kube::client::Body>| request.map(Body::new))
        .service(client(&config, access)?);
    Ok(kube::Client::new(service, config.default_namespace))
}

/// It shows no client certificate, which the cluster would prefer to the token.
pub fn for_proxying(access: &ClusterAccess, token: &SecretString) -> Result<Server, BoxError> {
    Server::new(client(&config(access)?, access)?, &access.server, token)
}

fn config(access: &ClusterAccess) -> Result<kube::Config, BoxError> {
    let mut config = kube::Config::new(access.server.as_str().parse()?);
    let roots = access.ca_bundle.as_deref().map(tls::certificates);
    config.root_cert = roots.map(|all| all.iter().map(|der| der.to_vec()).collect());
    config.accept_invalid_certs = access.skip_tls_verify;
    Ok(config)
}

fn client(config: &kube::Config, access: &ClusterAccess) -> Result<http::Client, BoxError> {
    let _already_set = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut tls = config.rustls_client_config()?;
    if let Some(pem) = access.ca_bundle.as_deref().filter(|_| !access.skip_tls_verify) {
        tls.dangerous().set_certificate_verifier(tls::verifier(Roots::Only(pem))?);
    }
    let proxy = access.proxy.as_ref().map(|url| url.expose_secret().parse()).transpose()?;
    let headers = access.proxy_headers.clone();
    let proxy = proxy.map(|url| Proxy { url, headers });
    http::client(tls, access.tls_server_name.clone(), proxy)
}
