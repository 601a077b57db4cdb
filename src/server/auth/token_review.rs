//! Kubernetes tokens, checked by the API server.

use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::authentication::v1 as authentication;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::sync::Semaphore;

use super::Issuer;
use crate::domain::binding::Principal;
use crate::domain::text::root_cause;
use crate::ports::AuthError;

const TIMEOUT: Duration = Duration::from_secs(5);
/// Anyone can make us ask, so a flood of bad tokens must not become a flood on the API server.
const CONCURRENT_REVIEWS: usize = 16;

pub struct TokenReview {
    api: Api<authentication::TokenReview>,
    audience: String,
    permits: Semaphore,
}

impl TokenReview {
    pub fn new(client: Client, audience: String) -> Self {
        Self { api: Api::all(client), audience, permits: Semaphore::new(CONCURRENT_REVIEWS) }
    }

    async fn review(&self, token: &str) -> Result<Principal, AuthError> {
        let spec = serde_json::json!({"spec": {"token": token, "audiences": [self.audience]}});
        let ask = async {
            let _permit = self.permits.acquire().await;
            let request = serde_json::from_value(spec).map_err(kube::Error::SerdeError)?;
            self.api.create(&PostParams::default(), &request).await
        };
        let status = match tokio::time::timeout(TIMEOUT, ask).await {
            Ok(Ok(review)) => review.status.unwrap_or_default(),
            failure => {
                // The detail goes to the log alone, since this caller is not yet known.
                let error = failure.ok().and_then(Result::err).map(|error| root_cause(&error));
                tracing::warn!(
                    error = error.as_deref().unwrap_or("timed out"),
                    "TokenReview failed"
                );
                return Err(AuthError::Unavailable("the Kubernetes API did not answer".to_owned()));
            }
        };
        // An authenticator that knows nothing of audiences vouches for a token meant for anyone.
        let is_for_us = status.audiences.unwrap_or_default().contains(&self.audience);
        let user = status.user.filter(|_| status.authenticated == Some(true) && is_for_us);
        let user = user.unwrap_or_default();
        let name = user.username.filter(|name| !name.is_empty()).ok_or_else(|| {
            AuthError::Rejected(format!(
                "the token is not known; a Kubernetes one must be unexpired, and have the audience {}",
                self.audience
            ))
        })?;
        Ok(Principal { name, groups: user.groups.unwrap_or_default(), ..Principal::default() })
    }
}

#[async_trait]
impl Issuer for TokenReview {
    async fn vouch(&self, token: &str) -> Option<Result<Principal, AuthError>> {
        if token.is_empty() { None } else { Some(self.review(token).await) }
    }
}
