//! Choosing URLs from Keystone's catalog.
//!
//! The catalog is the authority. Version documents are never read: behind proxies they are often
//! HTML pages, or carry links without the path prefix.

use std::collections::BTreeSet;

use serde::Deserialize;
use url::Url;

use super::address::CloudAddress;
use super::call::Service;
use crate::domain::text::{enumerate, excerpt};
use crate::ports::CloudError;

/// The services that a token names.
#[derive(Debug, Default, Deserialize)]
pub struct Catalog(Vec<Entry>);

#[derive(Debug, Deserialize)]
struct Entry {
    id: Option<String>,
    r#type: Option<String>,
    #[serde(default)]
    endpoints: Vec<Endpoint>,
}

#[derive(Debug, Deserialize)]
struct Endpoint {
    interface: Option<String>,
    region_id: Option<String>,
    region: Option<String>,
    url: Option<String>,
}

impl Endpoint {
    /// `None` for an endpoint that serves every region.
    fn region(&self) -> Option<&str> {
        let region = self.region_id.as_deref().or(self.region.as_deref());
        region.filter(|region| !matches!(*region, "" | "*"))
    }
}

impl Service {
    /// Its names in a catalog, best first.
    fn types(self) -> &'static [&'static str] {
        match self {
            Self::Keystone => &["identity"],
            Self::Nova => &["compute"],
            Self::Glance => &["image"],
            Self::Neutron => &["network"],
            Self::Cinder => &["block-storage", "volumev3", "block-store", "volume"],
            Self::Octavia => &["load-balancer"],
            Self::Placement => &["placement"],
            Self::Swift => &["object-store"],
            Self::Manila => &["shared-file-system", "sharev2"],
            Self::Barbican => &["key-manager"],
            Self::Designate => &["dns"],
            Self::Heat => &["orchestration"],
        }
    }

    /// The root of its API, given a URL with or without the version.
    pub fn api_root(self, url: &Url) -> Url {
        let is_version = |segment: &str| {
            let number = segment.strip_prefix('v').filter(|number| !number.is_empty());
            number.is_some_and(|number| number.chars().all(|c| c.is_ascii_digit() || c == '.'))
        };
        let mut path: Vec<&str> = url.path().split('/').filter(|part| !part.is_empty()).collect();
        // Some services' version may be followed by a project ID.
        let (version, may_be_inside) = match self {
            Self::Keystone => ("v3", false),
            Self::Nova => ("v2.1", true),
            Self::Glance | Self::Octavia | Self::Designate => ("v2", false),
            Self::Neutron => ("v2.0", false),
            Self::Cinder => ("v3", true),
            Self::Manila => ("v2", true),
            Self::Barbican => ("v1", false),
            Self::Placement | Self::Swift | Self::Heat => return url.clone(),
        };
        if !(may_be_inside && path.iter().any(|part| is_version(part))) {
            path.pop_if(|last| is_version(last));
            path.push(version);
        }
        let mut root = url.clone();
        root.set_path(&path.join("/"));
        root
    }
}

impl Catalog {
    /// The regions that have any service that clusters use, apart from Keystone itself.
    pub fn regions(&self) -> BTreeSet<&str> {
        use Service::*;
        let services = [Nova, Glance, Neutron, Cinder, Octavia].into_iter();
        services.flat_map(|service| self.endpoints(service)).filter_map(Endpoint::region).collect()
    }

    /// The catalog's region that the address means, or `None` if the catalog names no regions.
    pub fn region<'a>(&'a self, address: &'a CloudAddress) -> Result<Option<&'a str>, CloudError> {
        let (regions, field) = (self.regions(), address.source.region_name());
        let choices = || excerpt(&enumerate(&Vec::from_iter(&regions)));
        match address.region_name.as_deref() {
            Some(name) if regions.contains(name) || regions.is_empty() => Ok(Some(name)),
            None if regions.len() <= 1 => Ok(regions.first().copied()),
            Some(name) => Err(CloudError::Refused(format!(
                "the catalog has no region {name:?}; set {field} to one of: {}",
                choices()
            ))),
            None => Err(CloudError::Refused(format!(
                "the catalog has several regions; set {field} to one of: {}",
                choices()
            ))),
        }
    }

    /// Where we reach a service, or `None` if the cloud's region does not have it.
    pub fn find(
        &self,
        service: Service,
        address: &CloudAddress,
    ) -> Result<Option<Url>, CloudError> {
        if service == Service::Keystone {
            return Ok(Some(service.api_root(&address.endpoint)));
        }
        let region = self.region(address)?;
        if self.in_region(service, region).is_empty() {
            return Ok(None);
        }
        let url = self.url(service, region, &address.interface).ok_or_else(|| {
            CloudError::Refused(format!(
                "the catalog has no usable {} endpoint for {service:?}; set {} to one that it has",
                address.interface,
                address.source.interface()
            ))
        })?;
        if service == Service::Nova && url.path().split('/').any(|part| part == "v2") {
            return Err(CloudError::Refused(format!(
                "the catalog has Nova at {url}, the old API that has no microversions; a cloud \
                 admin must change v2 to v2.1 in that endpoint"
            )));
        }
        Ok(Some(url))
    }

