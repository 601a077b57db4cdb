//! Calls to the Kubernetes API, with a bound on time and errors that are safe to show.

use std::time::Duration;

use anyhow::Context;
use kube::core::{ApiResource, DynamicObject, Status};
use kube::{Api, Client, Resource};

use crate::domain::text::{excerpt, root_cause};
use crate::ports::StoreError;

const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// A client for the pod's own cluster, or for that of `KUBECONFIG`.
pub async fn client() -> anyhow::Result<Client> {
    // The library's own message is left out, since it can quote a kubeconfig.
    let config = kube::Config::infer().await.ok().context(
        "no cluster was found: run in a pod with a service account token, or set KUBECONFIG to a \
         file that kubectl accepts",
    )?;
    Client::try_from(config).context("the cluster's client cannot be set up")
}

/// Objects as plain JSON, so that one that does not fit its type fails no list or watch.
pub fn dynamic<K: Resource<DynamicType = ()>>(
    client: &Client,
    namespace: &str,
) -> Api<DynamicObject> {
    Api::namespaced_with(client.clone(), namespace, &ApiResource::erase::<K>(&()))
}

/// Bounds a call. A 409 is a [`StoreError::Conflict`].
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, StoreError> {
    match tokio::time::timeout(CALL_TIMEOUT, request).await {
        Ok(Ok(reply)) => Ok(reply),
        Ok(Err(kube::Error::Api(status))) if status.code == 409 => Err(StoreError::Conflict),
        Ok(Err(error)) => Err(StoreError::Unavailable(describe(&error))),
        Err(_) => Err(StoreError::Unavailable("the Kubernetes API did not answer".to_owned())),
    }
}

/// Lets a deletion of what is already gone succeed.
pub fn gone_is_fine<T>(outcome: kube::Result<T>) -> kube::Result<()> {
    match outcome {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        other => other.map(drop),
    }
}

/// Such a namespace refuses every new object.
pub fn is_namespace_leaving(status: &Status) -> bool {
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    causes.any(|cause| cause.reason == "NamespaceTerminating")
}

pub fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => {
            format!("the Kubernetes API answered {}: {}", status.code, excerpt(&status.message))
        }
        kube::Error::SerdeError(_) => "the Kubernetes API gave an unreadable reply".to_owned(),
        other => format!("the Kubernetes API cannot be reached: {}", root_cause(other)),
    }
}
