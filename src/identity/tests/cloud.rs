//! A cloud in memory that has room for one identity, and can lose any one reply.
//!
//! It is for the order of the steps. What real services do is for the end-to-end tests.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};

use crate::domain::deletion::{Item, Resource};
use crate::domain::gpu_limits::ClassLimits;
use crate::domain::identity::{Credential, Identity, Mark, Part, Realm, Tag};
use crate::domain::network::Network;
use crate::domain::quota::{QuotaChange, Quotas};
use crate::domain::region::{IdentityPolicy, WantedRole};
use crate::domain::suspension::{Selection, TtlChange};
use crate::domain::usage::{Action, Sighting};
use crate::ports::{
    Adoptable, CloudError, CloudRole, Found, Issued, Login, ProjectAccess, ServerRecords,
    TaggedResource, Tenancy, Tenant,
};

type Outcome<T> = Result<T, CloudError>;

#[derive(Clone, Default)]
pub struct FakeCloud(Arc<Mutex<State>>);

#[derive(Default)]
pub struct State {
    /// Whether each exists, and is enabled.
    pub project: Option<bool>,
    pub user: Option<bool>,
    /// Their names, which are also their IDs.
    pub credentials: Vec<String>,
    pub resources: Vec<Resource>,
    /// Each write so far, and whether a credential worked after it.
    pub writes: Vec<(&'static str, bool)>,
    /// The next write of this name fails. A refusal has no effect, and any other failure has.
    pub fault: Option<(&'static str, CloudError)>,
    /// What happens during the next survey of a project.
    pub meanwhile: Option<BoxFuture<'static, ()>>,
}

impl State {
    pub fn has_access(&self) -> bool {
        self.project == Some(true) && self.user == Some(true) && !self.credentials.is_empty()
    }

    fn part(&mut self, part: Part) -> &mut Option<bool> {
        match part {
            Part::Project => &mut self.project,
            Part::User => &mut self.user,
        }
    }
}

impl FakeCloud {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    fn write<T>(&self, name: &'static str, change: impl FnOnce(&mut State) -> T) -> Outcome<T> {
        let mut state = self.state();
        let fault = state.fault.take_if(|(faulty, _)| *faulty == name).map(|(_, error)| error);
        if let Some(refusal) = fault.clone().filter(CloudError::is_refusal) {
            return Err(refusal);
        }
        let outcome = change(&mut state);
        let has_access = state.has_access();
        state.writes.push((name, has_access));
        fault.map_or(Ok(outcome), Err)
    }
}

fn login() -> Login {
    Login { user_id: "user".to_owned(), password: "password".into() }
}

#[async_trait]
impl Tenancy for FakeCloud {
    async fn realm(&self) -> Outcome<Realm> {
        Ok(Realm::default())
    }

    async fn holds(&self, _: &Mark, _: &Identity) -> Outcome<bool> {
        Ok(true)
    }

    async fn check_account(&self) -> Outcome<()> {
        Ok(())
    }

    async fn probe(&self, _: &IdentityPolicy) -> Outcome<()> {
        Ok(())
    }

    fn distrust_probe(&self) {}

    async fn resolve_roles(&self, _: &[WantedRole]) -> Outcome<Vec<CloudRole>> {
        Ok(Vec::new())
    }

    async fn adoptable(&self, id: &str) -> Outcome<Result<Adoptable, String>> {
        Ok(Ok(Adoptable { name: id.to_owned(), mark: None }))
    }

    async fn unmark(&self, _: Part, _: &str, _: &Mark) -> Outcome<()> {
        self.write("unmark", |_| ())
    }

    async fn limit_gpus(&self, _: &str, _: &ClassLimits) -> Outcome<Option<String>> {
        self.write("GPU limits", |_| None)
    }

    async fn check_gpu_limits(&self, _: &str, _: &ClassLimits) -> Outcome<Option<String>> {
        Ok(None)
    }

    fn server_records(&self, _: &str) -> Box<dyn ServerRecords> {
        Box::new(self.clone())
    }

    async fn ensure_project(&self, _: &Mark, _: &Identity) -> Outcome<String> {
        self.write("project", |state| *state.project.get_or_insert(true))
            .map(|_| "project".to_owned())
    }

    async fn ensure_user(&self, _: &Mark) -> Outcome<Login> {
        self.write("user", |state| *state.user.get_or_insert(true)).map(|_| login())
    }

    async fn reset_password(&self, _: &str) -> Outcome<Login> {
        self.write("password", |_| login())
    }

    async fn grant(&self, _: &str, _: &str, _: &[CloudRole]) -> Outcome<Vec<String>> {
        self.write("grant", |_| Vec::new())
    }

    async fn retag(&self, _: &str, _: &Mark, _: &[Tag], _: &[Tag]) -> Outcome<()> {
        self.write("tags", |_| ())
    }

    async fn set_quotas(&self, _: &str, _: Quotas) -> Outcome<()> {
        self.write("quotas", |_| ())
    }

    async fn reset_quotas(&self, _: &str, _: Quotas) -> Outcome<()> {
        self.write("reset quotas", |_| ())
    }

    async fn quota_changes(&self, _: &str, _: Quotas) -> Outcome<Vec<QuotaChange>> {
        Ok(Vec::new())
    }

    fn sign_in(&self, _: Login, _: Option<&str>) -> Box<dyn Tenant> {
        Box::new(self.clone())
    }

    async fn find(&self, part: Part, _: &Mark, _: Option<&str>) -> Outcome<Option<Found>> {
        Ok(self.state().part(part).map(|enabled| Found { id: part.to_string(), enabled }))
    }

    async fn survey(&self) -> Outcome<Vec<TaggedResource>> {
        Ok(Vec::new())
    }

    async fn publish_ttl(&self, _: &str, _: &Mark, _: TtlChange) -> Outcome<()> {
        self.write("ttl", |_| ())
    }

    async fn published_ttl(&self, _: &str) -> Outcome<Option<TtlChange>> {
        Ok(None)
    }

    async fn set_enabled(&self, part: Part, _: &str, enabled: bool) -> Outcome<()> {
        self.write(if enabled { "enable" } else { "disable" }, |state| {
            *state.part(part) = Some(enabled)
        })
    }

    async fn outwait_revocation(&self) {}

    async fn enter(&self, _: &str, _: &[CloudRole]) -> Outcome<Box<dyn ProjectAccess>> {
        Ok(Box::new(self.clone()))
    }

    async fn clear_quotas(&self, _: &str) -> Outcome<()> {
        self.write("clear quotas", |_| ())
    }

    async fn enter_as_user(&self, _: &Mark, _: &str) -> Outcome<Box<dyn ProjectAccess>> {
        Ok(Box::new(Self::default()))
    }

    async fn delete(&self, part: Part, _: &str, _: &Mark) -> Outcome<()> {
        match part {
            Part::Project => self.write("delete project", |state| state.project = None),
            Part::User => self.write("delete user", |state| state.user = None),
        }
    }
}

#[async_trait]
impl Tenant for FakeCloud {
    async fn roles(&self) -> Outcome<Vec<String>> {
        Ok(Vec::new())
    }

    async fn external_networks(&self) -> Outcome<Vec<Network>> {
        Ok(Vec::new())
    }

    async fn ensure_server_group(&self, _: &str, _: &str) -> Outcome<String> {
        self.write("server group", |_| "group".to_owned())
    }

    async fn issue_credential(
        &self,
        name: &str,
        _: Option<Timestamp>,
        _: Option<&str>,
    ) -> Outcome<Issued> {
        self.write("credential", |state| state.credentials.push(name.to_owned()))?;
        Ok(Issued {
            id: name.to_owned(),
            clouds_yaml: "".into(),
            cloud_conf: "".into(),
            ca_bundle: None,
        })
    }

    async fn credentials(&self, created: Timestamp) -> Outcome<Vec<Credential>> {
        let credential =
            |id: &String| Credential { id: id.clone(), created, expires: None, replaced: None };
        Ok(self.state().credentials.iter().map(credential).collect())
    }

    async fn delete_credentials(&self, doomed: &Selection) -> Outcome<()> {
        self.write("revoke", |state| state.credentials.retain(|id| !doomed.has(id)))
    }
}

#[async_trait]
impl ServerRecords for FakeCloud {
    async fn list(&self, _: Timestamp) -> Outcome<Vec<Sighting>> {
        Ok(Vec::new())
    }

    async fn is_settled(&self) -> Outcome<bool> {
        Ok(true)
    }

    async fn actions(&self, _: &Sighting) -> Outcome<Vec<Action>> {
        Ok(Vec::new())
    }

    async fn extra_specs(&self, _: &Sighting) -> Outcome<Option<BTreeMap<String, String>>> {
        Ok(None)
    }
}

#[async_trait]
impl ProjectAccess for FakeCloud {
    async fn survey(&self) -> Outcome<Vec<Resource>> {
        let meanwhile = self.state().meanwhile.take();
        if let Some(meanwhile) = meanwhile {
            meanwhile.await;
        }
        Ok(self.state().resources.clone())
    }

    async fn remove(&self, doomed: &[Item], removed: &mut Vec<Item>) -> Outcome<()> {
        self.write("remove", |state| {
            state.resources.retain(|resource| !doomed.contains(&resource.item))
        })?;
        removed.extend_from_slice(doomed);
        Ok(())
    }

    fn server_records(&self) -> Option<Box<dyn ServerRecords>> {
        Some(Box::new(self.clone()))
    }

    async fn leave(&self) -> Outcome<()> {
        Ok(())
    }
}
