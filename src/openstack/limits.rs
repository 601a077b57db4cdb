//! Keystone's unified limits, which a Nova can use in place of its own quotas.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::call::{Call, Error, Service};
use super::session::Session;
use crate::domain::quota::Quotas;
use crate::ports::CloudError;

pub const CORES: &str = "class:VCPU";
pub const RAM: &str = "class:MEMORY_MB";
/// Nova counts dedicated CPUs apart, and does not show their limit.
const DEDICATED_CORES: &str = "class:PCPU";
const NEEDS_ROLE: &str = "Nova uses Keystone's unified limits, so the service account needs a role \
    on its own project that the policy rules identity:create_limits and identity:update_limit \
    allow; see docs/cloud.md, or else remove identity.quotas";

/// The limits of one region's Nova.
pub struct Limits<'a> {
    /// In the service account's own project. Keystone lets no domain token set a limit.
    session: &'a Session,
    service_id: String,
    region_id: Option<String>,
    /// The default of each.
    pub registered: BTreeMap<String, i64>,
}

#[derive(Deserialize)]
struct Limit {
    id: String,
    resource_name: String,
    region_id: Option<String>,
    #[serde(alias = "default_limit")]
    resource_limit: i64,
}

impl<'a> Limits<'a> {
    /// `None` if Keystone has no limit registered for that Nova.
    pub async fn of(session: &'a Session, region: &str) -> Result<Option<Self>, Error> {
        let token = session.token().await?;
        let Some((service_id, region_id)) = token.catalog.registration(Service::Nova, region)
        else {
            return Ok(None);
        };
        let mut limits = Self {
            session,
            service_id: service_id.to_owned(),
            region_id: region_id.map(str::to_owned),
            registered: BTreeMap::new(),
        };
        let call = Service::Keystone.get(&["registered_limits"]);
        let registered = limits.list(session, call, "registered_limits").await?.into_iter();
        limits.registered = registered.map(|it| (it.resource_name, it.resource_limit)).collect();
        Ok(Some(limits).filter(|limits| !limits.registered.is_empty()))
    }

    /// Only a session in the project, such as `inside`, can list the limits that it has.
    pub async fn set(
        &self,
        inside: &Session,
        project_id: &str,
        quotas: Quotas,
    ) -> Result<(), Error> {
        let dedicated = quotas.cores.filter(|_| self.registered.contains_key(DEDICATED_CORES));
        let wanted = [
            ("servers", quotas.instances),
            (CORES, quotas.cores),
            (DEDICATED_CORES, dedicated),
            (RAM, quotas.ram),
        ];
        let wanted: Vec<_> =
            wanted.into_iter().filter_map(|(name, it)| Some((name, it?))).collect();
        if let Some((name, _)) = wanted.iter().find(|it| !self.registered.contains_key(it.0)) {
            return Err(Error::from(CloudError::Refused(format!(
                "Nova uses Keystone's unified limits, and {name} has no registered limit there; a \
                 cloud admin must register one, or else remove that quota from identity.quotas"
            ))));
        }
        let call = Service::Keystone.get(&["limits"]).query("project_id", project_id);
        let existing = self.list(inside, call, "limits").await?;
        for (name, amount) in wanted {
            let call = match existing.iter().find(|limit| limit.resource_name == name) {
                Some(limit) if limit.resource_limit == i64::from(amount) => continue,
                Some(limit) => Service::Keystone
                    .patch(&["limits", &limit.id], json!({"limit": {"resource_limit": amount}})),
                None => {
                    let limit = json!({
                        "project_id": project_id, "service_id": self.service_id,
                        "region_id": self.region_id, "resource_name": name, "resource_limit": amount,
                    });
                    Service::Keystone.post(&["limits"], json!({"limits": [limit]}))
                }
            };
            self.session.send(&call).await.map_err(|error| error.advise(403, NEEDS_ROLE))?;
        }
        Ok(())
    }

    async fn list(&self, session: &Session, call: Call, key: &str) -> Result<Vec<Limit>, Error> {
        let mut limits: Vec<Limit> =
            session.list(&call.query("service_id", &self.service_id), key).await?;
        limits.retain(|limit| limit.region_id == self.region_id);
        Ok(limits)
    }
}
