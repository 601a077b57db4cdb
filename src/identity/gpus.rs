//! An identity's GPU quota: granting one, and having the cloud enforce it where it can.

use super::job::Job;
use super::{Error, Identities};
use crate::catalog::Region;
use crate::domain::gpu_limits::ClassLimits;
use crate::domain::gpu_quota::GpuQuota;
use crate::domain::identity::Identity;
use crate::domain::limits::Limits;
use crate::domain::text::{enumerate, excerpt};

/// The quota for an identity that asks for `asked` in `region`.
pub fn grant(
    region: &Region,
    limits: &Limits,
    asked: Option<GpuQuota>,
) -> Result<Option<GpuQuota>, Error> {
    let Some(quota) = limits.settle(asked).map_err(Error::InvalidRequest)? else { return Ok(None) };
    let policy = &region.cloud()?.settings.identities.gpus;
    policy.check(&quota, limits.gpus.is_some()).map_err(Error::InvalidRequest)?;

    let mut known =
        Vec::from_iter(region.snapshot()?.gpu_flavors.iter().map(|it| it.model.as_str()));
    known.sort_unstable();
    known.dedup();
    if let Some(model) =
        quota.models().find(|model| !known.iter().any(|it| it.eq_ignore_ascii_case(model)))
    {
        let known = if known.is_empty() { "none".to_owned() } else { enumerate(&known) };
        let message =
            format!("this region has no GPU of the model {:?}; it has {known}", excerpt(model));
        return Err(Error::InvalidRequest(message));
    }
    Ok(Some(quota))
}

/// A project that is in use must not get the usual quota of none by an oversight.
pub fn stated(limits: &Limits, asked: Option<GpuQuota>) -> Result<Option<GpuQuota>, Error> {
    let fix = "the organization has a limit on GPUs, so also give the identity's gpus quota";
    match limits.gpus.is_some() && asked.is_none() {
        true => Err(Error::InvalidRequest(fix.to_owned())),
        false => Ok(asked),
    }
}

fn class_limits(region: &Region, quota: &GpuQuota) -> Result<ClassLimits, Error> {
    let tracked = region.capacity()?.tracked_classes.as_deref();
    Ok(ClassLimits::of(quota, &region.snapshot()?.gpu_flavors, tracked))
}

impl Job {
    /// Has Nova enforce a quota. Returns why it cannot, if so.
    pub async fn limit_gpus(
        &self,
        project_id: &str,
        quota: &GpuQuota,
    ) -> Result<Option<String>, Error> {
        Ok(self.tenancy.limit_gpus(project_id, &class_limits(&self.region, quota)?).await?)
    }
}

impl Identities {
    /// Why Nova no longer enforces a quota that it did. `None` also while Placement cannot be read.
    pub(super) async fn lapse_of_enforcement(
        &self,
        record: &Identity,
        project_id: &str,
    ) -> Result<Option<String>, Error> {
        let region = self.region_of(record)?;
        let Some(quota) = record.gpus.quota.as_ref().filter(|_| record.gpus.enforced) else {
            return Ok(None);
        };
        if region.capacity()?.tracked_classes.is_none() {
            return Ok(None);
        }
        Ok(region
            .cloud()?
            .tenancy
            .check_gpu_limits(project_id, &class_limits(&region, quota)?)
            .await?)
    }
}
