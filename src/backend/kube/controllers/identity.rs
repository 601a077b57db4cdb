//! Identities that are applied by hand or by GitOps.
//!
//! The reflectors only say which of them may need something. The work then reads the truth, under the
//! identity's lock.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::{Api, Resource, ResourceExt};

use crate::backend::kube::secret::{OwnedSecret, address_version};
use crate::backend::kube::{Cluster, objects};
use crate::catalog::Catalog;
use crate::domain::rotation::{self, Rotation};
use crate::domain::text::fingerprint;
use crate::identity::{CreateRequest, Declared, Error, Identities, parse_ttl};
use crate::manifest::NAME_LABEL;
use crate::manifest::identity::{HAND_SET, Identity, IdentitySpec, RotationSpec};
use crate::ports::StoreError;
use crate::support::periodic;
use crate::wire::identity::IdentityRequest;

const PERIOD: Duration = Duration::from_millis(500);
/// Each rotation ends the cluster's tokens.
const SHORTEST_INTERVAL: Duration = Duration::from_hours(1);
/// Time for a person to copy a new `cloud.conf` into its cluster.
const USUAL_GRACE: Duration = Duration::from_hours(24);

/// An Identity's name, and its circumstances. When those change, a failure is retried at once.
type Need = (String, String);

impl Cluster {
    pub async fn reconcile_declared(
        &self,
        catalog: &Catalog,
        identities: &Arc<Identities>,
    ) -> Infallible {
        let due = || async { self.needs(catalog) };
        periodic::run(PERIOD, due, |(name, _)| self.reconcile(name, catalog, identities)).await
    }

    fn needs(&self, catalog: &Catalog) -> Option<BTreeSet<Need>> {
        let secrets = self.secrets.get(&self.namespace)?.objects().ok()?;
        let all = self.store.reflector.objects().ok().filter(|_| catalog.is_loaded())?;
        let need = |object: &Identity| {
            let record = objects::record(object);
            let is_settled = objects::problem(object).is_none();
            if is_settled && is_the_apis(object) || object.metadata.deletion_timestamp.is_some() {
                return None;
            }
            let region = catalog.get(&object.spec.region);
            let secret = object.spec.secret_name.as_ref().and_then(|name| secrets.get(name));
            let own = secret.filter(|secret| secret.controller == object.uid());
            let delivered =
                own.and_then(|secret| secret.credential(&address_version(region.as_deref())));
            let has_step = rotation(&object.spec.rotation).map_or(true, |rotation| {
                rotation::next(record.as_ref(), delivered, rotation, Timestamp::now()).is_some()
            });
            let is_edited = order(object).map_or(true, |order| {
                record.as_ref().is_some_and(|record| order.amendment(record).is_some())
            });
            let is_due = has_step || is_edited;
            let region = region.map(|it| (it.generation(), it.status().0));
            // regiond itself writes the rest of the spec.
            let spec = IdentitySpec { openstack: None, ..object.spec.clone() };
            let asked = (object.uid(), spec, object.labels().get(NAME_LABEL));
            let circumstances = format!("{asked:?} {region:?} {}", secret.is_some());
            (is_due || !is_settled || !objects::is_delivered(object))
                .then(|| (object.name_any(), fingerprint([circumstances])))
        };
        Some(all.values().filter_map(|object| need(object.as_ref().as_ref().ok()?)).collect())
    }

    /// Takes one step, and says in the resource how it went.
    async fn reconcile(
        &self,
        name: String,
        catalog: &Catalog,
        identities: &Arc<Identities>,
    ) -> bool {
        let all = self.store.reflector.objects().unwrap_or_default();
        let Some(Ok(object)) = all.get(&name).map(Arc::as_ref) else { return true };
        let outcome = match is_the_apis(object) {
            true => Ok(()),
            false => async { identities.reconcile(self.declared(object, catalog)?).await }.await,
        };
        let problem = outcome.as_ref().err().map(Error::to_string);
        let has_changed = |object: &Identity| {
            problem.as_ref() != objects::problem(object)
                || problem.is_none() && !objects::is_delivered(object)
        };
        if has_changed(object) {
            // The reflector may not have seen the last report yet.
            let report = |latest: &mut Identity| {
                (latest.uid() == object.uid() && has_changed(latest))
                    .then(|| objects::set_outcome(latest, problem.clone()))
                    .ok_or(StoreError::Conflict)
            };
            let (reason, note) =
                problem.as_deref().map_or(("Provisioned", ""), |it| ("Errored", it));
            match self.store.edit(&name, report).await {
                Ok(_) => self.publish_event("Identity", &name, object.uid(), reason, note).await,
                Err(StoreError::Conflict) => {}
                Err(error) => tracing::warn!(identity = name, %error, "Identity not updated"),
            }
        }
        outcome.is_ok()
    }

    fn declared(&self, object: &Identity, catalog: &Catalog) -> Result<Declared, Error> {
        let spec = object.spec.clone();
        let (Some(name), Some(owner)) = (spec.secret_name, object.controller_owner_ref(&())) else {
            let fix = "set spec.secretName to the Secret that should get the credential";
            return Err(Error::InvalidRequest(fix.to_owned()));
        };
        if spec.openstack.is_some() && objects::record(object).is_none() {
            return Err(Error::InvalidRequest(HAND_SET.to_owned()));
        }
        let api = Api::namespaced(self.client.clone(), &self.namespace);
        let credentials = objects::record(object).into_iter().flat_map(|record| record.credentials);
        let recorded = credentials.map(|credential| credential.id).collect();
        let address = address_version(catalog.get(&spec.region).as_deref());
        Ok(Declared {
            id: object.name_any(),
            region: spec.region,
            wanted: order(object)?,
            credential_generation: spec.credential_generation,
            rotation: rotation(&spec.rotation)?,
            delivery: Box::new(OwnedSecret { api, name, owner, recorded, address }),
        })
    }
}

/// Whether the API made it, and nobody has asked for more.
fn is_the_apis(object: &Identity) -> bool {
    object.spec.secret_name.is_none() && objects::record(object).is_some_and(|it| !it.declared)
}

fn order(object: &Identity) -> Result<CreateRequest, Error> {
    let spec = object.spec.clone();
    let request = IdentityRequest {
        name: Some(object.labels().get(NAME_LABEL).cloned().unwrap_or_else(|| object.name_any())),
        tags: spec.tags.map(|tags| tags.into_iter().map(Into::into).collect()),
        ttl: spec.ttl,
        purge: spec.purge,
        credential_ttl: None,
        quotas: spec.quotas.map(Into::into),
        tolerations: spec.tolerations,
    };
    CreateRequest::new(request, None)
}

fn rotation(spec: &Option<RotationSpec>) -> Result<Rotation, Error> {
    let interval = spec.as_ref().and_then(|spec| spec.interval.as_deref());
    let interval = parse_ttl("spec.rotation.interval", interval)?;
    let grace = spec.as_ref().and_then(|spec| spec.grace_period.as_deref());
    match (interval, parse_ttl("spec.rotation.gracePeriod", grace)?) {
        (Some(interval), _) if interval < SHORTEST_INTERVAL => Err(Error::InvalidRequest(
            "spec.rotation.interval is under an hour; write a month as 30d".to_owned(),
        )),
        (Some(interval), Some(grace)) if grace > interval => Err(Error::InvalidRequest(
            "spec.rotation.gracePeriod is longer than the interval; shorten it".to_owned(),
        )),
        (interval, grace) => {
            let usual = interval.map_or(USUAL_GRACE, |interval| interval / 2);
            Ok(Rotation { interval, grace: grace.unwrap_or(usual) })
        }
    }
}
