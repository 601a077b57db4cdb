//! Identities that a manifest asks for. Their credential goes to a Secret instead of a caller.

use std::sync::Arc;

use jiff::Timestamp;

use super::credentials::AtCap;
use super::job::Job;
use super::{Actor, Change, Error, Identities, Order};
use crate::domain::identity::Identity;
use crate::domain::upkeep::{self, Rotation, Upkeep};
use crate::ports::{Delivery, Issued};

/// What a manifest asks for.
pub struct Declared {
    pub id: String,
    pub region: String,
    pub order: Order,
    pub rotation: Option<Rotation>,
    pub delivery: Box<dyn Delivery>,
}

impl Identities {
    /// Takes the next step that a declared identity needs, if any.
    pub async fn uphold(self: &Arc<Self>, declared: Declared) -> Result<(), Error> {
        let this = self.clone();
        self.detach(async move { this.exclusively(&declared.id, this.take_step(&declared)).await })
            .await
    }

    async fn take_step(&self, declared: &Declared) -> Result<(), Error> {
        // First, so that nothing is made for a Secret that we may not write.
        let delivered = declared.delivery.current().await?;
        let record = self.store.get(&declared.id).await?;
        if record.as_ref().is_some_and(|record| !record.declared) {
            let mend =
                "this identity was made through the API, and has no Secret; remove spec.secretName";
            return Err(Error::InvalidRequest(mend.to_owned()));
        }
        let step = upkeep::next(
            record.as_ref(),
            delivered.as_deref(),
            declared.rotation,
            Timestamp::now(),
        );
        let Some(step) = step else { return Ok(()) };

        let actor = Actor::daemon();
        let mut change = Change::new(step.into(), &declared.region, Some(&declared.id));
        let work = async {
            let (record, roles) = match record {
                Some(record) => (record, None),
                None => {
                    let unknown = || Error::UnknownRegion(declared.region.clone());
                    let region = self.catalog.get(&declared.region).ok_or_else(unknown)?;
                    let (record, roles) =
                        self.admit(&actor.caller, &region, &declared.order).await?;
                    let record = Identity { id: declared.id.clone(), declared: true, ..record };
                    (self.store.insert(record).await?, Some(roles))
                }
            };
            let mut job = self.job(record).await?;
            let issued = match step {
                Upkeep::Create => job.provision_or_undo(roles, None, &mut change.report).await?,
                Upkeep::Rotate => {
                    job.reissue(None, AtCap::RevokeOldest { except: delivered.as_deref() }).await?
                }
                Upkeep::Revoke(before) => {
                    let older = job.record.credentials.iter().take(before);
                    return job.revoke(older.map(|it| it.id.clone()).collect()).await;
                }
            };
            change.credential = Some(issued.id.clone());
            job.deliver(&*declared.delivery, &issued).await
        };
        let outcome = work.await;
        self.audit(&actor, change, outcome)
    }
}

impl Job {
    /// Credentials that never arrive must not pile up, or they would push out the one in use.
    async fn deliver(&mut self, delivery: &dyn Delivery, issued: &Issued) -> Result<(), Error> {
        let Err(error) = delivery.deliver(issued).await else { return Ok(()) };
        // If this cannot be told either, the credential may be in use, and must stay.
        if delivery.current().await?.as_ref() == Some(&issued.id) {
            return Ok(());
        }
        self.revoke(vec![issued.id.clone()]).await?;
        Err(error.into())
    }
}
