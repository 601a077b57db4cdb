//! The drift check's look at identities in use: what is gone, what is disabled, and which quotas changed.

use futures::StreamExt;
use parking_lot::Mutex;

use super::credentials::check_in_use;
use super::{Error, Identities};
use crate::domain::identity::{Identity, Part, Phase};
use crate::ports::{CloudError, Found, KeystoneObjects};
use crate::wire::drift::{Damaged, Unchecked};

const CONCURRENT_INSPECTIONS: usize = 4;

impl Identities {
    /// Brings each record's status up to date. `seen` is what a survey saw of each, in the same order.
    pub(super) async fn find_damage(
        &self,
        records: Vec<Identity>,
        seen: Vec<KeystoneObjects>,
    ) -> (Vec<Damaged>, Vec<Unchecked>) {
        let outage = &Mutex::new(None);
        let in_use =
            records.into_iter().zip(seen).filter(|(record, _)| record.phase == Phase::Provisioned);
        let inspections = in_use.map(|(mut record, objects)| async move {
            let outcome = self.inspect(&mut record, &objects, outage).await;
            (record, outcome)
        });
        let mut inspections = futures::stream::iter(inspections).buffered(CONCURRENT_INSPECTIONS);

        let (mut damaged, mut unchecked) = (Vec::new(), Vec::new());
        while let Some((record, outcome)) = inspections.next().await {
            match outcome {
                // It was deleted meanwhile, or is about to be.
                Err(Error::UnknownIdentity | Error::BeingDeleted | Error::Expired) => continue,
                Err(error) => {
                    unchecked.push(Unchecked { id: record.id.clone(), message: error.to_string() });
                }
                Ok(()) => {}
            }
            damaged.extend(Damaged::of(&record));
        }
        (damaged, unchecked)
    }

    async fn inspect(
        &self,
        record: &mut Identity,
        seen: &KeystoneObjects,
        outage: &Mutex<Option<CloudError>>,
    ) -> Result<(), Error> {
        let id = record.id.clone();
        let is_enabled = |found: &Option<Found>| found.as_ref().is_some_and(|it| it.enabled);
        let is_well = record.missing.is_empty() && record.disabled.is_empty();
        if !(is_well && is_enabled(&seen.project) && is_enabled(&seen.user)) {
            let confirm = async {
                let mut job = self.fresh_job(&id).await?;
                check_in_use(&job.record)?;
                job.inspect().await.map(|_| job.record)
            };
            *record = self.turns.access(&id, confirm).await?;
        }
        if (record.quotas.is_empty() && !record.gpus.enforced)
            || record.missing.contains(&Part::Project)
        {
            return Ok(());
        }
        // A service that hangs would otherwise be waited for once for each identity.
        if let Some(cause) = outage.lock().clone() {
            return Err(cause.into());
        }
        let compared = self.turns.change(&id, self.compare_quotas(&id)).await;
        if let Err(Error::Cloud(cause @ CloudError::Unreachable(_))) = &compared {
            *outage.lock() = Some(cause.clone());
        }
        *record = compared?;
        Ok(())
    }

    /// It needs the identity's turn, since it borrows a role on the project.
    async fn compare_quotas(&self, id: &str) -> Result<Identity, Error> {
        let job = self.fresh_job(id).await?;
        check_in_use(&job.record)?;
        if job.record.disabled.contains(&Part::Project) {
            return Err(Error::Disabled(Part::Project));
        }
        let Some(project_id) = &job.record.project_id else { return Ok(job.record) };
        let changes = match job.record.quotas.is_empty() {
            true => Vec::new(),
            false => job.tenancy.quota_changes(project_id, job.record.quotas).await?,
        };
        let lapse = self.lapse_of_enforcement(&job.record, project_id).await?;
        if changes == job.record.changed_quotas && lapse.is_none() {
            return Ok(job.record);
        }
        let note = |record: &mut Identity| {
            record.changed_quotas = changes;
            if lapse.is_some() {
                record.gpus.set_gap(lapse);
            }
        };
        self.edit_record(id, note).await
    }
}
