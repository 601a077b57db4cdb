//! OIDC tokens, checked against the issuer's published keys.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use arc_swap::ArcSwapOption;
use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::{Map, Value};
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::Url;

use super::{Flags, Issuer};
use crate::bounded;
use crate::domain::binding::Principal;
use crate::domain::text::{is_private, root_cause};
use crate::ports::AuthError;

/// None is symmetric: with one of those, the public key would be the secret.
const ALGORITHMS: [Algorithm; 9] = {
    use Algorithm::*;
    [RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384, EdDSA]
};
/// So that an issuer cannot pass for a static or a Kubernetes user, and own its identities.
const NAME_PREFIX: &str = "oidc:";
const CLOCK_LEEWAY_SECONDS: u64 = 10;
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
    keys: Vec<(Option<String>, DecodingKey)>,
}

impl Keys {
    fn named(&self, id: Option<&str>) -> impl Iterator<Item = &DecodingKey> {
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
            let roots =
                reqwest::Certificate::from_pem_bundle(&std::fs::read(path).with_context(context)?);
            let roots = roots.ok().filter(|roots| !roots.is_empty());
            client = client
                .tls_certs_merge(roots.context("it holds no certificate").with_context(context)?);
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

    async fn verify(&self, token: &str) -> Result<Principal, AuthError> {
        let rejected = |cause: &str| AuthError::Rejected(format!("the OIDC token {cause}"));
        let header =
            jsonwebtoken::decode_header(token).ok().filter(|it| ALGORITHMS.contains(&it.alg));
        let header = header.ok_or_else(|| rejected("is not signed with an accepted algorithm"))?;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.issuer]);
        validation.set_audience(&[&self.audience]);
        validation.set_required_spec_claims(&["iss", "aud", "exp"]);
        validation.validate_nbf = true;
        validation.leeway = CLOCK_LEEWAY_SECONDS;

        let keys = self.keys_with(header.kid.as_deref()).await?;
        for key in keys.named(header.kid.as_deref()) {
            let error = match jsonwebtoken::decode(token, key, &validation) {
                Ok(verified) => return self.principal(verified.claims).map_err(|it| rejected(&it)),
                Err(error) => error,
            };
            return Err(match error.kind() {
                ErrorKind::ExpiredSignature => rejected("has expired"),
                ErrorKind::ImmatureSignature => rejected("is not valid yet"),
                ErrorKind::InvalidAudience => rejected(&format!("is not for {}", self.audience)),
                ErrorKind::MissingRequiredClaim(claim) => {
                    rejected(&format!("has no {claim} claim"))
                }
                _ => continue,
            });
        }
        Err(rejected("is not signed by any of its issuer's keys"))
    }

    fn principal(&self, claims: Map<String, Value>) -> Result<Principal, String> {
        let name =
            claims.get(&self.username_claim).and_then(Value::as_str).filter(|it| !it.is_empty());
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
        let keys = listed.filter(|key| key["use"] != "enc").filter_map(|key| {
            let jwk: jsonwebtoken::jwk::Jwk = serde_json::from_value(key.clone()).ok()?;
            Some((jwk.common.key_id.clone(), DecodingKey::from_jwk(&jwk).ok()?))
        });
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
        unverified_claims(token).filter(|claims| claims["iss"] == self.issuer)?;
        Some(self.verify(token).await)
    }
}

/// What a JWT says of itself. Nothing may be trusted on this alone.
pub fn unverified_claims(token: &str) -> Option<Value> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
}

/// Whoever can alter the keys on their way can be anyone.
fn secure_url(text: &str) -> anyhow::Result<Url> {
    Url::parse(text).ok().filter(is_private).with_context(|| format!("{text} is not an https URL"))
}
