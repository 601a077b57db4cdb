//! Events that warn of an Identity's expiry.
//!
//! This is a controller of its own, so that a warning never waits for a step that hangs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use parking_lot::Mutex;

use super::{Reconciler, Triggers, wait_until};
use crate::backend::kube::KubeBackend;
use crate::backend::kube::object::Object;
use crate::backend::kube::objects::IdentityView;
use crate::backend::kube::reflector::Reflector;
use crate::domain::units::whole_seconds;
use crate::ports::StoreError;

/// Warns once for each period of notice. A new leader repeats the latest warning.
pub struct Expiries {
    backend: Arc<KubeBackend>,
    /// By name: the object's UID, and the notice that it was last given.
    warned: Mutex<BTreeMap<String, (Option<String>, Duration)>>,
}

impl Expiries {
    pub fn new(backend: &Arc<KubeBackend>) -> Self {
        Self { backend: backend.clone(), warned: Mutex::default() }
    }
}

impl Reconciler for Expiries {
    type Content = IdentityView;
    const CONCURRENCY: u16 = 2;

    fn reflector(&self) -> &Reflector<IdentityView> {
        &self.backend.store.reflector
    }

    fn triggers(&self) -> Vec<Triggers> {
        Vec::new()
    }

    async fn reconcile(&self, object: &Object<IdentityView>) -> Result<Action, StoreError> {
        let Some(record) = &object.content.record else { return Ok(Action::await_change()) };
        let now = Timestamp::now();
        match record.expires.zip(record.expiry_notice(now)) {
            None => self.forget(&record.id),
            Some((expires, notice)) => {
                let warning = (object.uid(), notice);
                if self.warned.lock().insert(record.id.clone(), warning.clone()) != Some(warning) {
                    let loses = if record.purge_on_expiry { "servers and data" } else { "servers" };
                    let note = format!(
                        "it expires at {}, and loses its access and {loses}",
                        whole_seconds(expires)
                    );
                    self.backend.publish_event(object, true, "Expiring", &note).await;
                }
            }
        }
        Ok(wait_until(record.next_expiry_notice(now)))
    }

    fn forget(&self, name: &str) {
        self.warned.lock().remove(name);
    }
}
