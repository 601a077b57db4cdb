//! HTTP to one cloud, with bounds on time, size, retries and concurrency.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::future::OptionFuture;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, redirect};
use secrecy::{ExposeSecret, SecretString};
use strum::EnumCount;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tracing::field;
use url::Url;

use super::address::{CloudAddress, Source};
use super::call::{Call, Error, Reply, Service};
use super::throttle::Throttle;
use super::workload_ca::WorkloadCa;
use crate::domain::text::root_cause;
use crate::ports::CloudError;
use crate::support::bounded::{self, ReadError};
use crate::support::tls::{self, ClientCertificate, Roots};
use crate::support::unasked;
use crate::telemetry::metrics::Metrics;
use crate::telemetry::traces::{self, TRACE};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// For one attempt, from the first byte sent to the last received.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const RETRIES: usize = 2;
/// A longer `Retry-After` fails the call instead of holding it.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// For each service, so that one that hangs cannot keep calls from Keystone.
const CONCURRENT_CALLS: usize = 8;
/// How many of those may be work that no caller waits for. The rest are always free for requests.
const UNASKED_CALLS: usize = 4;
/// To one host. Each keeps the buffer of its largest reply, which is up to 800 kB.
const IDLE_CONNECTIONS: usize = CONCURRENT_CALLS;
const LARGEST_REPLY: usize = 32 << 20;
/// The first version that lists extra specs with flavors; Nova has had it since Rocky.
const NOVA_VERSION: &str = "2.61";
/// The first with nested providers.
const PLACEMENT_VERSION: &str = "1.14";

pub struct Transport {
    pub address: CloudAddress,
    pub workload_ca: WorkloadCa,
    client: Arc<Client>,
    permits: [Semaphore; Service::COUNT],
    unasked_permits: [Semaphore; Service::COUNT],
    throttle: Throttle,
    metrics: Arc<Metrics>,
}

/// The CA bundle that a client trusts, and the fingerprint of the certificate that it shows.
type TlsSettings = (String, Option<String>);

/// The clients in use. Each holds a copy of the system's roots, so regions share them.
#[derive(Default)]
pub struct Clients(Mutex<HashMap<TlsSettings, Weak<Client>>>);

