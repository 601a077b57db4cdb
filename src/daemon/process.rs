//! What keeps the process running, and what ends it.

use std::sync::Arc;

use anyhow::anyhow;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;

/// With the usual 1,024, connections would use up the files long before they met their own limit.
pub fn allow_more_files() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "the limit on open files stays as it is");
    }
}

/// Tasks that must run for as long as the process does.
#[derive(Default)]
pub struct Tasks(JoinSet<&'static str>);

impl Tasks {
    pub fn spawn(&mut self, name: &'static str, task: impl Future + Send + 'static) {
        self.0.spawn(async move {
            task.await;
            name
        });
    }

    /// The same, for a task that needs a share of something.
    pub fn spawn_on<T: ?Sized, Task: Future + Send + 'static>(
        &mut self,
        shared: &Arc<T>,
        name: &'static str,
        task: impl FnOnce(Arc<T>) -> Task,
    ) {
        self.spawn(name, task(shared.clone()));
    }

    /// Waits for the first to end. Limping on without it would hide the fault.
    pub async fn failure(&mut self) -> anyhow::Error {
        match self.0.join_next().await {
            Some(Ok(name)) => anyhow!("{name} stopped"),
            Some(Err(error)) => error.into(),
            None => std::future::pending().await,
        }
    }
}

/// SIGTERM and SIGINT.
pub struct Signals(Signal, Signal);

impl Signals {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self(signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?))
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    #[tokio::test]
    async fn a_task_that_ends_or_panics_is_a_failure() {
        let mut tasks = Tasks::default();
        tasks.spawn("the lasting one", pending::<()>());
        tasks.spawn("the brief one", async {});
        assert_eq!(tasks.failure().await.to_string(), "the brief one stopped");
        tasks.spawn("the faulty one", async { panic!("a fault") });
        assert!(tasks.failure().await.to_string().contains("a fault"));
    }
}
