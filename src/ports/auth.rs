//! Who vouches for callers.

use async_trait::async_trait;

use crate::domain::access::Caller;

/// Tells whose a bearer token is.
#[async_trait]
pub trait Authenticator: Send + Sync {
    async fn authenticate(&self, token: &str) -> Result<Caller, AuthError>;
}

/// Why a token was not accepted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AuthError {
    /// The token is not valid.
    #[error("{0}")]
    Rejected(String),
    /// Whoever could vouch for the token cannot be asked.
    #[error("the token cannot be checked at present: {0}")]
    Unavailable(String),
}
