//! Where a declared identity's credential goes.

use async_trait::async_trait;

use super::Issued;

/// The one place that holds a declared identity's current credential.
#[async_trait]
pub trait Delivery: Send + Sync {
    /// The ID of the credential that it holds. An error if the place is not ours to write.
    async fn current(&self) -> Result<Option<String>, DeliveryError>;
    /// The clusters that it passes its credential on to, and that still have an earlier one.
    async fn clusters_behind(&self) -> Result<Vec<String>, DeliveryError>;
    async fn deliver(&self, issued: &Issued) -> Result<(), DeliveryError>;
}

/// Why a credential cannot be delivered. The message holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct DeliveryError(pub String);
