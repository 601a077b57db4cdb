//! The namespace, as the source of Regions, Peers, Hubs and Organizations.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::select_all;
use jiff::Timestamp;
use kube::Resource;
use serde_json::Value;
use tokio::sync::{mpsc, watch};

use super::KubeBackend;
use super::object::Manifest;
use super::reflector::Reflector;
use crate::backend::publish;
use crate::catalog::Declaration;
use crate::domain::organization::Directory;
use crate::domain::peer::{HubDeclaration, PeerDeclaration};
use crate::manifest::region::SecretRef;
use crate::manifest::{SecretData, declare_peer, hub, organization};
use crate::provider::declare;

/// Gathers a burst of changes, such as a Region and its Secret applied together, into one.
const SETTLE: Duration = Duration::from_millis(100);

impl KubeBackend {
    /// Sends the Regions once they are known, and after each change, until nobody listens.
    pub async fn declare_regions(&self, to_catalog: mpsc::Sender<Vec<Declaration>>) {
        // A replica that served before it knew the Peers would say that their regions do not exist.
        self.peers.first_try().await;
        self.organizations.first_try().await;
        let declare = |object: &Value| declare(object, Timestamp::UNIX_EPOCH, |it| self.secret(it));
        self.declare_all(&self.regions, declare, to_catalog).await;
    }

    /// The same for the Peers. Their definition need not be installed.
    pub async fn declare_peers(&self, to_peers: mpsc::Sender<Vec<PeerDeclaration>>) {
        let declare =
            |object: &Value| declare_peer(object, Timestamp::UNIX_EPOCH, |it| self.secret(it));
        self.declare_all(&self.peers, declare, to_peers).await;
    }

    /// The same for the Hubs.
    pub async fn declare_hubs(&self, to_hubs: mpsc::Sender<Vec<HubDeclaration>>) {
        let declare = |object: &Value| hub::declare(object, |named| self.secret(named));
        self.declare_all(&self.hubs, declare, to_hubs).await;
    }

    /// Where their definition is not installed, there are none.
    pub async fn declare_organizations(
        &self,
        listener: watch::Sender<Arc<Directory>>,
    ) -> Infallible {
        let (reflector, changes) = (&self.organizations, self.organizations.changes());
        loop {
            let all = reflector.store.state();
            let declared =
                all.iter().map(|it| organization::declare(&it.content.json, Some(&self.namespace)));
            publish(
                &listener,
                match reflector.version() {
                    Err(cause) if !reflector.is_uninstalled() => {
                        Directory::in_doubt(format!("the Organizations cannot be listed: {cause}"))
                    }
                    _ => Directory::new(declared),
                },
            );
            changes.next().await;
        }
    }

    async fn declare_all<Kind: Resource<DynamicType = ()> + 'static, D>(
        &self,
        reflector: &Reflector<Manifest<Kind>>,
        declare: impl Fn(&Value) -> D,
        listener: mpsc::Sender<Vec<D>>,
    ) {
        // Another namespace that cannot be read fails only the objects that name it.
        self.secrets.listed().await;
        reflector.listed().await;
        loop {
            let changes = self.all_secrets().map(Reflector::changes).chain([reflector.changes()]);
            let mut changes = select_all(changes.map(|changes| changes.into_stream().boxed()));
            let declared = reflector
                .store
                .state()
                .iter()
                .map(|object| declare(&object.content.json))
                .collect();
            if listener.send(declared).await.is_err() {
                return;
            }
            changes.next().await;
            tokio::time::sleep(SETTLE).await;
        }
    }

    /// A Region also names the server that its Secret is sent to, so this list is all that keeps
    /// whoever writes Regions from reading every Secret that we can.
    fn secret(&self, SecretRef { namespace, name }: &SecretRef) -> Result<SecretData, String> {
        let namespace = namespace.as_ref().filter(|it| !it.is_empty()).unwrap_or(&self.namespace);
        let Some(secrets) = self.all_secrets().find(|secrets| secrets.namespace == *namespace)
        else {
            return Err(format!(
                "Regions may not read Secrets in the namespace {namespace}; move it to {}, or \
                 list that namespace in --secret-namespaces",
                self.namespace
            ));
        };
        secrets
            .version()
            .map_err(|cause| format!("Secrets in {namespace} are unknown: {cause}"))?;
        let secret = secrets.get(name).map(|secret| secret.content.data.clone());
        secret.ok_or_else(|| format!("Secret {namespace}/{name} does not exist; create it"))
    }
}
