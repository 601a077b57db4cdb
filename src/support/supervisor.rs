//! One task for each thing that is declared, and what each task has last published.

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::{SetOnce, mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};

use super::changes::{Changes, Subscription};

/// A thing as its backend presents it.
pub trait Declared: Clone + PartialEq {
    /// What the log calls it.
    const KIND: &'static str;

    fn id(&self) -> &str;
}

/// Where one task publishes its state. Readers take no lock.
pub struct Published<T> {
    id: String,
    value: ArcSwap<T>,
    changes: Arc<Changes>,
}

impl<T> Published<T> {
    pub fn get(&self) -> Arc<T> {
        self.value.load_full()
    }

    /// Returns the state before.
    pub fn replace(&self, value: T) -> Arc<T> {
        let before = self.value.swap(Arc::new(value));
        self.changes.note(std::slice::from_ref(&self.id));
        before
    }
}

/// Starts and stops the tasks. It is empty until the source has been read once.
pub struct Supervisor<T> {
    published: ArcSwap<BTreeMap<String, Arc<Published<T>>>>,
    changes: Arc<Changes>,
    loaded: SetOnce<()>,
}

struct Worker<D, T> {
    declaration: watch::Sender<D>,
    published: Arc<Published<T>>,
    task: AbortHandle,
}

impl<T> Default for Supervisor<T> {
    fn default() -> Self {
        Self { published: ArcSwap::default(), changes: Arc::default(), loaded: SetOnce::new() }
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
        Some(self.published.load().get(id)?.get())
    }

    /// In order of ID.
    pub fn all(&self) -> Vec<Arc<T>> {
        self.published.load().values().map(|published| published.get()).collect()
    }

    /// Tells which IDs have been published again, added or removed.
    pub fn changes(&self) -> Subscription {
        self.changes.subscribe()
    }

    /// Follows a source that sends its whole set whenever that may have changed. A new ID gets the
    /// state that `first` gives, and the task that `start` makes. That task then hears of each edit.
    ///
    /// It ends only if the source does or a task panics, which the process cannot survive.
    pub async fn follow<D: Declared, Task: Future<Output = ()> + Send + 'static>(
        &self,
        mut source: mpsc::Receiver<Vec<D>>,
        first: impl Fn(&D) -> T,
        start: impl Fn(watch::Receiver<D>, Arc<Published<T>>) -> Task,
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
            let (mut before, mut added) = (std::mem::take(&mut workers), Vec::new());
            for declaration in declared {
                let id = declaration.id().to_owned();
                let worker = before.remove(&id).unwrap_or_else(|| {
                    added.push(id.clone());
                    let value = ArcSwap::from_pointee(first(&declaration));
                    let published = Arc::new(Published {
                        id: id.clone(),
                        value,
                        changes: self.changes.clone(),
                    });
                    let (sender, mut receiver) = watch::channel(declaration.clone());
                    receiver.mark_changed();
                    let task = tasks.spawn(start(receiver, published.clone()));
                    Worker { declaration: sender, published, task }
                });
                if *worker.declaration.borrow() != declaration {
                    worker.declaration.send_replace(declaration);
                }
                workers.insert(id, worker);
            }
            let published =
                workers.iter().map(|(id, worker)| (id.clone(), worker.published.clone()));
            self.published.store(Arc::new(published.collect()));
            let _or_already = self.loaded.set(());
            self.changes.note(&[added, before.keys().cloned().collect()].concat());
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
    }

    #[tokio::test]
    async fn a_task_that_dies_ends_the_supervisor() {
        let (source, declared) = mpsc::channel(1);
        source.send(vec!["faulty"]).await.unwrap();
        let supervisor = Supervisor::<()>::default();
        let follow = supervisor.follow(declared, |_| (), |_, _| async { panic!("a fault") });
        tokio::time::timeout(Duration::from_mins(1), follow).await.unwrap();
    }
}
