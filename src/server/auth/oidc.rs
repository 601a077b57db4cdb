//! OIDC tokens, checked against the issuer's published keys.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use arc_swap::ArcSwapOption;
use async_trait::async_trait;
use serde_json::{Map, Value};
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::Url;

use super::jwt::{Jwt, Key};
use super::{Flags, Issuer};
use crate::domain::binding::{Principal, find_claim};
use crate::domain::text::{is_private, root_cause};
use crate::ports::AuthError;
use crate::support::bounded;
use crate::support::tls::{self, Roots};

/// So that an issuer cannot pass for a static or a Kubernetes user, and own its identities.
const NAME_PREFIX: &str = "oidc:";
/// Keys are fetched again at this age, so that a withdrawn one stops working.
const KEYS_FRESH: Duration = Duration::from_mins(5);
/// While the issuer is down, its last keys serve for this long.
const KEYS_USABLE: Duration = Duration::from_hours(1);
/// Anyone can send a token with an unknown key ID, and so ask for a fetch.
const FETCH_SPACING: Duration = Duration::from_secs(5);
const LARGEST_DOCUMENT: usize = 1 << 20;

pub struct Oidc {
    issuer: String,
    audience: String,
    username_claim: String,
    groups_claim: String,
    client: reqwest::Client,
    keys: ArcSwapOption<Keys>,
    /// When the last fetch ended. A fetch holds the lock.
    last_fetch: Mutex<Option<Instant>>,
}

struct Keys {
    fetched: Instant,
    /// Each with its ID.
    keys: Vec<(Option<String>, Key)>,
}

impl Keys {
    fn named(&self, id: Option<&str>) -> impl Iterator<Item = &Key> {
        self.keys
            .iter()
            .filter(move |(own, _)| id.is_none() || own.as_deref() == id)
            .map(|it| &it.1)
    }
}

impl Oidc {
    /// It makes no call, so an issuer that is down does not stop the daemon from starting.
    pub fn new(flags: &Flags) -> anyhow::Result<Option<Self>> {
        let Some((issuer, audience)) = flags.oidc_issuer.clone().zip(flags.oidc_audience.clone())
        else {
            return Ok(None);
        };
        secure_url(&issuer).context("--oidc-issuer")?;
        let mut client = reqwest::Client::builder().timeout(Duration::from_secs(5));
        if let Some(path) = &flags.oidc_ca_file {
            let context = || format!("--oidc-ca-file {}", path.display());
            let text = std::fs::read_to_string(path).with_context(context)?;
            let text = tls::bundle(&text).map_err(anyhow::Error::msg).with_context(context)?;
            client = client
                .tls_backend_preconfigured(tls::client_config(Roots::SystemAnd(&text), None)?);
        }
        Ok(Some(Self {
            issuer,
            audience,
            username_claim: flags.oidc_username_claim.clone(),
            groups_claim: flags.oidc_groups_claim.clone(),
            client: client.redirect(reqwest::redirect::Policy::none()).build()?,
            keys: ArcSwapOption::empty(),
            last_fetch: Mutex::default(),
        }))
    }

    async fn verify(&self, token: Jwt<'_>) -> Result<Principal, AuthError> {
        let rejected = |cause: &str| AuthError::Rejected(format!("the OIDC token {cause}"));
        if !token.has_accepted_algorithm() {
            return Err(rejected("is not signed with an accepted algorithm"));
        }
        let id = token.header.kid.as_deref();
        if !self.keys_with(id).await?.named(id).any(|key| token.is_signed_by(key)) {
            return Err(rejected("is not signed by any of its issuer's keys"));
        }
        let checked = token.check(&self.audience, jiff::Timestamp::now());
        checked.and_then(|()| self.principal(token.claims)).map_err(|cause| rejected(&cause))
    }

    fn principal(&self, claims: Map<String, Value>) -> Result<Principal, String> {
        let name = find_claim(&claims, &self.username_claim)
            .and_then(Value::as_str)
            .filter(|it| !it.is_empty());
        let name = name.ok_or_else(|| format!("has no {} claim", self.username_claim))?;
        let mut principal =
            Principal { name: format!("{NAME_PREFIX}{name}"), groups: Vec::new(), claims };
        if self.username_claim == "email" && principal.claim("email_verified") == ["false"] {
            return Err("has an email address that is not verified".to_owned());
        }
        principal.groups = principal.claim(&self.groups_claim);
        // Those names are Kubernetes' own, and a binding to one means a Kubernetes caller.
        principal.groups.retain(|group| !group.starts_with("system:"));
        Ok(principal)
    }

    /// The issuer's keys, fetched anew if they are old or lack `id`, as after a rotation.
    async fn keys_with(&self, id: Option<&str>) -> Result<Arc<Keys>, AuthError> {
        let within = |age| self.keys.load_full().filter(|keys| keys.fetched.elapsed() < age);
        if let Some(keys) = within(KEYS_FRESH).filter(|keys| keys.named(id).next().is_some()) {
            return Ok(keys);
        }
        let mut last_fetch = self.last_fetch.lock().await;
        if last_fetch.is_none_or(|ended| ended.elapsed() >= FETCH_SPACING) {
            match self.fetch_keys().await {
                Ok(keys) => self.keys.store(Some(Arc::new(keys))),
                Err(error) => {
                    tracing::warn!(error = root_cause(&*error), "the OIDC keys cannot be fetched")
                }
            }
            *last_fetch = Some(Instant::now());
        }
        within(KEYS_USABLE)
            .ok_or_else(|| AuthError::Unavailable("its issuer's keys are unknown".into()))
    }

    async fn fetch_keys(&self) -> anyhow::Result<Keys> {
        let base = self.issuer.trim_end_matches('/');
        let discovery = self.fetch(&format!("{base}/.well-known/openid-configuration")).await?;
        ensure!(discovery["issuer"] == self.issuer, "it calls itself {}", discovery["issuer"]);
        let set =
            self.fetch(discovery["jwks_uri"].as_str().context("it names no jwks_uri")?).await?;
        // One by one, since a set may hold kinds of key that we have no use for.
        let listed = set["keys"].as_array().context("its key set has no keys")?.iter();
        let keys = listed
            .filter(|key| key["use"] != "enc")
            .filter_map(|key| Some((key["kid"].as_str().map(str::to_owned), Key::from_jwk(key)?)));
        Ok(Keys { fetched: Instant::now(), keys: keys.collect() })
    }

    async fn fetch(&self, url: &str) -> anyhow::Result<Value> {
        let mut reply = self.client.get(secure_url(url)?).send().await?;
        ensure!(reply.status().is_success(), "{url} answered {}", reply.status());
        let body = bounded::body(&mut reply, LARGEST_DOCUMENT).await?;
        Ok(serde_json::from_slice(&body)?)
    }
}

#[async_trait]
impl Issuer for Oidc {
    async fn vouch(&self, token: &str) -> Option<Result<Principal, AuthError>> {
        let token = Jwt::parse(token)
            .filter(|it| it.claims.get("iss").is_some_and(|it| *it == self.issuer))?;
        Some(self.verify(token).await)
    }
}

/// Whoever can alter the keys on their way can be anyone.
fn secure_url(text: &str) -> anyhow::Result<Url> {
    Url::parse(text).ok().filter(is_private).with_context(|| format!("{text} is not an https URL"))
}