    /// Each deployment of a service, with its region. The cloud's own region comes first, and
    /// names a deployment that several share.
    pub fn everywhere(
        &self,
        service: Service,
        address: &CloudAddress,
    ) -> Result<Vec<(String, Url)>, CloudError> {
        let own = self.region(address)?;
        let others: BTreeSet<_> = self.endpoints(service).map(Endpoint::region).collect();
        let mut found: Vec<(String, Url)> = Vec::new();
        for region in std::iter::once(own).chain(others.into_iter().filter(Option::is_some)) {
            if self.in_region(service, region).is_empty() {
                continue;
            }
            // Another region, or a lesser service, may not have the Region's interface.
            let interfaces = [address.interface.as_str(), "public", "internal"];
            let url = interfaces.into_iter().find_map(|it| self.url(service, region, it));
            let name = excerpt(region.unwrap_or_default());
            let url = url.ok_or_else(|| {
                CloudError::Refused(format!(
                    "the catalog has no usable endpoint for {service:?} in the region {name:?}; \
                     a cloud admin must correct or disable its entry"
                ))
            })?;
            if found.iter().all(|(_, known)| *known != url) {
                found.push((name, url));
            }
        }
        Ok(found)
    }

    /// The ID of the service that serves a region, and the region of that endpoint.
    pub fn registration(&self, service: Service, region: &str) -> Option<(&str, Option<&str>)> {
        let endpoint = *self.in_region(service, Some(region)).first()?;
        let has_it = |entry: &&Entry| entry.endpoints.iter().any(|it| std::ptr::eq(it, endpoint));
        Some((self.0.iter().find(has_it)?.id.as_deref()?, endpoint.region()))
    }

    /// Where workloads reach Keystone.
    pub fn workload_auth_url(&self, address: &CloudAddress) -> Result<Url, CloudError> {
        let own = self.url(Service::Keystone, self.region(address)?, &address.workload_interface);
        let own = own.filter(|_| address.workload_interface != address.interface);
        Ok(own.unwrap_or_else(|| Service::Keystone.api_root(&address.endpoint)))
    }

    /// Where workloads reach a service other than Keystone, if they can.
    pub fn workload_url(
        &self,
        service: Service,
        address: &CloudAddress,
    ) -> Result<Option<Url>, CloudError> {
        Ok(self.url(service, self.region(address)?, &address.workload_interface))
    }

    /// All that Cluster API, the cloud controller and the volume driver may call.
    pub fn workload_urls(&self, address: &CloudAddress) -> Result<Vec<Url>, CloudError> {
        use Service::*;
        let mut urls = vec![self.workload_auth_url(address)?];
        for service in [Nova, Glance, Neutron, Cinder, Octavia, Barbican] {
            urls.extend(self.workload_url(service, address)?);
        }
        Ok(urls)
    }

    fn url(&self, service: Service, region: Option<&str>, interface: &str) -> Option<Url> {
        let urls = self.in_region(service, region).into_iter();
        urls.filter(|endpoint| endpoint.interface.as_deref() == Some(interface))
            .filter_map(|endpoint| Url::parse(endpoint.url.as_deref()?).ok())
            .find(|url| matches!(url.scheme(), "http" | "https"))
            .map(|url| service.api_root(&url))
    }

    /// The region's own endpoints, then those that serve every region.
    fn in_region(&self, service: Service, region: Option<&str>) -> Vec<&Endpoint> {
        let serves = |endpoint: &&Endpoint| endpoint.region().is_none_or(|it| Some(it) == region);
        let mut endpoints: Vec<_> = self.endpoints(service).filter(serves).collect();
        endpoints.sort_by_key(|endpoint| endpoint.region().is_none());
        endpoints
    }

