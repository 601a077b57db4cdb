//! Kubernetes as our own control plane: Regions, Peers and Secrets come from it, Identity resources are
//! the store, and Leases order the replicas.
//!
//! Every replica watches and serves. Each reads the clouds for itself, so listings go on while the
//! API server is away. The leader alone writes Regions' status and does the work that nobody asked
//! for, but nothing depends on there being only one: all of that work takes the identity's own
//! lock, and every write is conditional.

mod authority;
mod controllers;
mod installation;
mod keys;
mod lease;
mod objects;
mod reflector;
mod secret;
mod source;
mod store;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::future::{join_all, join4, join5};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Patch, PatchParams};
use kube::core::{ApiResource, DynamicObject};
use kube::{Api, Client, Resource};
use serde_json::{Value, json};

use self::lease::Leases;
use self::reflector::Reflector;
use self::secret::SecretView;
pub use self::store::ClusterStore;
use crate::catalog::Catalog;
use crate::domain::text::{excerpt, root_cause};
use crate::identity::Identities;
use crate::manifest::peer::Peer;
use crate::manifest::region::Region;
use crate::peering::Peers;
use crate::ports::{Lock, StoreError};

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const REPORT_PERIOD: Duration = Duration::from_millis(500);
const LEADER_LEASE: &str = "regiond-leader";

/// One namespace of a cluster.
pub struct Cluster {
    client: Client,
    namespace: String,
    leases: Leases,
    store: Arc<ClusterStore>,
    regions: Reflector<Value>,
    peers: Reflector<Value>,
    /// By namespace: our own, and those that the operator allows.
    secrets: BTreeMap<String, Reflector<SecretView>>,
}

/// A client for the pod's own cluster, or for that of `KUBECONFIG`.
pub async fn client() -> anyhow::Result<Client> {
    // The library's own message is left out, since it can quote a kubeconfig.
    let config = kube::Config::infer().await.ok().context(
        "no cluster was found: run in a pod with a service account token, or set KUBECONFIG to a \
         file that kubectl accepts",
    )?;
    Client::try_from(config).context("the cluster's client cannot be set up")
}

impl Cluster {
    pub async fn open(
        client: Client,
        namespace: Option<&str>,
        secret_namespaces: &[String],
        installation: Option<&str>,
    ) -> anyhow::Result<Self> {
        let namespace = namespace.unwrap_or(client.default_namespace()).to_owned();
        let installation = installation::claim(&client, &namespace, installation).await?;
        let leases = Leases::new(&client, &namespace);
        let secrets = secret_namespaces.iter().chain([&namespace]).map(|namespace| {
            (
                namespace.clone(),
                Reflector::new(dynamic::<Secret>(&client, namespace), SecretView::new),
            )
        });
        Ok(Self {
            secrets: secrets.collect(),
            regions: Reflector::new(dynamic::<Region>(&client, &namespace), |object| object),
            peers: Reflector::new(dynamic::<Peer>(&client, &namespace), |object| object),
            store: Arc::new(ClusterStore::new(&client, &namespace, installation, leases.clone())),
            leases,
            namespace,
            client,
        })
    }

    pub fn store(&self) -> Arc<ClusterStore> {
        self.store.clone()
    }

    /// Keeps the reflectors current. Every replica does this.
    pub async fn watch(&self) -> Infallible {
        let secrets = join_all(self.secrets.values().map(Reflector::follow));
        join4(self.regions.follow(), self.peers.follow(), self.store.reflector.follow(), secrets)
            .await
            .0
    }

    /// Waits until this replica is the leader.
    pub async fn become_leader(&self) -> impl Lock + use<> {
        loop {
            match self.leases.acquire(LEADER_LEASE, Duration::from_secs(1)).await {
                Ok(held) => return held,
                Err(error) => tracing::warn!(%error, "the leader's Lease cannot be read"),
            }
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }

    /// The leader's work.
    pub async fn lead(
        &self,
        catalog: &Catalog,
        identities: &Arc<Identities>,
        peers: &Peers,
    ) -> Infallible {
        let regions = keep_reporting("Region", || self.report_each_region(catalog));
        let peers = keep_reporting("Peer", || self.report_each_peer(peers));
        join5(
            regions,
            peers,
            self.warn_of_expiries(),
            self.reconcile_declared(catalog, identities),
            self.leases.collect_garbage(),
        )
        .await
        .0
    }
}

/// Runs `round` again and again. It returns what it could not write, by name.
async fn keep_reporting<Round>(kind: &str, round: impl Fn() -> Round) -> Infallible
where
    Round: Future<Output = Vec<(String, StoreError)>>,
{
    let mut last_errors = Vec::new();
    loop {
        let mut errors = round().await;
        // The reflector is a moment behind. The next round sees what was written.
        errors.retain(|(_, error)| *error != StoreError::Conflict);
        for (name, error) in errors.iter().filter(|it| !last_errors.contains(*it)) {
            tracing::warn!(name, %error, "{kind} not updated");
        }
        last_errors = errors;
        tokio::time::sleep(REPORT_PERIOD).await;
    }
}

fn has_finalizer(object: &Value, finalizer: &str) -> bool {
    object["metadata"]["finalizers"].as_array().is_some_and(|all| all.contains(&finalizer.into()))
}

/// Adds or removes a finalizer, if the object is still as it was seen. Returns whether it wrote.
async fn set_finalizer(
    api: &Api<DynamicObject>,
    object: &Value,
    finalizer: &str,
    wanted: bool,
) -> Result<bool, StoreError> {
    let metadata = &object["metadata"];
    let mut finalizers = metadata["finalizers"].as_array().cloned().unwrap_or_default();
    match (has_finalizer(object, finalizer), wanted) {
        (false, true) if metadata["deletionTimestamp"].is_null() => {
            finalizers.push(finalizer.into())
        }
        (true, false) => finalizers.retain(|other| other != finalizer),
        _ => return Ok(false),
    }
    let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": finalizers}});
    let name = metadata["name"].as_str().unwrap_or_default();
    call(api.patch(name, &PatchParams::default(), &Patch::Merge(patch))).await.map(|_| true)
}

/// Objects as plain JSON, so that one that does not fit its type fails no list or watch.
fn dynamic<K: Resource<DynamicType = ()>>(client: &Client, namespace: &str) -> Api<DynamicObject> {
    Api::namespaced_with(client.clone(), namespace, &ApiResource::erase::<K>(&()))
}

/// Bounds a call. A 409 is a [`StoreError::Conflict`].
async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, StoreError> {
    match tokio::time::timeout(CALL_TIMEOUT, request).await {
        Ok(Ok(reply)) => Ok(reply),
        Ok(Err(kube::Error::Api(status))) if status.code == 409 => Err(StoreError::Conflict),
        Ok(Err(error)) => Err(StoreError::Unavailable(describe(&error))),
        Err(_) => Err(StoreError::Unavailable("the Kubernetes API did not answer".to_owned())),
    }
}

/// Lets a deletion of what is already gone succeed.
fn gone_is_fine<T>(outcome: kube::Result<T>) -> kube::Result<()> {
    match outcome {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        other => other.map(drop),
    }
}

fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => {
            format!("the Kubernetes API answered {}: {}", status.code, excerpt(&status.message))
        }
        kube::Error::SerdeError(_) => "the Kubernetes API gave an unreadable reply".to_owned(),
        other => format!("the Kubernetes API cannot be reached: {}", root_cause(other)),
    }
}
