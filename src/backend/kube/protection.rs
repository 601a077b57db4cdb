//! Finalizers that keep an Identity's Secret for as long as its credential is needed.
//!
//! Deleting a namespace, or an owner in the foreground, deletes the Secret first. It can still be
//! read while it has a finalizer. In a team's namespace, regiond's right to remove that finalizer
//! comes from a RoleBinding that is deleted at the same moment, so that gets the finalizer too.

use futures::FutureExt;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::rbac::v1::RoleBinding;
use kube::api::{ObjectMeta, PostParams};
use kube::core::DynamicObject;
use kube::{Api, Client, ResourceExt};

use super::api::{call, dynamic};
use super::object::set_finalizer;
use super::objects;
use crate::manifest::identity::Identity;
use crate::ports::StoreError;

/// On an Identity, names the Secret that may have its finalizer. It is written before the finalizer
/// is added and removed afterwards, so no edit of the spec can leave one behind.
pub const ANNOTATION: &str = "region.unikorn-cloud.org/protected-secret";
/// The finalizer is this, before the name of the Identity.
const PREFIX: &str = "secret.region.unikorn-cloud.org/";
/// Claims in one namespace write the same RoleBinding.
const TRIES: usize = 8;

/// The Secret that an Identity protects.
pub fn protected(object: &Identity) -> Option<&String> {
    object.annotations().get(ANNOTATION)
}

/// The name of the ClusterRole for teams' Secrets, and of each binding to it.
pub fn delivery_role(own_namespace: &str) -> String {
    format!("regiond-{own_namespace}-delivery")
}

pub fn is_ours(finalizer: &str) -> bool {
    finalizer.starts_with(PREFIX)
}

/// Whether an object was deleted, and what keeps it.
pub struct Life {
    pub is_deleted: bool,
    pub finalizers: Vec<String>,
}

impl Life {
    pub fn of(metadata: &ObjectMeta) -> Self {
        let finalizers = metadata.finalizers.clone().unwrap_or_default();
        Self { is_deleted: metadata.deletion_timestamp.is_some(), finalizers }
    }
}

/// How a Secret or its RoleBinding stands. Of the two, the later state counts.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Kept,
    Open,
    Deleted,
}

/// One Identity's finalizers.
pub struct Protection {
    /// Where its Secret is.
    pub namespace: String,
    finalizer: String,
    secrets: Api<DynamicObject>,
    /// With the binding's name. regiond's own namespace needs none.
    bindings: Option<(Api<DynamicObject>, String)>,
}

impl Protection {
    pub fn of(client: &Client, object: &Identity) -> Self {
        let own = object.namespace().unwrap_or_default();
        let claim = object.spec.claim_ref.as_ref();
        let namespace = claim.map_or(&own, |claim| &claim.namespace).clone();
        Self {
            finalizer: format!("{PREFIX}{}", object.name_any()),
            secrets: dynamic::<Secret>(client, &namespace),
            bindings: (namespace != own)
                .then(|| (dynamic::<RoleBinding>(client, &namespace), delivery_role(&own))),
            namespace,
        }
    }

    pub fn state_of(&self, life: &Life) -> State {
        match life.finalizers.contains(&self.finalizer) {
            _ if life.is_deleted => State::Deleted,
            true => State::Kept,
            false => State::Open,
        }
    }

    /// The name of the Identity's Secret. One that it has let go may be another's by now.
    pub async fn own_secret<'a>(
        &self,
        object: &'a Identity,
    ) -> Result<Option<&'a String>, StoreError> {
        let (None, Some(name)) = (protected(object), &object.spec.secret_name) else {
            return Ok(protected(object));
        };
        let (secret, owner) = (get(&self.secrets, name).await?, objects::secret_owner(object));
        let is_own = |it: &DynamicObject| {
            it.owner_references().iter().any(|it| Some(&it.uid) == owner.as_ref())
        };
        Ok(secret.filter(is_own).map(|_| name))
    }

    /// Whether our right comes from a RoleBinding of another name, which could not be kept.
    pub async fn lacks_binding(&self) -> Result<bool, StoreError> {
        let Some((api, name)) = &self.bindings else { return Ok(false) };
        Ok(get(api, name).await?.is_none())
    }

    /// One that is missing has nothing to keep, and the Identity's next step reports it.
    pub async fn state_of_binding(&self) -> Result<State, StoreError> {
        let Some((api, name)) = &self.bindings else { return Ok(State::Kept) };
        Ok(get(api, name).await?.map_or(State::Kept, |it| self.state_of(&Life::of(&it.metadata))))
    }

    pub async fn keep(&self, secret: &str) -> Result<(), StoreError> {
        self.set_on_binding(true).await?;
        set(&self.secrets, secret, &self.finalizer, true).await
    }

    /// The RoleBinding goes last, as the Secret cannot be reached without it.
    pub async fn release(&self, secret: &str) -> Result<(), StoreError> {
        set(&self.secrets, secret, &self.finalizer, false).await?;
        self.set_on_binding(false).await
    }

    async fn set_on_binding(&self, is_wanted: bool) -> Result<(), StoreError> {
        let Some((api, name)) = &self.bindings else { return Ok(()) };
        set(api, name, &self.finalizer, is_wanted).await
    }
}

/// Adds a finalizer, or removes it.
async fn set(
    api: &Api<DynamicObject>,
    name: &str,
    finalizer: &str,
    is_wanted: bool,
) -> Result<(), StoreError> {
    for _ in 0..TRIES {
        let Some(mut object) = get(api, name).await? else { return Ok(()) };
        if !set_finalizer(&mut object, finalizer, is_wanted) {
            return Ok(());
        }
        match call(api.replace(name, &PostParams::default(), &object)).await {
            Err(StoreError::Conflict) => {}
            written => return written.map(drop),
        }
    }
    Err(StoreError::Conflict)
}

/// `None` if the object is gone, or our right to it is. Waiting would bring back neither.
async fn get(api: &Api<DynamicObject>, name: &str) -> Result<Option<DynamicObject>, StoreError> {
    let within_reach = api.get(name).map(|reply| match reply {
        Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => Ok(None),
        reply => reply.map(Some),
    });
    call(within_reach).await
}
