//! One task for each thing that is declared, and what each has last published.

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::{SetOnce, mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};

/// Where a task publishes. Readers take no lock.
pub type Published<T> = Arc<ArcSwap<T>>;

/// A thing as its source presents it.
pub trait Declared: Clone {
    /// What the log calls it.
    const KIND: &'static str;

    fn id(&self) -> &str;
    /// Changes whenever anything else does.
    fn revision(&self) -> &str;
}

/// Empty until the source has been read once.
pub struct Supervisor<T> {
    published: ArcSwap<BTreeMap<String, Published<T>>>,
    loaded: SetOnce<()>,
}

struct Worker<D, T> {
    declaration: watch::Sender<D>,
    published: Published<T>,
    task: AbortHandle,
}

impl<T> Default for Supervisor<T> {
    fn default() -> Self {
        Self { published: ArcSwap::default(), loaded: SetOnce::new() }
    }
}

impl<T> Supervisor<T> {
    pub fn is_loaded(&self) -> bool {
        self.loaded.initialized()
    }

    pub async fn loaded(&self) {
        self.loaded.wait().await;
    }

    pub fn get(&self, id: &str) -> Option<Arc<T>> {
        Some(self.published.load().get(id)?.load_full())
    }

    /// In order of ID.
    pub fn all(&self) -> Vec<Arc<T>> {
        self.published.load().values().map(|it| it.load_full()).collect()
    }

    /// Follows a source that sends its whole set whenever that may have changed. `start` makes the
    /// task for a new ID, which then hears of each new revision.
    ///
    /// It ends only if the source does or a task panics, which the process cannot survive.
    pub async fn follow<D: Declared, Task: Future<Output = ()> + Send + 'static>(
        &self,
        mut source: mpsc::Receiver<Vec<D>>,
        start: impl Fn(&D, watch::Receiver<D>) -> (Published<T>, Task),
    ) {
        let (mut workers, mut tasks) = (BTreeMap::<String, Worker<D, T>>::new(), JoinSet::new());
        loop {
            let declared = tokio::select! {
                declared = source.recv() => declared,
                Some(ended) = tasks.join_next() => match ended {
                    Err(error) if error.is_panic() => None,
                    _ => continue,
                },
            };
            let Some(declared) = declared else { return };
            let mut before = std::mem::take(&mut workers);
            for declaration in declared {
                let id = declaration.id().to_owned();
                let worker = before.remove(&id).unwrap_or_else(|| {
                    let (sender, mut receiver) = watch::channel(declaration.clone());
                    receiver.mark_changed();
                    let (published, task) = start(&declaration, receiver);
                    Worker { declaration: sender, published, task: tasks.spawn(task) }
                });
                if worker.declaration.borrow().revision() != declaration.revision() {
                    worker.declaration.send_replace(declaration);
                }
                workers.insert(id, worker);
            }
            let published =
                workers.iter().map(|(id, worker)| (id.clone(), worker.published.clone()));
            self.published.store(Arc::new(published.collect()));
            let _or_already = self.loaded.set(());
            for (name, removed) in before {
                tracing::info!(name, "{} removed", D::KIND);
                removed.task.abort();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    impl Declared for &str {
        const KIND: &'static str = "word";

        fn id(&self) -> &str {
            self
        }

        fn revision(&self) -> &str {
            self
        }
    }

    #[tokio::test]
    async fn a_task_that_dies_ends_the_supervisor() {
        let (source, declared) = mpsc::channel(1);
        source.send(vec!["faulty"]).await.unwrap();
        let supervisor = Supervisor::<()>::default();
        let follow =
            supervisor.follow(declared, |_, _| (Published::default(), async { panic!("a fault") }));
        tokio::time::timeout(Duration::from_mins(1), follow).await.unwrap();
    }
}
