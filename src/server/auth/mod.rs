//! Telling who a bearer token belongs to, and which role that gives.
//!
//! Each source only vouches for a name, groups and claims. The bindings alone turn those into a
//! role, and a caller that no binding names has none.

mod cache;
mod flags;
mod jwt;
mod oidc;
mod token_file;
mod token_review;

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use self::cache::Cache;
pub use self::flags::Flags;
use self::oidc::Oidc;
use self::token_file::Tokens;
use self::token_review::TokenReview;
use crate::domain::access::Caller;
use crate::domain::binding::{Bindings, Principal};
use crate::domain::text::{decode_text, excerpt};
use crate::ports::{AuthError, Authenticator};
use crate::support::reloaded::Reloaded;

/// Tokens are kept and looked up by hash, so that a lookup's timing says nothing of any token.
type TokenHash = [u8; 32];

fn hash(token: &str) -> TokenHash {
    Sha256::digest(token).into()
}

/// Something that can vouch for tokens, at some cost.
#[async_trait]
trait Issuer: Send + Sync {
    /// `None` for a token that is plainly someone else's.
    async fn vouch(&self, token: &str) -> Option<Result<Principal, AuthError>>;
}

/// Every configured source, in order.
pub struct Sources {
    tokens: Option<Reloaded<Tokens>>,
    issuers: Vec<Box<dyn Issuer>>,
    vouched: Cache,
    /// The inner `None` stands for a file that has turned bad.
    bindings: Option<Reloaded<Option<Bindings>>>,
}

impl Sources {
    /// `None` if no source is configured. `cluster` is needed only for TokenReview.
    pub fn open(flags: &Flags, cluster: Option<kube::Client>) -> anyhow::Result<Option<Self>> {
        let mut issuers: Vec<Box<dyn Issuer>> = Vec::new();
        if let Some(oidc) = Oidc::new(flags)? {
            issuers.push(Box::new(oidc));
        }
        if let Some((client, audience)) = cluster.zip(flags.token_review_audience.clone()) {
            issuers.push(Box::new(TokenReview::new(client, audience)));
        }
        // A file that cannot be read may have withdrawn anything, so none of it stays in force.
        let tokens = flags.token_file.as_deref().map(|path| {
            let parse = |[bytes]: &[Vec<u8>; 1]| Ok(token_file::parse(bytes));
            Reloaded::open("--token-file", [path], parse, || Some(Tokens::default()))
        });
        let bindings = flags.bindings.as_deref().map(|path| {
            let parse = |[bytes]: &[Vec<u8>; 1]| parse_bindings(bytes).map(Some);
            Reloaded::open("--bindings", [path], parse, || Some(None))
        });
        let (tokens, bindings) = (tokens.transpose()?, bindings.transpose()?);
        if let Some(fault) = tokens.as_ref().and_then(|it| it.get().faults.first().cloned()) {
            anyhow::bail!("--token-file: {fault}");
        }
        let any = tokens.is_some() || !issuers.is_empty();
        Ok(any.then(|| Self { tokens, issuers, vouched: Cache::default(), bindings }))
    }

    async fn principal(&self, token: &str) -> Result<Arc<Principal>, AuthError> {
        let key = hash(token);
        let listed =
            self.tokens.as_ref().and_then(|tokens| tokens.get().principals.get(&key).cloned());
        if let Some(principal) = listed.or_else(|| self.vouched.get(&key)) {
            return Ok(principal);
        }
        let mut refusal = None;
        for issuer in &self.issuers {
            match issuer.vouch(token).await {
                Some(Ok(principal)) => return Ok(self.vouched.keep(key, principal, expiry(token))),
                Some(Err(error)) => refusal = refusal.or(Some(error)),
                None => {}
            }
        }
        Err(refusal.unwrap_or_else(|| AuthError::Rejected("the token is not known".to_owned())))
    }
}

#[async_trait]
impl Authenticator for Sources {
    async fn authenticate(&self, token: &str) -> Result<Caller, AuthError> {
        let principal = self.principal(token).await?;
        let Some(bindings) = &self.bindings else {
            return Ok(Bindings::default().resolve(&principal));
        };
        let caller = Option::as_ref(&bindings.get()).map(|bindings| bindings.resolve(&principal));
        let cause =
            "the --bindings file cannot be read; an operator must correct it, as the log says";
        caller.ok_or_else(|| AuthError::Unavailable(cause.to_owned()))
    }
}

/// When a token that has been vouched for says that it ends.
fn expiry(token: &str) -> Option<Timestamp> {
    Timestamp::from_second(jwt::Jwt::parse(token)?.claims.get("exp")?.as_f64()? as i64).ok()
}

fn parse_bindings(bytes: &[u8]) -> Result<Bindings, String> {
    let options = serde_saphyr::options! { with_snippet: false };
    let bindings = serde_saphyr::from_str_with_options::<Bindings>(&decode_text(bytes)?, options);
    bindings.map_err(|error| excerpt(&error.to_string()))?.checked()
}
