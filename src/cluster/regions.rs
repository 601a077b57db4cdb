//! Regions and their Secrets, as the catalog's source.

use std::time::Duration;

use futures::FutureExt;
use futures::future::select_all;
use jiff::Timestamp;
use tokio::sync::mpsc;

use super::Cluster;
use crate::crd::region::SecretRef;
use crate::crd::{SecretData, declare};
use crate::domain::region::Declaration;

/// Gathers a burst of changes, such as a Region and its Secret applied together, into one.
const SETTLE: Duration = Duration::from_millis(100);

impl Cluster {
    /// Sends the Regions once they are known, and after each change, until nobody listens.
    pub async fn declare_regions(&self, catalog: mpsc::Sender<Vec<Declaration>>) {
        loop {
            let mut regions = self.regions.changes();
            let mut secrets: Vec<_> = self.secrets.values().map(|it| it.changes()).collect();
            if let Some(declarations) = self.declarations()
                && catalog.send(declarations).await.is_err()
            {
                return;
            }
            let changes = secrets.iter_mut().map(|secrets| secrets.changed().boxed());
            let _ = select_all(changes.chain([regions.changed().boxed()])).await;
            tokio::time::sleep(SETTLE).await;
        }
    }

    /// Another namespace that cannot be read fails only the Regions that name it.
    fn declarations(&self) -> Option<Vec<Declaration>> {
        self.secrets.get(&self.namespace)?.objects().ok()?;
        let regions = self.regions.objects().ok()?;
        let declare = |region| declare(region, Timestamp::UNIX_EPOCH, |wanted| self.secret(wanted));
        Some(regions.values().map(|region| declare(region)).collect())
    }

    /// A Region also names the server that its Secret is sent to, so this list is all that keeps
    /// whoever writes Regions from reading every Secret that we can.
    fn secret(&self, SecretRef { namespace, name }: &SecretRef) -> Result<SecretData, String> {
        let namespace = namespace.as_ref().filter(|it| !it.is_empty()).unwrap_or(&self.namespace);
        let Some(mirror) = self.secrets.get(namespace) else {
            return Err(format!(
                "Regions may not read Secrets in the namespace {namespace}; move it to {}, or \
                 list that namespace in --secret-namespaces",
                self.namespace
            ));
        };
        let secrets = mirror
            .objects()
            .map_err(|cause| format!("Secrets in {namespace} are unknown: {cause}"))?;
        let secret = secrets.get(name).map(|secret| secret.data.clone());
        secret.ok_or_else(|| format!("Secret {namespace}/{name} does not exist; create it"))
    }
}
