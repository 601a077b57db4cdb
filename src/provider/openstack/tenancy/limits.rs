//! Keystone's unified limits, which a Nova can use in place of its own quotas.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use crate::domain::quota::Quotas;
use crate::ports::CloudError;
use crate::provider::openstack::client::call::{Call, Error, Service};
use crate::provider::openstack::client::session::Session;

pub const SERVERS: &str = "servers";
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

    /// Whether Nova would show these cores by default, while it allows other dedicated ones.
    pub fn would_hide_dedicated(&self, quotas: Quotas) -> bool {
        let cores = quotas.cores.map(i64::from);
        let default = |name| self.registered.get(name).copied();
        default(CORES) == cores && default(DEDICATED_CORES).is_some_and(|it| Some(it) != cores)
    }

    /// Keystone checks its policy before it looks for the limit, so this changes nothing.
    pub async fn probe(&self, quotas: Quotas) -> Result<(), Error> {
        self.named(quotas)?;
        // Keystone applies its policy first, and only then finds that there is no such project.
        let nobody = uuid::Uuid::new_v4().simple().to_string();
        match self.create(&nobody, CORES, 0).await {
            Err(error) if error.is(400) || error.is(404) => Ok(()),
            outcome => outcome,
        }
    }

    /// Only a session in the project, such as `inside`, can list the limits that it has.
    pub async fn set(
        &self,
        inside: &Session,
        project_id: &str,
        quotas: Quotas,
    ) -> Result<(), Error> {
        let wanted =
            self.named(quotas)?.into_iter().map(|(name, amount)| (name.to_owned(), amount));
        self.set_named(inside, project_id, &Vec::from_iter(wanted)).await
    }

    pub async fn set_named(
        &self,
        inside: &Session,
        project_id: &str,
        wanted: &[(String, i64)],
    ) -> Result<(), Error> {
        let existing = self.of_project(inside, project_id).await?;
        for (name, amount) in wanted {
            match existing.iter().find(|limit| limit.resource_name == *name) {
                Some(limit) if limit.resource_limit == *amount => {}
                Some(limit) => self.change(&limit.id, *amount).await?,
                None => self.create(project_id, name, *amount).await?,
            }
        }
        Ok(())
    }

    /// Each registered limit, as it stands for a project.
    pub async fn in_force(
        &self,
        inside: &Session,
        project_id: &str,
    ) -> Result<BTreeMap<String, i64>, Error> {
        let own = self.of_project(inside, project_id).await?.into_iter();
        Ok(self
            .registered
            .clone()
            .into_iter()
            .chain(own.map(|it| (it.resource_name, it.resource_limit)))
            .collect())
    }

    /// Sets those that regiond can set, and `kept` lacks, to their defaults.
    pub async fn reset(
        &self,
        inside: &Session,
        project_id: &str,
        kept: Quotas,
    ) -> Result<(), Error> {
        for limit in self.of_project(inside, project_id).await? {
            let is_spare = by_name(kept).contains(&(limit.resource_name.as_str(), None));
            match self.registered.get(&limit.resource_name) {
                Some(&default) if is_spare && default != limit.resource_limit => {
                    self.change(&limit.id, default).await?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The limits that stand for `quotas`.
    fn named(&self, quotas: Quotas) -> Result<Vec<(&'static str, i64)>, CloudError> {
        let set = by_name(quotas).into_iter().filter_map(|(name, it)| Some((name, it?.into())));
        let (known, unknown): (Vec<_>, Vec<_>) =
            set.partition(|it| self.registered.contains_key(it.0));
        match unknown.iter().find(|(name, _)| *name != DEDICATED_CORES) {
            None => Ok(known),
            Some((name, _)) => Err(CloudError::Refused(format!(
                "Nova uses Keystone's unified limits, and {name} has no registered limit there; a \
                 cloud admin must register one, or else remove that quota from identity.quotas"
            ))),
        }
    }

    async fn create(&self, project_id: &str, name: &str, amount: i64) -> Result<(), Error> {
        let limit = json!({
            "project_id": project_id, "service_id": self.service_id,
            "region_id": self.region_id, "resource_name": name, "resource_limit": amount,
        });
        self.send(Service::Keystone.post(&["limits"], json!({"limits": [limit]}))).await
    }

    async fn change(&self, id: &str, amount: i64) -> Result<(), Error> {
        self.send(
            Service::Keystone.patch(&["limits", id], json!({"limit": {"resource_limit": amount}})),
        )
        .await
    }

    async fn send(&self, call: Call) -> Result<(), Error> {
        self.session.send(&call).await.map(drop).map_err(|error| error.advise(403, NEEDS_ROLE))
    }

    async fn of_project(&self, inside: &Session, project_id: &str) -> Result<Vec<Limit>, Error> {
        self.list(
            inside,
            Service::Keystone.get(&["limits"]).query("project_id", project_id),
            "limits",
        )
        .await
    }

    async fn list(&self, session: &Session, call: Call, key: &str) -> Result<Vec<Limit>, Error> {
        let mut limits: Vec<Limit> =
            session.list(&call.query("service_id", &self.service_id), key).await?;
        limits.retain(|limit| limit.region_id == self.region_id);
        Ok(limits)
    }
}

fn by_name(Quotas { instances, cores, ram }: Quotas) -> [(&'static str, Option<u32>); 4] {
    [(SERVERS, instances), (CORES, cores), (DEDICATED_CORES, cores), (RAM, ram)]
}