impl Clients {
    fn get(&self, bundle: &str, own: Option<&ClientCertificate>) -> anyhow::Result<Arc<Client>> {
        let key = (bundle.to_owned(), own.map(ClientCertificate::fingerprint));
        let mut clients = self.0.lock();
        clients.retain(|_, client| client.strong_count() > 0);
        if let Some(client) = clients.get(&key).and_then(Weak::upgrade) {
            return Ok(client);
        }
        let same_origin = redirect::Policy::custom(|next| match next.previous() {
            hops @ [first, ..] if hops.len() <= 3 && first.origin() == next.url().origin() => {
                next.follow()
            }
            _ => next.stop(),
        });
        let client = Client::builder()
            .user_agent(concat!("regiond/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(tls::client_config(Roots::SystemAnd(bundle), own)?)
            .redirect(same_origin)
            .pool_max_idle_per_host(IDLE_CONNECTIONS)
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(CALL_TIMEOUT);
        let client = Arc::new(client.build()?);
        clients.insert(key, Arc::downgrade(&client));
        Ok(client)
    }
}

impl Transport {
    pub fn new(
        address: CloudAddress,
        certificate: Option<&ClientCertificate>,
        clients: &Clients,
        metrics: Arc<Metrics>,
    ) -> Result<Self, CloudError> {
        let client = clients.get(address.ca_bundle.as_deref().unwrap_or_default(), certificate);
        let client = client.map_err(|error| {
            let hint =
                certificate.map(|_| format!("; check {}", address.source.client_certificate()));
            CloudError::Refused(format!(
                "TLS cannot be set up: {}{}",
                root_cause(&*error),
                hint.unwrap_or_default()
            ))
        })?;
        let permits = std::array::from_fn(|_| Semaphore::new(CONCURRENT_CALLS));
        let unasked_permits = std::array::from_fn(|_| Semaphore::new(UNASKED_CALLS));
        Ok(Self {
            address,
            workload_ca: WorkloadCa::default(),
            client,
            permits,
            unasked_permits,
            throttle: Throttle::default(),
            metrics,
        })
    }

    /// Sends a call, trying again where that is safe. Only a 2xx reply is a success.
    pub async fn send(
        &self,
        call: &Call,
        endpoint: &Url,
        token: Option<&SecretString>,
    ) -> Result<Reply, Error> {
        let first_delay = Duration::from_millis(100);
        let backoff = ExponentialBuilder::new().with_min_delay(first_delay).with_jitter();
        let mut delays = backoff.with_max_times(RETRIES).build();
        loop {
            let turn = self.turn(call).await?;
            let outcome = self.attempt(call, self.request(call, endpoint, token)?).await;
            drop(turn);
            match (delays.next().filter(|_| may_retry(call, &outcome)), outcome) {
                (Some(delay), _) => tokio::time::sleep(delay).await,
                (None, Ok(reply)) if reply.status.is_success() => return Ok(reply),
                (None, Ok(reply)) => return Err(call.failure(&reply, token)),
                (None, Err(broken)) => {
                    return Err(explain(call, &broken, endpoint, self.address.source));
                }
            }
        }
    }

    /// Waits until the service has capacity for a call, and is no longer pausing.
    async fn turn(&self, call: &Call) -> Result<impl Send + use<'_>, Error> {
        let unasked =
            unasked::is_current().then(|| self.unasked_permits[call.service as usize].acquire());
        let unasked = OptionFuture::from(unasked).await;
        let deadline = Instant::now() + LONGEST_WAIT;
        loop {
            let permit = self.permits[call.service as usize].acquire().await;
            let pause = self.throttle.remaining(call.service);
            if pause.is_zero() {
                return Ok((permit, unasked));
            }
            drop(permit);
            if Instant::now() + pause > deadline {
                let seconds = pause.as_secs_f64().ceil();
                return Err(
                    call.unavailable(&format!("must wait {seconds} s, as Retry-After asked"))
                );
            }
            tokio::time::sleep(pause).await;
        }
    }

    fn request(
        &self,
        call: &Call,
        endpoint: &Url,
        token: Option<&SecretString>,
    ) -> Result<RequestBuilder, Error> {
        let mut request = self.client.request(call.method.clone(), call.url(endpoint));
        request = request.header(ACCEPT, "application/json");
        if let Some(token) = token {
            let mut value = HeaderValue::from_str(token.expose_secret())
                .map_err(|_| call.unavailable("cannot carry the token that Keystone gave"))?;
            value.set_sensitive(true);
            request = request.header("x-auth-token", value);
        }
        if let Some((name, value)) = version_header(call) {
            request = request.header(name, value);
        }
        if (call.service, &call.method) == (Service::Glance, &Method::PATCH) {
            request = request.header(CONTENT_TYPE, "application/openstack-images-v2.1-json-patch");
        }
        Ok(match &call.body {
            Some(body) => request.json(body),
            None => request,
        })
    }

    async fn attempt(&self, call: &Call, request: RequestBuilder) -> Result<Reply, ReadError> {
        let started = Instant::now();
        let span = tracing::info_span!(
            target: TRACE,
            "cloud call",
            otel.name = format!("{:?} {}", call.service, call.method),
            otel.kind = "client",
            otel.status_code = field::Empty,
            call = %call,
            http.response.status_code = field::Empty,
        );
        let outcome = read(request.headers(traces::headers_of(&span))).await;
        outcome.iter().for_each(|reply| self.throttle.note(call.service, reply));
        let label = match &outcome {
            Ok(reply) if reply.status.is_success() => "success",
            Ok(reply) if reply.is_transient() => "server_error",
            Ok(_) => "refused",
            Err(ReadError::Http(error)) if error.is_timeout() => "timeout",
            Err(_) => "connection_error",
        };
        let took = started.elapsed();
        self.metrics.cloud_call(call.service.into(), label, took);
        let status = outcome.as_ref().ok().map(|reply| reply.status.as_u16());
        span.record("http.response.status_code", status.map(i64::from));
        span.record("otel.status_code", (label != "success").then_some("error"));
        tracing::debug!(%call, status, outcome = label, seconds = took.as_secs_f64(), "cloud call");
        outcome
    }
}

fn version_header(call: &Call) -> Option<(&'static str, String)> {
    let (name, version) = match call.service {
        Service::Nova => ("compute", call.version.unwrap_or(NOVA_VERSION)),
        Service::Placement => ("placement", call.version.unwrap_or(PLACEMENT_VERSION)),
        Service::Cinder => ("volume", call.version?),
        Service::Manila => return Some(("x-openstack-manila-api-version", call.version?.into())),
        _ => return None,
    };
    Some(("openstack-api-version", format!("{name} {version}")))
}

async fn read(request: RequestBuilder) -> Result<Reply, ReadError> {
    let mut response = request.send().await?;
    let body = bounded::body(&mut response, LARGEST_REPLY).await?;
    Ok(Reply { status: response.status(), headers: std::mem::take(response.headers_mut()), body })
}

/// A call that never connected, or was throttled, had no effect.
fn may_retry(call: &Call, outcome: &Result<Reply, ReadError>) -> bool {
    match outcome {
        Ok(reply) => reply.status == 429 || reply.is_transient() && call.repeatable,
        Err(ReadError::Http(error)) => error.is_connect() || call.repeatable,
        Err(ReadError::TooLarge(_)) => false,
    }
}

fn explain(call: &Call, broken: &ReadError, endpoint: &Url, source: Source) -> Error {
    let ReadError::Http(error) = broken else { return call.unavailable(&broken.to_string()) };
    let (origin, cause) = (endpoint.origin().ascii_serialization(), root_cause(error));
    let fix = match tls::cause_of(error) {
        Some(rustls::Error::InvalidCertificate(_)) => {
            format!("; if the cloud has a private CA, give it as {}", source.ca_bundle())
        }
        Some(rustls::Error::AlertReceived(_)) => format!(
            "; if the cloud asks for a client certificate, give one as {}",
            source.client_certificate()
        ),
        _ => String::new(),
    };
    Error::from(CloudError::Unreachable(match error.is_timeout() {
        true => format!("{call} timed out at {origin}"),
        false => format!("{call} failed at {origin}: {cause}{fix}"),
    }))
}
