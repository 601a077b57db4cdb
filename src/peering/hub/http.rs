//! HTTP to a peered site, with bounds on time and memory.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::{Client, Proxy, redirect};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Semaphore;
use url::Url;

use crate::domain::peer::Route;
use crate::domain::text::root_cause;
use crate::ports::{SiteCall, SiteConnector, SiteReply, Transport, TransportError};
use crate::support::bounded::{self, ReadError};
use crate::support::tls::{self, Roots};
use crate::telemetry::traces::{self, TRACE};
use crate::wire::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// What all the replies under way from one site may add up to.
const BUDGET_MIB: usize = 128;

/// Opens connections over HTTP.
pub struct Http;

impl SiteConnector for Http {
    fn connect(&self, route: &Route, token: &SecretString) -> Result<Arc<dyn Transport>, String> {
        let client = || {
            // Only the Peer says where its token goes: no proxy variable, and no redirect.
            let mut client = Client::builder()
                .user_agent(concat!("regiond/", env!("CARGO_PKG_VERSION")))
                .no_proxy()
                .redirect(redirect::Policy::none())
                .connect_timeout(CONNECT_TIMEOUT);
            if let Some(pem) = &route.ca_bundle {
                client =
                    client.tls_backend_preconfigured(tls::client_config(Roots::Only(pem), None)?);
            }
            if let Some(proxy) = &route.proxy {
                client = client.proxy(Proxy::all(proxy.clone())?);
            }
            anyhow::Ok(client.build()?)
        };
        Ok(Arc::new(Connection {
            client: client()
                .map_err(|error| format!("TLS cannot be set up: {}", root_cause(&*error)))?,
            endpoint: route.endpoint.clone(),
            token: token.clone(),
            budget: Semaphore::new(BUDGET_MIB),
        }))
    }
}

struct Connection {
    client: Client,
    endpoint: Url,
    token: SecretString,
    budget: Semaphore,
}

#[async_trait]
impl Transport for Connection {
    async fn send(&self, call: SiteCall) -> Result<SiteReply, TransportError> {
        let timeout = call.timeout;
        match tokio::time::timeout(timeout, self.exchange(call)).await {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(ReadError::Http(error))) => {
                let cause = root_cause(&error);
                let fix = match tls::cause_of(&error) {
                    Some(rustls::Error::InvalidCertificate(_)) => {
                        "; if it has a private CA, give that as the Peer's caBundle"
                    }
                    _ => "",
                };
                Err(TransportError::Unreachable(format!("cannot be reached: {cause}{fix}")))
            }
            Ok(Err(too_large)) => Err(TransportError::TooLarge(too_large.to_string())),
            Err(_) => Err(TransportError::Unreachable(format!(
                "did not answer in {} s",
                timeout.as_secs()
            ))),
        }
    }
}

impl Connection {
    async fn exchange(&self, call: SiteCall) -> Result<SiteReply, ReadError> {
        let mut url = self.endpoint.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v1"]).extend(&call.path);
        }
        let span = tracing::info_span!(target: TRACE, "site call", otel.kind = "client");
        let request = self.client.request(call.method, url).query(&call.query);
        let request =
            request.bearer_auth(self.token.expose_secret()).headers(traces::headers_of(&span));
        let request =
            call.headers.into_iter().fold(request, |all, (name, value)| all.header(name, value));
        let mut response = call.body.iter().fold(request, |it, body| it.json(body)).send().await?;

        // Only now, so that calls which wait for the site keep no other from being read.
        let announced =
            response.content_length().and_then(|it| it.div_ceil(1 << 20).try_into().ok());
        let _budget =
            self.budget.acquire_many(announced.unwrap_or(u32::MAX).min(call.limit_mib)).await;
        let body = bounded::body(&mut response, (call.limit_mib as usize) << 20).await?;
        let failure = (!response.status().is_success())
            .then(|| serde_json::from_slice::<Failure>(&body).ok());
        // It is passed on to callers, so it must not echo the token.
        let error_description = failure
            .flatten()
            .map(|it| it.error_description.replace(self.token.expose_secret(), "***"));
        let headers = std::mem::take(response.headers_mut());
        Ok(SiteReply { status: response.status().as_u16(), headers, body, error_description })
    }
}
