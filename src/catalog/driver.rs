//! A [`Provider`] with its types erased, so that regions of every kind fit in one list.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use super::Provider;
use super::refresher::{Refresher, Task};
use crate::domain::finding::{Finding, Severity};
use crate::domain::region::{Capabilities, Meta};
use crate::manifest::region::RegionSpec;
use crate::manifest::{OtherSecrets, SecretData};
use crate::support::supervisor::Declared;

/// A provider's settings or credentials, or what is wrong with them.
pub type Checked = Result<Arc<dyn Any + Send + Sync>, String>;

/// A Region as its backend presents it, whether valid or not.
#[derive(Clone)]
pub struct Declaration {
    pub meta: Meta,
    pub driver: &'static dyn Driver,
    pub settings: Checked,
    pub credentials: Checked,
    pub warnings: Vec<String>,
    /// The resource's generation, in a cluster.
    pub generation: Option<i64>,
    /// The parts of the manifest that say which cloud, images and callers are trusted.
    pub trust: Vec<Value>,
    /// The spec and the Secrets that the settings and the credentials were read from.
    pub source: (Value, Option<SecretData>, OtherSecrets),
}

impl Declaration {
    pub fn settings<P: Provider>(&self) -> Result<Arc<P::Settings>, String> {
        downcast(&self.settings)
    }

    pub fn credentials<P: Provider>(&self) -> Result<Arc<P::Credentials>, String> {
        downcast(&self.credentials)
    }
}

fn downcast<T: Send + Sync + 'static>(checked: &Checked) -> Result<Arc<T>, String> {
    checked.clone()?.downcast().map_err(|_| "its provider has changed".to_owned())
}

impl PartialEq for Declaration {
    fn eq(&self, other: &Self) -> bool {
        let Self { meta, driver: _, settings, credentials, warnings, generation, trust, source } =
            self;
        (meta, warnings, generation) == (&other.meta, &other.warnings, &other.generation)
            && (trust, source) == (&other.trust, &other.source)
            && settings.as_ref().err() == other.settings.as_ref().err()
            && credentials.as_ref().err() == other.credentials.as_ref().err()
    }
}

impl Declared for Declaration {
    const KIND: &'static str = "region";

    fn id(&self) -> &str {
        &self.meta.id
    }
}

/// The parts of a [`Provider`] that code which does not know its type can call.
#[async_trait]
pub trait Driver: Send + Sync {
    fn capabilities(&self) -> Capabilities;
    fn secret_field(&self) -> &'static str;
    fn other_secret_fields(&self) -> &'static [&'static str];
    fn trust_fields(&self) -> &'static [&'static str];
    fn settings(&self, spec: &RegionSpec, warnings: &mut Vec<String>) -> Checked;
    fn credentials(
        &self,
        secret: &SecretData,
        others: &OtherSecrets,
        section: &Value,
        warnings: &mut Vec<String>,
    ) -> Checked;
    /// What is wrong with the settings, and unless `offline`, with the region itself.
    async fn check(&self, declaration: &Declaration, offline: bool) -> Vec<Finding>;
    /// Keeps a region fresh, until it is removed or its provider changes.
    async fn refresh(&self, task: &mut Task);
}

pub fn driver_of<P: Provider>() -> &'static dyn Driver {
    &PhantomData::<fn() -> P>
}

#[async_trait]
impl<P: Provider> Driver for PhantomData<fn() -> P> {
    fn capabilities(&self) -> Capabilities {
        P::CAPABILITIES
    }

    fn secret_field(&self) -> &'static str {
        P::SECRET_FIELD
    }

    fn other_secret_fields(&self) -> &'static [&'static str] {
        P::OTHER_SECRET_FIELDS
    }

    fn trust_fields(&self) -> &'static [&'static str] {
        P::TRUST_FIELDS
    }

    fn settings(&self, spec: &RegionSpec, warnings: &mut Vec<String>) -> Checked {
        Ok(Arc::new(P::settings(spec, warnings)?))
    }

    fn credentials(
        &self,
        secret: &SecretData,
        others: &OtherSecrets,
        section: &Value,
        warnings: &mut Vec<String>,
    ) -> Checked {
        Ok(Arc::new(P::credentials(secret, others, section, warnings)?))
    }

    async fn check(&self, declaration: &Declaration, offline: bool) -> Vec<Finding> {
        let settings = match declaration.settings::<P>() {
            Ok(settings) => settings,
            Err(error) => return vec![Severity::Error.of("manifest", error)],
        };
        let credentials = declaration.credentials::<P>().ok().filter(|_| !offline);
        let fault = P::fault(&settings).map(|fault| Severity::Error.of("manifest", fault));
        fault.into_iter().chain(P::check(&settings, credentials.as_deref()).await).collect()
    }

    async fn refresh(&self, task: &mut Task) {
        Refresher::<P>::run(task).await;
    }
}
