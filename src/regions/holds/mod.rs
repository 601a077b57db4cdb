//! Holds, as one caller sees them.
//!
//! Whoever owns the hosts decides. For a region of our own, that is one conditional write of the
//! book of holds. For a site's region it is the site, and our book only notes the site's hold, so
//! that it is listed, released and counted against a limit like any other.

mod counts;
mod shrink;
mod site;
mod subject;
mod take;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Mutex;
use tokio::time::timeout;

use self::counts::Recounts;
use super::{Error, Regions};
use crate::domain::access::Caller;
use crate::domain::hold::{Book, Hold};
use crate::domain::text::enumerate;
use crate::identity::{self, Actor, Change, Lane, Verdict};
use crate::ports::{HoldStore, StoreError};
use crate::telemetry::traces;
use crate::wire::hold as wire;

/// How often a write that lost to another replica's is tried.
const MAX_WRITES: u32 = 12;
const WRITE_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// The book of holds, and the counts that follow from it.
pub struct Holds {
    store: Arc<dyn HoldStore>,
    /// Keeps this replica's writers from racing each other.
    writing: Mutex<()>,
    recounts: Recounts,
}

impl Holds {
    pub fn new(store: Arc<dyn HoldStore>) -> Self {
        Self { store, writing: Mutex::default(), recounts: Recounts::default() }
    }

    /// Writes what `change` makes of the latest book. It runs again if another replica writes first.
    async fn edit<T, Changed: Future<Output = Result<(Book, T), Error>>>(
        &self,
        change: impl Fn(Book) -> Changed,
    ) -> Result<T, Error> {
        let _writing =
            timeout(LONGEST_WAIT, self.writing.lock()).await.map_err(|_| Error::HoldsContended)?;
        for tries in 1..=MAX_WRITES {
            let before = self.store.get().await?;
            let (after, outcome) = change(Book::clone(&before)).await?;
            if after == *before {
                return Ok(outcome);
            }
            match self.store.put(after).await {
                Err(StoreError::Conflict) => {
                    tokio::time::sleep((WRITE_PAUSE * tries).mul_f64(fastrand::f64())).await;
                }
                written => return Ok(written.map(|()| outcome)?),
            }
        }
        Err(Error::HoldsContended)
    }

    /// The same, for a change that cannot fail.
    async fn amend(&self, change: impl Fn(&mut Vec<Hold>)) -> Result<(), Error> {
        self.edit(|mut book| {
            change(&mut book.holds);
            std::future::ready(Ok((book, ())))
        })
        .await
    }

    async fn remove(&self, id: &str) -> Result<(), Error> {
        self.amend(|holds| holds.retain(|hold| hold.id != id)).await
    }
}

impl Regions {
    /// Those that the caller manages, oldest first.
    pub async fn holds(&self, caller: &Caller) -> Result<Vec<wire::Hold>, Error> {
        let _ticket = self.admit_read(caller, "")?;
        let book = self.holds.store.get().await?;
        let own = book.live(Timestamp::now()).filter(|hold| hold.is_managed_by(caller));
        Ok(own.cloned().map(Into::into).collect())
    }

    pub async fn hold(&self, caller: &Caller, id: &str) -> Result<wire::Hold, Error> {
        let _ticket = self.admit_read(caller, "")?;
        Ok(self.find_hold(caller, id).await?.into())
    }

    /// Gives a hold's room back. While one of its sites does not answer, it stays listed.
    pub async fn release_hold(
        self: &Arc<Self>,
        actor: Actor,
        id: String,
    ) -> Result<wire::Hold, Error> {
        self.audited("release_hold", actor, async move |this, actor, mut change| {
            let release = async {
                let hold = this.find_hold(&actor.caller, &id).await?;
                describe(&hold, &mut change);
                this.release_at_sites(&actor, &hold.parts).await?;
                this.holds.remove(&id).await?;
                this.catch_up_with_sites(&hold.parts).await;
                Ok(hold.into())
            };
            (release.await, change)
        })
        .await
    }

    /// Another caller's hold is answered exactly like one that does not exist.
    async fn find_hold(&self, caller: &Caller, id: &str) -> Result<Hold, Error> {
        let book = self.holds.store.get().await?;
        let found = book.live(Timestamp::now()).find(|it| it.id == id && it.is_managed_by(caller));
        found.cloned().ok_or(Error::UnknownHold)
    }

    /// Runs a change in its own task, so that a caller that hangs up cancels nothing half way, and
    /// writes its line in the audit log.
    async fn audited<T: Send + 'static, Work>(
        self: &Arc<Self>,
        action: &'static str,
        actor: Actor,
        work: impl FnOnce(Arc<Self>, Actor, Change) -> Work + Send + 'static,
    ) -> Result<T, Error>
    where
        Work: Future<Output = (Result<T, Error>, Change)> + Send,
    {
        let this = self.clone();
        let task = async move {
            let change = Change::new(action, "", None);
            let (outcome, change) =
                match this.identities.admission.enter(Lane::Change, &actor.caller, "") {
                    Ok(_ticket) => work(this.clone(), actor.clone(), change).await,
                    Err(overload) => (Err(identity::Error::from(overload).into()), change),
                };
            let verdict = match &outcome {
                Ok(_) if change.hold.is_some() => Verdict::Success,
                Err(error) if error.is_failure() => Verdict::Failure,
                _ => Verdict::Refused,
            };
            change.record(&this.metrics, &actor, verdict, outcome.as_ref().err());
            outcome
        };
        tokio::spawn(traces::carry(task)).await.unwrap_or(Err(identity::Error::Crashed.into()))
    }
}

fn describe(hold: &Hold, change: &mut Change) {
    change.hold = Some(hold.id.clone());
    change.identity.clone_from(&hold.identity);
    change.region = enumerate(&Vec::from_iter(hold.parts.iter().map(|part| &part.region)));
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use async_trait::async_trait;
    use tokio::time::Instant;

    use super::*;

    struct Hanging;

    #[async_trait]
    impl HoldStore for Hanging {
        fn peek(&self) -> Result<Arc<Book>, StoreError> {
            Ok(Arc::default())
        }

        async fn get(&self) -> Result<Arc<Book>, StoreError> {
            pending().await
        }

        async fn put(&self, _: Book) -> Result<(), StoreError> {
            pending().await
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_behind_one_that_hangs_is_refused_after_the_stated_wait() {
        let (holds, start) = (Holds::new(Arc::new(Hanging)), Instant::now());
        let second = tokio::select! {
            biased;
            _ = holds.remove("first") => panic!("the store answered"),
            outcome = holds.remove("second") => outcome,
        };
        assert!(matches!(second, Err(Error::HoldsContended)));
        assert_eq!(start.elapsed(), Duration::from_secs(30));
    }
}
