//! Calling a running daemon.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::files;
use super::output::say;
use crate::domain::text::{enumerate, root_cause};
use crate::support::tls::{self, Roots};
use crate::wire::catalog::Region;
use crate::wire::{Failure, ProvisioningStatus};

/// A forced deletion waits for servers, after perhaps waiting its turn.
const TIMEOUT: Duration = Duration::from_mins(5);
/// Long enough for a daemon that was started a moment ago.
const STARTUP_PATIENCE: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_mins(1);

/// Where the daemon is.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The daemon's address. A token is taken from REGIOND_TOKEN
    #[arg(long, global = true, env = "REGIOND_URL", default_value = "http://127.0.0.1:8080")]
    pub url: Url,

    /// A file that holds the token, in place of REGIOND_TOKEN
    #[arg(long, global = true, env = "REGIOND_BEARER_FILE", value_name = "FILE")]
    pub bearer_file: Option<PathBuf>,

    /// PEM certificates to trust for the daemon, beside the system's
    #[arg(long, global = true, env = "REGIOND_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

/// Where the daemon is, and which of its regions is meant.
#[derive(Debug, clap::Args)]
pub struct InRegion {
    /// The region's ID [default: the only one]
    #[arg(short, long, global = true, env = "REGIOND_REGION", value_name = "ID")]
    region: Option<String>,

    #[command(flatten)]
    pub connection: Connection,
}

/// The API, from some path downwards.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
}

/// A call that the daemon answered with a failure.
#[derive(Debug, thiserror::Error)]
#[error("{description}")]
pub struct Refusal {
    pub status: u16,
    description: String,
    wait: Option<Duration>,
}

/// A message of the daemon's, with the flags in place of the API's parameters.
pub fn as_flags(message: &str) -> String {
    message.replace("?force=true", "--force").replace("?purge=true", "--purge")
}

impl Connection {
    pub fn token(&self) -> anyhow::Result<Option<String>> {
        let token = match &self.bearer_file {
            Some(path) => Some(files::read(path, |text| Ok::<_, String>(text.to_owned()))?),
            None => std::env::var("REGIOND_TOKEN").ok().filter(|token| !token.is_empty()),
        };
        Ok(token.map(|token| token.trim().to_owned()))
    }

    pub fn ca_bundle(&self) -> anyhow::Result<Option<String>> {
        self.ca_file.as_ref().map(|path| files::read(path, tls::bundle)).transpose()
    }

    pub fn client(&self) -> anyhow::Result<Client> {
        let mut headers = HeaderMap::new();
        if let Some(token) = self.token()? {
            let value = HeaderValue::try_from(format!("Bearer {token}"));
            let mut value = value.ok().context("the token must be one line of ASCII")?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        let bundle = self.ca_bundle()?;
        let http = reqwest::Client::builder()
            .default_headers(headers)
            .redirect(reqwest::redirect::Policy::none());
        let http = match self.url.scheme() {
            "https" => {
                let roots = Roots::SystemAnd(bundle.as_deref().unwrap_or_default());
                http.tls_backend_preconfigured(tls::client_config(roots, None)?)
            }
            // Reading the system's roots would take longer than the whole command.
            "http" => http.tls_certs_only([]),
            _ => bail!("--url must start with http:// or https://"),
        };
        let http = http.connect_timeout(Duration::from_secs(5)).timeout(TIMEOUT).build()?;
        Ok(Client { http, base: self.url.clone() }.under(&["api", "v1"]))
    }
}

impl InRegion {
    /// It asks the daemon only if no region was given.
    pub async fn id(&self) -> anyhow::Result<String> {
        match &self.region {
            Some(id) => Ok(id.clone()),
            None => self.choose(&self.connection.client()?.get::<Vec<_>>(&["regions"], &()).await?),
        }
    }

    fn choose(&self, regions: &[Region]) -> anyhow::Result<String> {
        let ids: Vec<&String> = regions.iter().map(|region| &region.metadata.id).collect();
        match (&self.region, ids.as_slice()) {
            (Some(id), _) | (None, &[id]) => Ok(id.clone()),
            (None, []) => bail!(
                "the daemon has no region that you can see; `regiond regions` says if something is wrong"
            ),
            (None, _) => bail!("give --region, one of: {}", enumerate(&ids)),
        }
    }

