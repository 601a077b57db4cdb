//! The watches of exported Services and of EndpointSlices, which run only if the Region asks.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{LoadBalancerIngress, ServiceStatus};
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::Notify;

use super::client::Client;
use super::objects::{Key, key, slim_metadata};
use super::resolver::Resolver;
use super::watch::{Reduce, Watched};
use crate::domain::service::{Export, Exports, Ingress, MAX_INGRESS, MAX_SERVICES, MAX_ZONES};
use crate::domain::text::{enumerate, excerpt};
use crate::ports::CloudError;
use crate::support::background;

const SERVICE_LABEL: &str = "kubernetes.io/service-name";
const REFUSED: &str = "its Services are not exported, because the cluster refuses to list services \
    or endpointslices; apply deploy/examples/cluster-services.yaml there";

pub struct ExportWatch {
    client: Client,
    changes: Arc<Notify>,
    running: Mutex<Option<Arc<Watches>>>,
}

struct Watches {
    services: Watched<ServiceObject>,
    slices: Watched<SliceObject>,
    resolver: Resolver,
}

impl ExportWatch {
    pub fn new(client: Client, changes: Arc<Notify>) -> Self {
        Self { client, changes, running: Mutex::default() }
    }

    pub fn stop(&self) {
        *self.running.lock() = None;
    }

    /// `zones` are those of the cluster's nodes.
    pub async fn read(&self, zones: BTreeSet<String>) -> Result<Exports, CloudError> {
        let watches = self.running.lock().get_or_insert_with(|| self.start()).clone();
        let problem = match tokio::try_join!(watches.services.listed(), watches.slices.listed()) {
            Err(CloudError::Denied(_)) => Some(REFUSED.to_owned()),
            listed => listed.map(|_| None)?,
        };
        let mut services = Vec::from_iter(watches.services.last().objects.values().cloned());
        services.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        let ready: HashSet<Key> = watches.slices.last().objects.values().copied().collect();
        for service in &mut services {
            service.has_ready_endpoint = ready.contains(&key(&service.namespace, &service.name));
        }

        let ingress = services.iter_mut().flat_map(|service| &mut service.ingress);
        let named = Vec::from_iter(ingress.filter(|ingress| ingress.ip.is_none()));
        let hosts = named.iter().filter_map(|ingress| ingress.hostname.clone()).collect();
        let resolved = watches.resolver.resolve(hosts).await;
        for ingress in named {
            let addresses = ingress.hostname.as_ref().and_then(|host| resolved.get(host));
            ingress.addresses =
                addresses.into_iter().flatten().take(MAX_INGRESS).copied().collect();
        }
        Ok(Exports { zones: zones.into_iter().take(MAX_ZONES).collect(), services, problem })
    }

    fn start(&self) -> Arc<Watches> {
        let _in_background = background::enter();
        let (client, changes) = (&self.client, &self.changes);
        Arc::new(Watches {
            services: Watched::start(client.clone(), "/api/v1", changes.clone()),
            slices: Watched::start(client.clone(), "/apis/discovery.k8s.io/v1", changes.clone()),
            resolver: Resolver::new(changes.clone()),
        })
    }
}

/// What is wrong with `exports`, as warnings of the region.
pub fn warnings(exports: &Exports) -> impl Iterator<Item = String> {
    let ingress = exports.services.iter().flat_map(|service| &service.ingress);
    let unresolved = ingress.filter(|ingress| ingress.all_addresses().next().is_none());
    let hosts = Vec::from_iter(unresolved.filter_map(|ingress| ingress.hostname.as_deref()));
    let about_hosts = (!hosts.is_empty())
        .then(|| format!("these load balancers have no address in DNS: {}", enumerate(&hosts)));
    exports.problem.clone().into_iter().chain(about_hosts)
}

#[derive(Clone, Deserialize)]
struct ServiceObject {
    #[serde(deserialize_with = "slim_metadata")]
    metadata: ObjectMeta,
    spec: ServiceSpec,
    status: Option<ServiceStatus>,
}

#[derive(Clone, Deserialize)]
struct ServiceSpec {
    r#type: Option<String>,
}

impl Reduce for ServiceObject {
    type Kept = Export;
    const PLURAL: &'static str = "services";
    const MOST: usize = MAX_SERVICES;
    const LABELS: &'static str = "region.unikorn-cloud.org/export=true";

    fn reduce(self) -> Option<Export> {
        self.spec.r#type.filter(|kind| kind == "LoadBalancer")?;
        let listed = self.status.and_then(|status| status.load_balancer?.ingress);
        let ingress = |LoadBalancerIngress { ip, hostname, .. }| Ingress {
            ip: ip.and_then(|text| text.parse().ok()),
            hostname: hostname.as_deref().map(excerpt),
            addresses: Vec::new(),
        };
        Some(Export {
            namespace: self.metadata.namespace?,
            name: self.metadata.name?,
            ingress: listed.into_iter().flatten().take(MAX_INGRESS).map(ingress).collect(),
            has_ready_endpoint: false,
        })
    }
}

#[derive(Clone, Deserialize)]
struct SliceObject {
    #[serde(deserialize_with = "slim_metadata")]
    metadata: ObjectMeta,
    endpoints: Option<Vec<Endpoint>>,
}

#[derive(Clone, Deserialize)]
struct Endpoint {
    conditions: Option<EndpointConditions>,
}

#[derive(Clone, Deserialize)]
struct EndpointConditions {
    ready: Option<bool>,
}

/// All are watched, since a slice that was written by hand need not have its Service's labels.
impl Reduce for SliceObject {
    /// The Service, if the slice has a ready endpoint.
    type Kept = Key;
    const PLURAL: &'static str = "endpointslices";
    const MOST: usize = 200_000;
    const LABELS: &'static str = SERVICE_LABEL;

    fn reduce(self) -> Option<Key> {
        // Kubernetes defines a missing condition as ready.
        let is_ready =
            |endpoint: Endpoint| endpoint.conditions.and_then(|it| it.ready) != Some(false);
        let service = key(&self.metadata.namespace?, self.metadata.labels?.get(SERVICE_LABEL)?);
        self.endpoints.into_iter().flatten().any(is_ready).then_some(service)
    }
}

impl AsRef<ObjectMeta> for ServiceObject {
    fn as_ref(&self) -> &ObjectMeta {
        &self.metadata
    }
}

impl AsRef<ObjectMeta> for SliceObject {
    fn as_ref(&self) -> &ObjectMeta {
        &self.metadata
    }
}
