//! The steps in the cloud that make an identity. Each can be repeated.

use std::time::Duration;

use jiff::Timestamp;

use super::Error;
use super::credentials::AtCap;
use super::job::Job;
use crate::domain::deletion::Report;
use crate::domain::network::NONE_SELECTED;
use crate::domain::roles;
use crate::ports::{CloudError, CloudRole, Issued, Tenant};

impl Job {
    /// A refusal is undone at once. Any other failure is left for a retry, or for
    /// `--abandon-after`: a call that timed out may still land, and would outlive a hasty rollback.
    pub(super) async fn provision_or_undo(
        &mut self,
        roles: Option<Vec<CloudRole>>,
        credential_ttl: Option<Duration>,
        report: &mut Report,
    ) -> Result<Issued, Error> {
        let outcome = self.provision(roles, credential_ttl).await;
        if matches!(&outcome, Err(Error::Cloud(_))) {
            self.tenancy.distrust_probe();
        }
        match &outcome {
            Ok(_) => {}
            Err(refusal @ Error::Cloud(cause)) if cause.is_refusal() && !self.record.declared => {
                if let Err(error) = self.roll_back(report).await {
                    tracing::warn!(identity = self.record.id, %error, "rollback will be retried");
                    self.note_failure(refusal).await;
                }
            }
            Err(error) => self.note_failure(error).await,
        }
        outcome
    }

    /// The steps. `roles` are given on a first attempt, and looked up again on a later one.
    async fn provision(
        &mut self,
        roles: Option<Vec<CloudRole>>,
        credential_ttl: Option<Duration>,
    ) -> Result<Issued, Error> {
        let is_resumed = roles.is_none();
        let roles = match roles {
            Some(roles) => roles,
            None => {
                self.record.attempted = Some(Timestamp::now());
                self.record.failure = None;
                self.save().await?;
                self.settings.identities.check_roles().map_err(CloudError::Refused)?;
                self.tenancy.resolve_roles(&self.settings.identities.roles).await?
            }
        };
        let tenant = self.ensure_project_and_user(&roles).await?;
        self.check_implied_roles(&*tenant).await?;
        // A manifest that is applied again after a restore adopts a user that has credentials.
        if is_resumed || self.record.declared {
            self.sync_credentials(&*tenant).await?;
        }
        let plan = self.plan_credential(AtCap::RevokeOldest { except: None })?;
        self.save().await?;

        self.equip(&*tenant).await?;
        // Last, because an identity that has a credential can no longer be rolled back.
        let minted = plan.carry_out(&*tenant, &self.record, credential_ttl).await?;
        self.record_issue(&plan, minted).await
    }

    async fn check_implied_roles(&self, tenant: &dyn Tenant) -> Result<(), CloudError> {
        let source = format!("one of {}", self.record.roles.join(", "));
        let held = tenant.roles().await?;
        roles::check_implied(&source, held.iter().map(String::as_str)).map_err(CloudError::Refused)
    }

    /// Gives the project its quotas, its server group and its external network.
    async fn equip(&mut self, tenant: &dyn Tenant) -> Result<(), Error> {
        if let Some(project_id) = &self.record.project_id
            && !self.record.quotas.is_empty()
        {
            self.tenancy.set_quotas(project_id, self.record.quotas).await?;
        }
        if let (Some(project_id), Some(quota)) = (&self.record.project_id, &self.record.gpus.quota)
        {
            let gap = self.limit_gpus(project_id, quota).await?;
            self.record.gpus.set_gap(gap);
        }
        let (name, policy) = (self.mark.name(), &self.settings.identities.server_group_policy);
        let (group, network) =
            tokio::join!(tenant.ensure_server_group(&name, policy), self.usable_network(tenant));
        self.record.server_group_id = Some(group?);
        self.record.external_network_id = network?;
        Ok(())
    }

    /// The listing is the service project's, which may have a network of its own.
    async fn usable_network(&self, tenant: &dyn Tenant) -> Result<Option<String>, CloudError> {
        let policy = &self.settings.networks;
        if self.record.external_network_id.is_none() && !policy.is_selective() {
            return Ok(None);
        }
        match policy.select(&tenant.external_networks().await?).into_iter().next() {
            None if policy.is_selective() => Err(CloudError::Refused(NONE_SELECTED.to_owned())),
            first => Ok(first.map(|network| network.id)),
        }
    }

    /// Makes or adopts both, grants `roles`, and notes all that in the record without storing it.
    pub(super) async fn ensure_project_and_user(
        &mut self,
        roles: &[CloudRole],
    ) -> Result<Box<dyn Tenant>, Error> {
        // Not `try_join`: a call dropped in flight could land after the rollback has looked.
        let (project_id, login) = tokio::join!(
            self.tenancy.ensure_project(&self.mark, &self.record),
            self.tenancy.ensure_user(&self.mark),
        );
        let (project_id, login) = (project_id?, login?);
        self.record.roles = self.tenancy.grant(&project_id, &login.user_id, roles).await?;
        self.record.user_id = Some(login.user_id.clone());
        let project_id = self.record.project_id.insert(project_id);
        Ok(self.tenancy.sign_in(login, Some(project_id)))
    }
}