    /// The API of the region, once it has listings or its first refresh has failed.
    pub async fn client(&self) -> anyhow::Result<Client> {
        let (all, started) = (self.connection.client()?.under(&["regions"]), Instant::now());
        loop {
            let regions: Vec<Region> = all.get(&[], &()).await?;
            let id = self.choose(&regions)?;
            let state = regions
                .iter()
                .find(|it| it.metadata.id == id && it.status.flavors.is_none())
                .and_then(|it| it.metadata.provisioning_status);
            if state != Some(ProvisioningStatus::Provisioning) || started.elapsed() > PATIENCE {
                return Ok(all.under(&[&id]));
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

impl Client {
    pub fn url(&self) -> &Url {
        &self.base
    }

    pub fn under(&self, path: &[&str]) -> Self {
        let mut base = self.base.clone();
        if let Ok(mut segments) = base.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        Self { http: self.http.clone(), base }
    }

    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.http.request(method, self.under(path).base)
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &impl serde::Serialize,
    ) -> anyhow::Result<T> {
        self.send(|| self.request(Method::GET, path).query(query)).await
    }

    /// Reads plain text. A page of HTML is some other server's.
    pub async fn text(&self, path: &[&str]) -> anyhow::Result<String> {
        let read = |body: &[u8]| String::from_utf8(body.into()).ok().filter(|it| !it.contains('<'));
        self.exchange(|| self.request(Method::GET, path), read).await
    }

    pub async fn send<T: DeserializeOwned>(
        &self,
        request: impl Fn() -> RequestBuilder,
    ) -> anyhow::Result<T> {
        self.exchange(request, |body| serde_json::from_slice(body).ok()).await
    }

    /// Sends a request. It is sent again only if it never reached the daemon.
    async fn exchange<T>(
        &self,
        request: impl Fn() -> RequestBuilder,
        read: impl FnOnce(&[u8]) -> Option<T>,
    ) -> anyhow::Result<T> {
        let (origin, started) = (self.base.origin().ascii_serialization(), Instant::now());
        let unreachable = |error: reqwest::Error| {
            anyhow!(
                "no answer from {origin}: {}; start `regiond serve`, or give --url",
                root_cause(&error)
            )
        };
        let response = loop {
            match request().send().await {
                Err(error) if error.is_connect() && started.elapsed() < STARTUP_PATIENCE => {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                outcome => break outcome.map_err(unreachable)?,
            }
        };
        let wait =
            response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        let (status, body) = (response.status(), response.bytes().await.map_err(unreachable)?);
        let foreign =
            || format!("{origin} answered {status}, but not as regiond does; check --url");
        if status.is_success() {
            return read(&body).with_context(foreign);
        }
        let mut description = serde_json::from_slice::<Failure>(&body)
            .map_or_else(|_| foreign(), |it| it.error_description);
        if status == 401 {
            description += "; set REGIOND_TOKEN, or give --bearer-file";
        }
        let description = as_flags(&description);
        Err(Refusal { status: status.as_u16(), description, wait: wait.map(Duration::from_secs) }
            .into())
    }

    /// Deletes what this leads to, as [`Client::persist`] would.
    pub async fn delete(&self, query: &impl serde::Serialize) -> anyhow::Result<Value> {
        let tries = Cell::new(0);
        let request = || {
            tries.update(|tries| tries + 1);
            self.request(Method::DELETE, &[]).query(query)
        };
        let is_gone = |error: &anyhow::Error| {
            error.downcast_ref().is_some_and(|it: &Refusal| it.status == 404)
        };
        match self.persist(request).await {
            // An earlier try got through, or the daemon finished it.
            Err(error) if tries.get() > 1 && is_gone(&error) => Ok(serde_json::json!({})),
            outcome => outcome,
        }
    }

    /// Sends a request that is safe to repeat, until it has a clear answer or a minute is up.
    pub async fn persist<T: DeserializeOwned>(
        &self,
        request: impl Fn() -> RequestBuilder,
    ) -> anyhow::Result<T> {
        let started = Instant::now();
        loop {
            let error = match self.send(&request).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let wait =
                error.downcast_ref().map_or(Some(Duration::from_secs(1)), |it: &Refusal| it.wait);
            let Some(wait) = wait.filter(|wait| started.elapsed() + *wait < PATIENCE) else {
                return Err(error);
            };
            say(format!("{error}; trying again in {} s", wait.as_secs()));
            tokio::time::sleep(wait).await;
        }
    }
}
