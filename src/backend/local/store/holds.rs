//! [`HoldStore`] as one value in the embedded database.

use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwap;
use async_trait::async_trait;
use redb::{ReadableDatabase, ReadableTable, TableDefinition, TableError};

use super::{EmbeddedStore, Open};
use crate::domain::hold::Book;
use crate::ports::{HoldStore, StoreError};

/// The book's JSON. The first hold makes the table, and a release that knows no holds ignores it.
const HOLDS: TableDefinition<(), &str> = TableDefinition::new("holds");

pub struct EmbeddedHolds {
    store: Arc<EmbeddedStore>,
    latest: Arc<ArcSwap<Book>>,
}

impl EmbeddedHolds {
    pub fn open(store: Arc<EmbeddedStore>) -> anyhow::Result<Self> {
        let book = store.0.run(read).context("the store's holds cannot be read")?;
        Ok(Self { store, latest: Arc::new(ArcSwap::from_pointee(book)) })
    }

    /// Runs `work`, and then brings the copy in memory up to date.
    async fn after(
        &self,
        work: impl FnOnce(&Open) -> anyhow::Result<()> + Send + 'static,
    ) -> Result<Arc<Book>, StoreError> {
        let latest = self.latest.clone();
        let run = move |open: &Open| {
            work(open)?;
            let book = Arc::new(read(open)?);
            latest.rcu(|seen| if seen.revision > book.revision { seen } else { &book }.clone());
            Ok(book)
        };
        self.store.run(run).await
    }
}

fn read(open: &Open) -> anyhow::Result<Book> {
    match open.database.begin_read()?.open_table(HOLDS) {
        Err(TableError::TableDoesNotExist(_)) => Ok(Book::default()),
        table => decode(&table?),
    }
}

fn decode(table: &impl ReadableTable<(), &'static str>) -> anyhow::Result<Book> {
    let book = table.get(())?.map(|json| serde_json::from_str(json.value())).transpose()?;
    Ok(book.unwrap_or_default())
}

#[async_trait]
impl HoldStore for EmbeddedHolds {
    fn peek(&self) -> Result<Arc<Book>, StoreError> {
        Ok(self.latest.load_full())
    }

    async fn get(&self) -> Result<Arc<Book>, StoreError> {
        self.after(|_| Ok(())).await
    }

    async fn put(&self, mut book: Book) -> Result<(), StoreError> {
        let write = move |open: &Open| {
            // No identity has the empty ID, so none is touched.
            open.write("", |transaction| {
                let mut table = transaction.open_table(HOLDS)?;
                anyhow::ensure!(decode(&table)?.revision == book.revision, StoreError::Conflict);
                book.revision = book.revision.saturating_add(1);
                table.insert((), &*serde_json::to_string(&book)?)?;
                Ok(())
            })
        };
        self.after(write).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::hold::Hold;

    #[tokio::test]
    async fn a_book_outlasts_the_process_and_a_stale_write_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let open = || {
            let store = EmbeddedStore::open(folder.path(), None).unwrap();
            EmbeddedHolds::open(Arc::new(store)).unwrap()
        };
        let book = Book { holds: vec![Hold::default()], ..Book::default() };
        open().put(book.clone()).await.unwrap();
        let holds = open();
        assert_eq!(holds.peek().unwrap().holds, book.holds);
        assert_eq!(holds.put(book).await, Err(StoreError::Conflict));
    }
}
