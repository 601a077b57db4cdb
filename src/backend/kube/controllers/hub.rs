//! Hubs' status.

use std::sync::Arc;

use futures::StreamExt;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use serde::Deserialize;
use serde_json::json;

use super::{Reconciler, Triggers};
use crate::backend::kube::KubeBackend;
use crate::backend::kube::object::{Manifest, Object};
use crate::backend::kube::reflector::Reflector;
use crate::manifest::hub::{Hub, HubStatus};
use crate::manifest::peer_condition;
use crate::peering::{self, Dialled};
use crate::ports::StoreError;
use crate::wire::peer::PeerState;

pub struct Hubs {
    pub backend: Arc<KubeBackend>,
    pub hubs: Arc<peering::Hubs>,
}

impl Reconciler for Hubs {
    type Content = Manifest<Hub>;
    const CONCURRENCY: u16 = 4;

    fn reflector(&self) -> &Reflector<Self::Content> {
        &self.backend.hubs
    }

    fn triggers(&self) -> Vec<Triggers> {
        vec![self.hubs.changes().into_stream().boxed()]
    }

    async fn reconcile(&self, object: &Object<Self::Content>) -> Result<Action, StoreError> {
        let hub = self.hubs.dialled(&object.name_any());
        let hub = hub.filter(|hub| hub.declaration.generation == object.metadata.generation);
        let before = HubStatus::deserialize(&object.content.json["status"]).unwrap_or_default();
        if let Some(after) = hub.and_then(|hub| status_to_write(&hub, &before)) {
            self.backend.hubs.patch_status(object, json!(after)).await?;
        }
        Ok(Action::await_change())
    }

    fn forget(&self, _: &str) {}
}

/// The status that a Hub should have, unless `before` can stay.
fn status_to_write(hub: &Dialled, before: &HubStatus) -> Option<HubStatus> {
    let (generation, condition) = (hub.declaration.generation, &hub.connection.condition);
    // A leader that has only just started knows less than the status already says.
    let is_starting =
        condition.state == PeerState::Pending && before.observed_generation == generation;
    let after = HubStatus {
        conditions: vec![peer_condition("Connected", condition, generation, &before.conditions)],
        observed_generation: generation,
    };
    (!is_starting && after != *before).then_some(after)
}
