//! The LoadBalancer Services that clusters export. Those of one namespace and name are one service.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::text::is_plain_name;

/// In one cluster.
pub const MAX_SERVICES: usize = 5000;
pub const MAX_ZONES: usize = 64;
/// Of one Service, and of the addresses of one host name.
pub const MAX_INGRESS: usize = 16;
/// As in Kubernetes.
const LONGEST_ZONE: usize = 63;
const LONGEST_HOSTNAME: usize = 253;

/// What one cluster exports.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Exports {
    /// The zones of its nodes.
    #[schema(value_type = Vec<String>)]
    pub zones: Arc<[String]>,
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
    #[schema(value_type = Vec<String>)]
    pub zones: Arc<[String]>,
    pub ingress: Vec<Ingress>,
    /// The region is ready, and the Service has an address and a ready endpoint there.
    pub ready: bool,
}

/// A namespace and a name.
pub type ServiceName = (String, String);

impl Exports {
    /// Whether a cluster could have exported them, within the limits.
    pub fn is_well_formed(&self) -> bool {
        let is_short = |ingress: &Ingress| {
            ingress.addresses.len() <= MAX_INGRESS
                && ingress.hostname.as_ref().is_none_or(|name| name.len() <= LONGEST_HOSTNAME)
        };
        let fits = |Export { namespace, name, ingress, .. }: &Export| {
            [namespace, name].iter().all(|label| is_plain_name(label))
                && ingress.len() <= MAX_INGRESS
                && ingress.iter().all(is_short)
        };
        self.zones.len() <= MAX_ZONES
            && self.zones.iter().all(|zone| zone.len() <= LONGEST_ZONE)
            && self.services.len() <= MAX_SERVICES
            && self.services.iter().all(fits)
    }
}

impl Exporter {
    pub fn is_ready(&self, service: &Export) -> bool {
        let has_address = service.ingress.iter().flat_map(Ingress::all_addresses).next().is_some();
        self.is_up && service.has_ready_endpoint && has_address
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
    for exporter @ Exporter { region, exports, .. } in exporters {
        for service @ Export { namespace, name, ingress, .. } in &exports.services {
            services.entry((namespace.clone(), name.clone())).or_default().push(Presence {
                region: region.clone(),
                zones: exports.zones.clone(),
                ingress: ingress.clone(),
                ready: exporter.is_ready(service),
            });
        }
    }
    services
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_site_cannot_send_long_zones_or_two_spellings_of_a_name() {
        let is_taken = |zone: &str, name: &str| {
            let service =
                json!({"namespace": "a", "name": name, "ingress": [], "hasReadyEndpoint": true});
            let exports = json!({"zones": [zone], "services": [service]});
            serde_json::from_value::<Exports>(exports).unwrap().is_well_formed()
        };
        assert!(is_taken("AZ_1", "web"));
        assert!(!is_taken(&"z".repeat(64), "web") && !is_taken("a", "Web"));
    }
}