    fn endpoints(&self, service: Service) -> impl Iterator<Item = &Endpoint> {
        let of_type = |name: &'static &str| {
            self.0.iter().filter(move |entry| entry.r#type.as_deref() == Some(name))
        };
        service.types().iter().flat_map(of_type).flat_map(|entry| &entry.endpoints)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn address(region_name: Option<&str>, interface: &str) -> CloudAddress {
        CloudAddress {
            source: crate::provider::openstack::client::address::Source::Region,
            endpoint: "https://configured.example".parse().unwrap(),
            region_name: region_name.map(str::to_owned),
            interface: interface.into(),
            workload_interface: "public".into(),
            ca_bundle: None,
        }
    }

    /// Each endpoint's host is its type, region and interface.
    fn catalog(endpoints: &[(&str, Option<&str>, &str)]) -> Catalog {
        let entries = endpoints.iter().map(|(kind, region, interface)| {
            let url = format!("https://{kind}.{}.{interface}", region.unwrap_or("none"));
            let endpoint = json!({"region_id": region, "interface": interface, "url": url});
            json!({"type": kind, "endpoints": [endpoint]})
        });
        serde_json::from_value(entries.collect()).unwrap()
    }

    fn host(catalog: &Catalog, service: Service, address: &CloudAddress) -> Result<String, String> {
        let url = catalog.find(service, address).map_err(|error| error.to_string())?;
        Ok(url.map(|url| url.host_str().unwrap().to_owned()).unwrap_or_default())
    }

    #[test]
    fn urls_work_with_or_without_their_version() {
        use Service::*;
        for (service, given, root) in [
            (Keystone, "k.example", "k.example/v3"),
            (Keystone, "k.example/", "k.example/v3"),
            (Keystone, "k.example/v3", "k.example/v3"),
            (Keystone, "k.example/v3/", "k.example/v3"),
            (Keystone, "k.example/identity", "k.example/identity/v3"),
            (Keystone, "v3.example", "v3.example/v3"),
            (Glance, "c.example/image", "c.example/image/v2"),
            (Glance, "c.example/image/v2/", "c.example/image/v2"),
            (Neutron, "c.example:9696", "c.example:9696/v2.0"),
            (Nova, "c.example/compute", "c.example/compute/v2.1"),
            (Nova, "c.example/v2.1/project", "c.example/v2.1/project"),
        ] {
            let url = service.api_root(&format!("https://{given}").parse().unwrap());
            assert_eq!(url.as_str(), format!("https://{root}"));
        }
    }

    #[test]
    fn several_regions_need_a_choice_and_the_error_lists_them() {
        let two = catalog(&[("compute", Some("a"), "public"), ("compute", Some("b"), "public")]);
        let nova = |region| host(&two, Service::Nova, &address(region, "public"));
        assert_eq!(nova(Some("b")).unwrap(), "compute.b.public");
        assert!(nova(None).unwrap_err().ends_with("regionName to one of: a, b"));
        assert!(nova(Some("c")).unwrap_err().ends_with("regionName to one of: a, b"));
    }

    #[test]
    fn keystones_own_entry_does_not_count_as_a_region() {
        for region in [Some("*"), None, Some("elsewhere")] {
            let one = catalog(&[("identity", region, "public"), ("compute", Some("a"), "public")]);
            let address = address(None, "public");
            assert_eq!(host(&one, Service::Nova, &address).unwrap(), "compute.a.public");
            assert_eq!(host(&one, Service::Keystone, &address).unwrap(), "configured.example");
            assert_eq!(
                one.workload_auth_url(&address).unwrap().host_str(),
                Some("configured.example")
            );
        }
    }

    #[test]
    fn every_regions_deployment_is_found_once_and_none_is_passed_over() {
        let mut entries = vec![
            ("compute", Some("a"), "public"),
            ("compute", Some("b"), "internal"),
            ("image", None, "internal"),
            ("object-store", Some("c"), "public"),
        ];
        let address = address(Some("b"), "internal");
        let found = |entries: &[_], service| {
            let all = catalog(entries).everywhere(service, &address)?.into_iter();
            let named = all.map(|(region, url)| format!("{region}={}", url.host_str().unwrap()));
            Ok::<_, CloudError>(named.collect::<Vec<_>>().join(" "))
        };
        let nova = found(&entries, Service::Nova).unwrap();
        assert_eq!(nova, "b=compute.b.internal a=compute.a.public");
        assert_eq!(found(&entries, Service::Glance).unwrap(), "b=image.none.internal");
        assert_eq!(found(&entries, Service::Swift).unwrap(), "c=object-store.c.public");
        assert_eq!(found(&entries, Service::Heat).unwrap(), "");
        entries.push(("compute", Some("d"), "admin"));
        assert!(found(&entries, Service::Nova).is_err());
    }

    #[test]
    fn we_and_workloads_can_use_different_interfaces() {
        let split = catalog(&[
            ("identity", Some("a"), "public"),
            ("compute", Some("a"), "public"),
            ("compute", Some("a"), "internal"),
            ("image", Some("a"), "public"),
        ]);
        let address = address(None, "internal");
        assert_eq!(host(&split, Service::Nova, &address).unwrap(), "compute.a.internal");
        assert_eq!(
            split.workload_auth_url(&address).unwrap().as_str(),
            "https://identity.a.public/v3"
        );
        assert!(
            host(&split, Service::Glance, &address).unwrap_err().contains("no usable internal")
        );
        assert_eq!(host(&split, Service::Cinder, &address).unwrap(), "");
    }
}
