//! Locks between replicas, as Leases: one for the leader, and one for each identity being changed.
//!
//! No two clocks are ever compared. A waiter takes a Lease that it has seen unchanged for
//! [`DURATION`] on its own monotonic clock, and a holder gives up sooner than that on its own.

use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use tokio::time::Instant;

use super::api::{call, gone_is_fine};
use crate::domain::identity::KEY_LIFETIME;
use crate::domain::units::later;
use crate::ports::{Lock, StoreError};

pub const DURATION: Duration = Duration::from_secs(12);
const GIVE_UP_AFTER: Duration = Duration::from_secs(9);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const LABEL: &str = "region.unikorn-cloud.org/lease";

/// Our Leases in one namespace.
#[derive(Clone)]
pub struct Leases(Api<Lease>);

impl Leases {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self(Api::namespaced(client.clone(), namespace))
    }

    /// Waits for a Lease, looking again each `poll`.
    pub async fn acquire(&self, name: &str, poll: Duration) -> Result<Held, StoreError> {
        let holder = new_holder();
        let mut seen: Option<(Option<String>, Instant)> = None;
        loop {
            let current = self.get(name).await?;
            let is_free = current.as_ref().is_none_or(|lease| {
                seen.take_if(|(version, _)| *version != lease.resource_version());
                seen.get_or_insert((lease.resource_version(), Instant::now())).1.elapsed()
                    >= DURATION
            });
            if is_free {
                let since = Instant::now();
                match self.put(name, current.as_ref(), &holder, Timestamp::now(), DURATION).await {
                    Ok(()) => {
                        return Ok(Held { leases: self.clone(), name: name.into(), holder, since });
                    }
                    Err(StoreError::Conflict) => {}
                    Err(error) => return Err(error),
                }
            }
            tokio::time::sleep(poll).await;
        }
    }

    pub async fn get(&self, name: &str) -> Result<Option<Lease>, StoreError> {
        call(self.0.get_opt(name)).await
    }

    /// Writes a Lease, provided that it is still as it was `seen`.
    pub async fn put(
        &self,
        name: &str,
        seen: Option<&Lease>,
        holder: &str,
        renewed: Timestamp,
        duration: Duration,
    ) -> Result<(), StoreError> {
        self.write(&held_by(name, seen, holder, renewed, duration)).await
    }

    /// Writes a Lease that no other process writes, with a label and an annotation.
    pub async fn renew_own(
        &self,
        name: &str,
        holder: &str,
        label: &str,
        (key, value): (&str, String),
    ) -> Result<(), StoreError> {
        let seen = self.get(name).await?;
        let mut lease = held_by(name, seen.as_ref(), holder, Timestamp::now(), DURATION);
        lease.labels_mut().insert(label.to_owned(), "true".to_owned());
        lease.annotations_mut().insert(key.to_owned(), value);
        self.write(&lease).await
    }

    async fn write(&self, lease: &Lease) -> Result<(), StoreError> {
        let options = PostParams::default();
        match lease.resource_version() {
            Some(_) => call(self.0.replace(&lease.name_any(), &options, lease)).await.map(drop),
            None => call(self.0.create(&options, lease)).await.map(drop),
        }
    }

    pub async fn list(&self, label: &str) -> Result<Vec<Lease>, StoreError> {
        Ok(call(self.0.list(&ListParams::default().labels(label))).await?.items)
    }

    /// Deletes a Lease if `holder` has it.
    pub async fn release(&self, name: &str, holder: &str) -> Result<(), StoreError> {
        match self.get(name).await?.filter(|lease| holder_of(lease) == Some(holder)) {
            Some(lease) => self.delete(&lease).await,
            None => Ok(()),
        }
    }

    /// Removes spent keys, and locks whose holder died after its identity was gone.
    pub async fn collect_garbage(&self) -> Result<(), StoreError> {
        for lease in self.list(LABEL).await? {
            if is_older_than_a_key(&lease) {
                self.delete(&lease).await?;
            }
        }
        Ok(())
    }

    async fn delete(&self, lease: &Lease) -> Result<(), StoreError> {
        let unchanged =
            Preconditions { resource_version: lease.resource_version(), uid: lease.uid() };
        let options = DeleteParams::default().preconditions(unchanged);
        match call(self.0.delete(&lease.name_any(), &options).map(gone_is_fine)).await {
            Err(StoreError::Conflict) => Ok(()),
            outcome => outcome,
        }
    }
}

fn held_by(
    name: &str,
    seen: Option<&Lease>,
    holder: &str,
    renewed: Timestamp,
    duration: Duration,
) -> Lease {
    Lease {
        metadata: seen.map(|lease| lease.metadata.clone()).unwrap_or_else(|| ObjectMeta {
            name: Some(name.to_owned()),
            labels: Some([(LABEL.to_owned(), "true".to_owned())].into()),
            ..ObjectMeta::default()
        }),
        spec: Some(LeaseSpec {
            holder_identity: Some(holder.to_owned()),
            renew_time: Some(MicroTime(renewed)),
            lease_duration_seconds: duration.as_secs().try_into().ok(),
            ..LeaseSpec::default()
        }),
    }
}

/// A name that says where a holder runs, and that no other has.
pub fn new_holder() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "regiond".to_owned());
    format!("{host}_{}_{:08x}", std::process::id(), fastrand::u32(..))
}

pub fn holder_of(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref()
}

pub fn is_older_than_a_key(lease: &Lease) -> bool {
    let renewed = lease.spec.as_ref().and_then(|spec| spec.renew_time.as_ref());
    renewed.is_none_or(|time| later(time.0, KEY_LIFETIME) <= Timestamp::now())
}

/// A Lease that this process has taken.
pub struct Held {
    leases: Leases,
    name: String,
    holder: String,
    since: Instant,
}

impl Held {
    /// Whether the Lease is still ours.
    async fn renew(&self) -> Result<bool, StoreError> {
        let current = self.leases.get(&self.name).await?;
        if current.as_ref().and_then(holder_of) != Some(&self.holder) {
            return Ok(false);
        }
        let renew =
            self.leases.put(&self.name, current.as_ref(), &self.holder, Timestamp::now(), DURATION);
        renew.await.map(|()| true)
    }
}

#[async_trait]
impl Lock for Held {
    async fn lost(&self) {
        let mut deadline = self.since + GIVE_UP_AFTER;
        // The deadline comes first, so that a process which wakes from a freeze does nothing more.
        while Instant::now() < deadline {
            let attempt = async {
                tokio::time::sleep(RENEW_EVERY).await;
                (Instant::now(), self.renew().await)
            };
            match tokio::time::timeout_at(deadline, attempt).await {
                Ok((started, Ok(true))) => deadline = started + GIVE_UP_AFTER,
                Ok((_, Err(_))) => {}
                Ok((_, Ok(false))) | Err(_) => return,
            }
        }
    }

    async fn release(&self) {
        if let Err(error) = self.leases.release(&self.name, &self.holder).await {
            tracing::warn!(lease = self.name, %error, "Lease not released; it will lapse");
        }
    }
}
