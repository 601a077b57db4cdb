//! Identities that are applied by hand or by GitOps.
//!
//! The mirrors only say which of them may need something. The work then reads the truth, under the
//! identity's lock.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::{Api, Resource, ResourceExt};

use super::secret::OwnedSecret;
use super::{Cluster, objects};
use crate::api::identity::IdentityRequest;
use crate::catalog::Catalog;
use crate::crd::NAME_LABEL;
use crate::crd::identity::{Identity, RotationSpec};
use crate::domain::text::fingerprint;
use crate::domain::upkeep::{self, Rotation};
use crate::identity::{Declared, Error, Identities, Order, parse_ttl, schedule};
use crate::ports::StoreError;

const PERIOD: Duration = Duration::from_millis(500);

/// An Identity's name, and its circumstances. When those change, a failure is retried at once.
type Need = (String, String);

impl Cluster {
    pub(super) async fn uphold_declared(
        &self,
        catalog: &Catalog,
        identities: &Arc<Identities>,
    ) -> Infallible {
        let due = || async { self.needs(catalog) };
        schedule::run(PERIOD, due, |(name, _)| self.uphold(name, identities)).await
    }

    fn needs(&self, catalog: &Catalog) -> Option<BTreeSet<Need>> {
        let secrets = self.secrets.get(&self.namespace)?.objects().ok()?;
        let all = self.store.mirror.objects().ok().filter(|_| catalog.is_loaded())?;
        let need = |object: &Identity| {
            let record = objects::record(object);
            let is_the_apis = object.spec.secret_name.is_none() && record.is_some();
            if is_the_apis || object.metadata.deletion_timestamp.is_some() {
                return None;
            }
            let secret = object.spec.secret_name.as_ref().and_then(|name| secrets.get(name));
            let own = secret.filter(|secret| secret.controller == object.uid());
            let delivered = own.and_then(|secret| secret.credential.as_deref());
            let is_due = rotation(&object.spec.rotation).map_or(true, |rotation| {
                upkeep::next(record.as_ref(), delivered, rotation, Timestamp::now()).is_some()
            });
            let region = catalog.get(&object.spec.region).map(|it| (it.generation, it.health().0));
            let asked = (object.uid(), &object.spec.secret_name, &object.spec.rotation);
            let circumstances = format!("{asked:?} {region:?} {}", secret.is_some());
            (is_due || objects::problem(object).is_some())
                .then(|| (object.name_any(), fingerprint([circumstances])))
        };
        Some(all.values().filter_map(|object| need(object.as_ref().as_ref().ok()?)).collect())
    }

    /// Takes one step, and says in the resource how it went.
    async fn uphold(&self, name: String, identities: &Arc<Identities>) -> bool {
        let all = self.store.mirror.objects().unwrap_or_default();
        let Some(Ok(object)) = all.get(&name).map(Arc::as_ref) else { return true };
        let outcome = async { identities.uphold(self.declared(object)?).await }.await;
        let problem = outcome.as_ref().err().map(Error::to_string);
        if problem.as_ref() != objects::problem(object) {
            let report = |latest: &mut Identity| {
                let is_same = latest.uid() == object.uid();
                is_same
                    .then(|| objects::set_problem(latest, problem.clone()))
                    .ok_or(StoreError::Conflict)
            };
            match (self.store.edit(&name, report).await, &problem) {
                (Ok(_), Some(cause)) => {
                    self.announce("Identity", &name, object.uid(), "Errored", cause).await
                }
                (Ok(_) | Err(StoreError::Conflict), _) => {}
                (Err(error), _) => tracing::warn!(identity = name, %error, "Identity not updated"),
            }
        }
        outcome.is_ok()
    }

    fn declared(&self, object: &Identity) -> Result<Declared, Error> {
        let spec = object.spec.clone();
        let (Some(name), Some(owner)) = (spec.secret_name, object.controller_owner_ref(&())) else {
            let mend = "set spec.secretName to the Secret that should get the credential";
            return Err(Error::InvalidRequest(mend.to_owned()));
        };
        let request = IdentityRequest {
            name: Some(
                object.labels().get(NAME_LABEL).cloned().unwrap_or_else(|| object.name_any()),
            ),
            tags: spec.tags,
            ttl: spec.ttl,
            credential_ttl: None,
            quotas: spec.quotas,
        };
        let api = Api::namespaced(self.client.clone(), &self.namespace);
        Ok(Declared {
            id: object.name_any(),
            region: spec.region,
            order: Order::new(request, None)?,
            rotation: rotation(&spec.rotation)?,
            delivery: Box::new(OwnedSecret { api, name, owner }),
        })
    }
}

fn rotation(spec: &Option<RotationSpec>) -> Result<Option<Rotation>, Error> {
    let interval =
        parse_ttl("spec.rotation.interval", spec.as_ref().map(|it| it.interval.as_str()))?;
    let grace = spec.as_ref().and_then(|spec| spec.grace_period.as_deref());
    match (interval, parse_ttl("spec.rotation.gracePeriod", grace)?) {
        (None, _) => Ok(None),
        (Some(interval), Some(grace)) if grace > interval => Err(Error::InvalidRequest(
            "spec.rotation.gracePeriod is longer than the interval; shorten it".to_owned(),
        )),
        (Some(interval), grace) => {
            Ok(Some(Rotation { interval, grace: grace.unwrap_or(interval / 2) }))
        }
    }
}
