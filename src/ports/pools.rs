//! What HTCondor pools take of their organizations' limits.

use async_trait::async_trait;

use super::StoreError;
use crate::domain::limits::Allotment;

#[async_trait]
pub trait Pools: Send + Sync {
    /// Each pool that has been admitted, with its organization, as they are at this moment.
    async fn allotments(&self) -> Result<Vec<(String, Allotment)>, StoreError>;
    /// The same as they were last seen, without waiting.
    fn peek(&self) -> Result<Vec<(String, Allotment)>, StoreError>;
}
