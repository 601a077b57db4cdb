//! A project's GPU quota as unified limits, and whether Nova then enforces it.

use super::keystone::Keystone;
use super::limits::{Limits, SERVERS};
use super::project_access::Access;
use crate::domain::gpu_limits::ClassLimits;
use crate::domain::quota::NovaQuotas;
use crate::ports::CloudError;
use crate::provider::openstack::client::call::{Error, Service};
use crate::provider::openstack::client::session::Session;

const NO_UNIFIED_LIMITS: &str = "Nova does not use Keystone's unified limits";

/// The limits of one project. Each method returns why Nova does not enforce the quota, if it does not.
pub struct GpuLimits<'a> {
    pub keystone: &'a Keystone,
    /// The account's session in its own project.
    pub home: &'a Session,
    pub project_id: &'a str,
    pub wanted: &'a ClassLimits,
}

impl GpuLimits<'_> {
    /// Sets every limit that can be set, even where some gap remains.
    pub async fn set(&self) -> Result<Option<String>, CloudError> {
        match self.try_to_set().await {
            Err(refusal) if refusal.is(403) => Ok(Some(CloudError::from(refusal).to_string())),
            outcome => Ok(outcome?),
        }
    }

    /// It changes nothing, and takes Nova to obey limits as it did when they were set.
    pub async fn check(&self) -> Result<Option<String>, CloudError> {
        let regions = self.regions().await?;
        let inside = Access::with_role(self.keystone, self.project_id, "reader").await?.session;
        Ok(self.gap(&regions, &inside).await?)
    }

    async fn try_to_set(&self) -> Result<Option<String>, Error> {
        let regions = self.regions().await?;
        if regions.iter().all(|(_, limits)| limits.is_none()) {
            return Ok(Some(NO_UNIFIED_LIMITS.to_owned()));
        }
        let inside = Access::with_role(self.keystone, self.project_id, "reader").await?.session;
        for limits in regions.iter().filter_map(|(_, limits)| limits.as_ref()) {
            let mut known = self.named();
            known.retain(|(name, _)| limits.registered.contains_key(name));
            limits.set_named(&inside, self.project_id, &known).await?;
        }
        Ok(match (self.gap(&regions, &inside).await?, &regions[..]) {
            (None, [(_, Some(limits))]) if self.is_obeyed(limits, &inside).await? => None,
            (gap, _) => gap.or(Some(NO_UNIFIED_LIMITS.to_owned())),
        })
    }

    async fn gap(
        &self,
        regions: &[(String, Option<Limits<'_>>)],
        inside: &Session,
    ) -> Result<Option<String>, Error> {
        let limits = match regions {
            [(_, Some(limits))] => limits,
            [_, (other, _), ..] => {
                return Ok(Some(format!(
                    "the credential also works in {other}, whose Nova counts apart"
                )));
            }
            _ => return Ok(Some(NO_UNIFIED_LIMITS.to_owned())),
        };
        if self.wanted.gap.is_some() {
            return Ok(self.wanted.gap.clone());
        }
        let in_force = limits.in_force(inside, self.project_id).await?;
        let difference = |(name, wanted): (String, i64)| match in_force.get(&name) {
            None => Some(format!("{name} has no registered limit in Keystone")),
            Some(actual) if !(0..=wanted).contains(actual) => {
                Some(format!("Keystone's limit on {name} is {actual} rather than {wanted}"))
            }
            Some(_) => None,
        };
        Ok(self.named().into_iter().find_map(difference))
    }

    /// Limits can be registered long before Nova is switched over to them. It shows only its own three,
    /// so this moves one of those for a moment, and looks whether Nova follows.
    async fn is_obeyed(&self, limits: &Limits<'_>, inside: &Session) -> Result<bool, Error> {
        let Some(&before) = limits.in_force(inside, self.project_id).await?.get(SERVERS) else {
            return Ok(false);
        };
        let call = Service::Nova.get(&["os-quota-sets", self.project_id]);
        let shown = async || {
            Ok::<_, Error>(inside.fetch::<NovaQuotas>(&call, "quota_set").await?.instances)
        };
        if shown().await? != before {
            return Ok(false);
        }
        let set = async |amount| {
            limits.set_named(inside, self.project_id, &[(SERVERS.to_owned(), amount)]).await
        };
        let moved = if before < 0 || before == i64::from(i32::MAX) {
            i64::from(i32::MAX) - 1
        } else {
            before + 1
        };
        let during = async {
            set(moved).await?;
            shown().await
        }
        .await;
        set(before).await?;
        Ok(during? == moved)
    }

    fn named(&self) -> Vec<(String, i64)> {
        self.wanted
            .by_class
            .iter()
            .map(|(class, count)| (format!("class:{class}"), (*count).into()))
            .collect()
    }

    /// Each region that has a Nova, the Region's own first.
    async fn regions(&self) -> Result<Vec<(String, Option<Limits<'_>>)>, Error> {
        let mut regions = Vec::new();
        for (region, _) in
            self.home.token().await?.catalog.everywhere(Service::Nova, self.home.address())?
        {
            let limits = Limits::of(self.home, &region).await?;
            regions.push((region, limits));
        }
        Ok(regions)
    }
}
