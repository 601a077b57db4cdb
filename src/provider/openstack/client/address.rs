//! Where a cloud is, and how to reach it.

use url::Url;

use crate::domain::text::fingerprint;

/// Everything about a connection except who logs in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CloudAddress {
    /// Keystone, as configured.
    pub endpoint: Url,
    pub region_name: Option<String>,
    /// The catalog interface that the daemon uses.
    pub interface: String,
    /// The catalog interface written into issued files.
    pub workload_interface: String,
    /// PEM certificates to trust beside the system's.
    pub ca_bundle: Option<String>,
    pub source: Source,
}

/// Where a cloud's settings were written, so that a message can name the user's own field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Region,
    CloudsYaml,
    Variables,
}

impl Source {
    pub fn region_name(self) -> &'static str {
        ["spec.openstack.regionName", "region_name in clouds.yaml", "OS_REGION_NAME"][self as usize]
    }

    pub fn interface(self) -> &'static str {
        ["spec.openstack.interface", "interface in clouds.yaml", "OS_INTERFACE"][self as usize]
    }

    pub fn ca_bundle(self) -> &'static str {
        ["spec.openstack.caBundle", "cacert in clouds.yaml", "OS_CACERT"][self as usize]
    }

    pub fn client_certificate(self) -> &'static str {
        ["tls.crt and tls.key in the Secret", "cert and key in clouds.yaml", "OS_CERT and OS_KEY"]
            [self as usize]
    }
}

impl CloudAddress {
    /// Covers all that an issued `clouds.yaml` says of the address. Delivered Secrets store it.
    pub fn version_for_workloads(&self) -> String {
        let [region_name, ca_bundle] =
            [&self.region_name, &self.ca_bundle].map(|text| text.as_deref().unwrap_or_default());
        fingerprint([self.endpoint.as_str(), region_name, &self.workload_interface, ca_bundle])
    }
}
