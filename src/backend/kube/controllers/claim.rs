//! Binds each IdentityClaim to an Identity in regiond's own namespace, and reports how that fares.
//!
//! The Identity's own controller does the work in the cloud, and delivers the Secret.

pub mod binding;

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::StreamExt;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use serde::Deserialize;
use serde_json::json;

use self::binding::{Claim, Facts, Report, Step};
use super::{Reconciler, Triggers, finalizers, on_directory_change};
use crate::backend::Services;
use crate::backend::kube::object::Manifest;
use crate::backend::kube::reflector::Reflector;
use crate::backend::kube::{KubeBackend, objects};
use crate::manifest::claim::{IdentityClaim, IdentityClaimStatus};
use crate::manifest::identity::Identity;
use crate::manifest::{available, unavailable};
use crate::ports::StoreError;
use crate::wire::ProvisioningStatus;

/// A claim's finalizer is this, after the namespace of the regiond that bound it.
const FINALIZER: &str = ".claims.region.unikorn-cloud.org/identity";

pub struct Claims {
    pub backend: Arc<KubeBackend>,
    pub services: Services,
}

impl Reconciler for Claims {
    type Content = Manifest<IdentityClaim>;
    const CONCURRENCY: u16 = 16;

    fn reflector(&self) -> &Reflector<Self::Content> {
        &self.backend.claims
    }

    fn triggers(&self) -> Vec<Triggers> {
        let backend = self.backend.clone();
        let of_identities =
            self.backend.store.reflector.changes().into_stream().map(move |names| {
                let is_a_claims = |name: &String| name.starts_with(binding::PREFIX);
                claims_where(&backend, names.iter().any(is_a_claims), |claim| {
                    names.contains(&binding::identity_name(claim))
                })
            });
        let backend = self.backend.clone();
        // Only one that is not bound yet can be waiting for its region.
        let of_regions = self.services.catalog.changes().into_stream().map(move |regions| {
            claims_where(&backend, true, |claim| {
                claim.finalizers().is_empty()
                    && claim.content.json["spec"]["region"]
                        .as_str()
                        .is_some_and(|id| regions.contains(id))
            })
        });
        let backend = self.backend.clone();
        vec![
            of_identities.boxed(),
            of_regions.boxed(),
            on_directory_change(&self.services, move || backend.claims.names()),
        ]
    }

    async fn reconcile(&self, claim: &Claim) -> Result<Action, StoreError> {
        let finalizer = format!("{}{FINALIZER}", self.backend.namespace);
        let is_held = claim.finalizers().contains(&finalizer);
        let directory = self.services.identities.directory();
        let organization = directory.owner_of(&claim.namespace().unwrap_or_default());
        let is_anothers = claim.finalizers().iter().any(|it| it.ends_with(FINALIZER));
        if !is_held && is_anothers {
            return Ok(Action::await_change());
        }
        // Read afresh, since the claim is let go once this is seen to be gone.
        let identity = match is_held || matches!(organization, Ok(Some(_))) {
            true => self.backend.store.object(&binding::identity_name(claim)).await?,
            false => None,
        };
        let region = claim.content.json["spec"]["region"]
            .as_str()
            .and_then(|id| self.services.catalog.get(id));
        let facts = Facts {
            organization,
            identity: identity.as_ref(),
            region: region.as_deref().map(|it| (&it.meta, it.peer().is_some())),
            is_held,
        };

        let store = &self.backend.store;
        match binding::next(claim, &facts) {
            Step::Nothing => {}
            Step::Hold(wanted) => {
                if let Some(all) = finalizers(claim, &finalizer, wanted) {
                    self.reflector().patch_metadata(claim, json!({"finalizers": all})).await?;
                }
            }
            Step::Create(identity) => store.create(&identity).await?,
            Step::Edit(spec) => {
                let edit = |latest: &mut Identity| {
                    (Some(&latest.metadata.resource_version)
                        == identity.as_ref().map(|it| &it.metadata.resource_version))
                    .then(|| objects::respecify(latest, (*spec).clone()))
                    .ok_or(StoreError::Conflict)
                };
                store.edit(&binding::identity_name(claim), edit).await?;
            }
            Step::Delete(identity) => store.delete(identity).await?,
            Step::Report(report) => self.report(claim, &facts, report).await?,
        }
        Ok(Action::await_change())
    }

    fn forget(&self, _: &str) {}
}

fn claims_where(
    backend: &KubeBackend,
    may_be_any: bool,
    holds: impl Fn(&Claim) -> bool,
) -> BTreeSet<String> {
    let found = may_be_any.then(|| backend.claims.store.state_filter(|claim| holds(claim)));
    found.into_iter().flatten().map(|claim| backend.claims.name_of(&claim)).collect()
}

impl Claims {
    async fn report(
        &self,
        claim: &Claim,
        facts: &Facts<'_>,
        Report { reason, message, is_bound }: Report,
    ) -> Result<(), StoreError> {
        let before =
            IdentityClaimStatus::deserialize(&claim.content.json["status"]).unwrap_or_default();
        let organization = facts.organization.clone().ok().flatten();
        // Several installations can share a cluster, and each sees every claim.
        let is_anothers =
            before.controller.as_ref().is_some_and(|it| *it != self.backend.namespace);
        if is_anothers && organization.is_none() && !facts.is_held {
            return Ok(());
        }
        let note = Some(message.clone());
        let mut condition = match reason.as_str() {
            "Provisioned" => {
                available((ProvisioningStatus::Provisioned, note), None, &before.conditions)
            }
            reason => unavailable(reason, note, &before.conditions),
        };
        condition.observed_generation = claim.metadata.generation;
        let identity = facts.identity.filter(|_| is_bound);
        let after = IdentityClaimStatus {
            conditions: vec![condition],
            controller: Some(self.backend.namespace.clone()),
            organization: organization.map(str::to_owned),
            identity: identity.map(Identity::name_any),
            project_id: identity.and_then(|it| it.spec.openstack.as_ref()?.project_id.clone()),
        };
        if after == before {
            return Ok(());
        }
        self.reflector().patch_status(claim, json!(after)).await?;
        let is_news = before
            .conditions
            .first()
            .is_none_or(|it| (&it.reason, &it.message) != (&reason, &message));
        if is_news {
            let is_warning = matches!(reason.as_str(), "Errored" | binding::NO_ORGANIZATION);
            self.backend.publish_event(claim, is_warning, &reason, &message).await;
        }
        Ok(())
    }
}
