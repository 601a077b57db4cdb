//! The LoadBalancer Services that clusters export. Those of one namespace and name are one service.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// In one cluster.
pub const MAX_SERVICES: usize = 5000;
pub const MAX_ZONES: usize = 64;
/// Of one Service, and of the addresses of one host name.
pub const MAX_INGRESS: usize = 16;

/// What one cluster exports.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Exports {
    /// The zones of its nodes.
    pub zones: Vec<String>,
    pub services: Vec<Export>,
    /// Why they cannot be read. They are then as they were last seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// One Service of one cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Export {
    pub namespace: String,
    pub name: String,
    pub ingress: Vec<Ingress>,
    pub has_ready_endpoint: bool,
}

/// Where a load balancer takes traffic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Ingress {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub ip: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    /// What `hostname` resolves to, where there is no `ip`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<String>)]
    pub addresses: Vec<IpAddr>,
}

/// A region that exports Services.
#[derive(Clone, Debug)]
pub struct Exporter {
    pub region: String,
    /// Whether the region is ready, and `exports` is current.
    pub is_up: bool,
    pub exports: Arc<Exports>,
}

/// A service in one region.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = ServiceRegion)]
pub struct Presence {
    pub region: String,
    /// The zones of the region's nodes.
    pub zones: Vec<String>,
    pub ingress: Vec<Ingress>,
    /// The region is ready, and the Service has an address and a ready endpoint there.
    pub ready: bool,
}

/// A namespace and a name.
pub type ServiceName = (String, String);

impl Exports {
    pub fn is_within_limits(&self) -> bool {
        let fits = |service: &Export| {
            service.ingress.len() <= MAX_INGRESS
                && service.ingress.iter().all(|ingress| ingress.addresses.len() <= MAX_INGRESS)
        };
        self.zones.len() <= MAX_ZONES
            && self.services.len() <= MAX_SERVICES
            && self.services.iter().all(fits)
    }
}

impl Ingress {
    pub fn all_addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.ip.into_iter().chain(self.addresses.iter().copied())
    }
}

/// Each service, with the regions that have it.
pub fn by_name(exporters: &[Exporter]) -> BTreeMap<ServiceName, Vec<Presence>> {
    let mut services: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for Exporter { region, is_up, exports } in exporters {
        for Export { namespace, name, ingress, has_ready_endpoint } in &exports.services {
            let has_address = ingress.iter().flat_map(Ingress::all_addresses).next().is_some();
            services.entry((namespace.clone(), name.clone())).or_default().push(Presence {
                region: region.clone(),
                zones: exports.zones.clone(),
                ingress: ingress.clone(),
                ready: *is_up && *has_ready_endpoint && has_address,
            });
        }
    }
    services
}
