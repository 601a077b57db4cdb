//! Where holds are kept.

use std::sync::Arc;

use async_trait::async_trait;

use super::StoreError;
use crate::domain::hold::Book;

/// Keeps the one book of holds. A write is durable when it returns.
#[async_trait]
pub trait HoldStore: Send + Sync {
    /// From memory. This may lag a moment behind another replica's writes.
    fn peek(&self) -> Result<Arc<Book>, StoreError>;
    async fn get(&self) -> Result<Arc<Book>, StoreError>;
    /// Writes the next revision of a book that nobody has written since it was read.
    async fn put(&self, book: Book) -> Result<(), StoreError>;
}
