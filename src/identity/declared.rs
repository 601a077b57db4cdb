//! Identities that a manifest asks for. Their credential goes to a Secret instead of a caller.

use std::sync::Arc;

use jiff::Timestamp;

use super::create::Source;
use super::credentials::AtCap;
use super::{AccessChange, Actor, Change, CreateRequest, Error, Identities};
use crate::domain::deletion::Report;
use crate::domain::identity::Identity;
use crate::domain::rotation::{self, Rotation, Step};
use crate::domain::suspension::Selection;
use crate::domain::text::enumerate;
use crate::ports::{Delivery, DeliveryError, Issued};

/// What a manifest asks for.
pub struct Declared {
    pub id: String,
    pub region: String,
    /// Who is shown as its owner, if not regiond.
    pub owner: Option<String>,
    pub wanted: CreateRequest,
    pub rotation: Rotation,
    pub credential_generation: Option<i64>,
    pub delivery: Box<dyn Delivery>,
}

/// What came of a step.
#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    /// Or none was needed.
    Made,
    /// A cluster has yet to get the new credential.
    Waiting,
}

impl Identities {
    /// Takes the next step that a declared identity needs, if any.
    pub async fn reconcile(self: &Arc<Self>, declared: Declared) -> Result<Progress, Error> {
        let this = self.clone();
        self.detach(async move { this.turns.change(&declared.id, this.take_step(&declared)).await })
            .await
    }

    async fn take_step(&self, declared: &Declared) -> Result<Progress, Error> {
        let id = &declared.id;
        // First, so that nothing is made for a Secret that we may not write.
        let delivered = declared.delivery.current().await;
        let record = self.store.get(id).await?;
        let now = Timestamp::now();
        let change = |action| Change::new(action, &declared.region, Some(id));
        // A grace period ends whatever has since become of the Secret.
        let spent = record
            .as_ref()
            .map(|it| rotation::spent(it, declared.rotation, now))
            .unwrap_or_default();
        if delivered.is_err() && !spent.is_empty() {
            self.audit(&Actor::daemon(), change("revoke"), self.revoke(id, spent).await)?;
        }
        let delivered = delivered?;
        if record.as_ref().is_some_and(|record| !record.declared) {
            let fix =
                "this identity was made through the API, and has no Secret; remove spec.secretName";
            return Err(Error::InvalidRequest(fix.to_owned()));
        }
        let mut step =
            rotation::next(record.as_ref(), delivered.as_deref(), declared.rotation, now);
        let mut idle = Ok(Progress::Made);
        // A grace period starts only once no cluster depends on the credential alone.
        if let (Some(Step::Retire(current)), Some(record)) = (&step, &record) {
            let behind = declared.delivery.clusters_behind().await;
            if !behind.as_ref().is_ok_and(Vec::is_empty) {
                let is_overdue = rotation::is_overdue(record, current, declared.rotation, now);
                idle = waiting_for(behind, is_overdue);
                step = rotation::while_undelivered(record, current, declared.rotation, now);
            }
        }
        let (change, outcome) = match step {
            Some(Step::Create) => {
                let mut change = change("create");
                let issued =
                    Box::pin(self.create_declared(declared, record, &mut change.report)).await;
                self.deliver(declared, change, issued).await
            }
            Some(Step::Rotate) => {
                let at_cap = AtCap::RevokeOldest { except: delivered.as_deref() };
                let issued = self.reissue(id, None, at_cap).await.map(|(_, issued)| issued);
                self.deliver(declared, change("rotate"), issued).await
            }
            Some(Step::Retire(current)) => {
                let retire = |record: &mut _| rotation::retire(record, &current, now);
                return self.edit_record(id, retire).await.map(|_| Progress::Made);
            }
            Some(Step::Revoke(spent)) => (change("revoke"), self.revoke(id, spent).await),
            None => match record.and_then(|record| declared.wanted.amendment(&record)) {
                Some(amendment) => {
                    let amend = Box::pin(self.amend(&Actor::daemon().caller, id, &amendment)).await;
                    (change("update"), amend.map(drop))
                }
                None => return idle,
            },
        };
        self.audit(&Actor::daemon(), change, outcome).map(|()| Progress::Made)
    }

    async fn create_declared(
        &self,
        declared: &Declared,
        record: Option<Identity>,
        report: &mut Report,
    ) -> Result<Issued, Error> {
        let (record, roles) = match record {
            Some(record) => (record, None),
            None => {
                let unknown = || Error::UnknownRegion(declared.region.clone());
                let region = self.catalog.get(&declared.region).ok_or_else(unknown)?;
                let (record, roles) = self
                    .admit(&Actor::daemon().caller, &region, &declared.wanted, Source::Manifest)
                    .await?;
                let record = Identity {
                    id: declared.id.clone(),
                    owner: declared.owner.clone().unwrap_or(record.owner),
                    declared: true,
                    credential_generation: declared.credential_generation,
                    ..record
                };
                (self.insert(&region, record).await?, Some(roles))
            }
        };
        let mut job = self.job(record).await?;
        // An edit may be the answer to a refusal. A half-made identity takes it as it is.
        if roles.is_none() {
            let quotas = job.settings.identities.quotas.grant(declared.wanted.quotas)?;
            job.record.pending_quotas |= quotas != job.record.quotas;
            job.record.quotas = quotas;
        }
        job.provision_or_undo(roles, None, report).await
    }

    /// Credentials that never arrive must not pile up, or they would push out the one in use.
    async fn deliver(
        &self,
        declared: &Declared,
        mut change: Change,
        issued: Result<Issued, Error>,
    ) -> (Change, Result<(), Error>) {
        change.credential = issued.as_ref().ok().map(|issued| issued.id.clone());
        let deliver = async {
            let (issued, delivery) = (issued?, &declared.delivery);
            let Err(error) = delivery.deliver(&issued).await else { return Ok(()) };
            // If this cannot be told either, the credential may be in use, and must stay.
            if delivery.current().await?.as_ref() == Some(&issued.id) {
                return Ok(());
            }
            self.revoke(&declared.id, vec![issued.id]).await?;
            Err(error.into())
        };
        (change, deliver.await)
    }

    async fn revoke(&self, id: &str, credentials: Vec<String>) -> Result<(), Error> {
        self.apply_to_access(id, &AccessChange::Revoke(Selection::of(credentials))).await.map(drop)
    }
}

/// A short wait is part of every rotation, so only a long one is a problem.
fn waiting_for(
    behind: Result<Vec<String>, DeliveryError>,
    is_overdue: bool,
) -> Result<Progress, Error> {
    let clusters = enumerate(&behind?);
    let problem = format!(
        "the new credential has not reached {clusters}, so the one before it is kept; check that \
         the cluster answers, and that its ClusterResourceSet has the strategy Reconcile"
    );
    if is_overdue { Err(DeliveryError(problem).into()) } else { Ok(Progress::Waiting) }
}
