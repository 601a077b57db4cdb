//! A Kubernetes cluster as a region: its nodes' shapes, and the capacity on them.

mod amounts;
mod devices;
mod flavors;
mod gpus;
mod node;
mod pod;
pub mod survey;
mod targets;

use std::sync::Arc;

use axum::http::HeaderMap;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

pub use self::amounts::Amounts;
use self::amounts::SavedAmounts;
pub use self::devices::{ClaimStatus, DeviceKey, Devices, Slice, SliceSpec};
pub use self::node::Node;
pub use self::pod::{Load, PodSpec, PodStatus};
pub use self::survey::survey;
use crate::domain::address::ServerAddresses;
use crate::domain::capacity::ClusterFacts;
use crate::domain::flavor::Flavor;
use crate::domain::service::Exports;
use crate::domain::units::GIB;

/// Everything that a valid Region says of its cluster, apart from how to reach it.
#[derive(Clone, Debug, Default)]
pub struct ClusterSettings {
    /// The flavors, by node class. If there are none, they are discovered.
    pub declared: Vec<Flavor>,
    /// Ascending, from nothing.
    pub grades: Vec<Grade>,
    pub addresses: ServerAddresses,
    pub has_proxy: bool,
    pub exports_services: bool,
}

/// The least that a node of some grade has free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grade {
    pub milli_cpus: u64,
    /// In bytes.
    pub memory: u64,
}

impl Grade {
    /// Karmada's.
    pub fn defaults() -> Vec<Self> {
        let cpus = [0, 1, 2, 4, 8, 16, 32, 64, 128].into_iter();
        let grades = cpus.zip([0, 4, 16, 32, 64, 128, 256, 512, 1024]);
        grades.map(|(cpus, gib)| Self { milli_cpus: cpus * 1000, memory: gib * GIB }).collect()
    }
}

/// How to reach a cluster. It can name no file and no command.
#[derive(Clone, Debug)]
pub struct ClusterAccess {
    pub server: Url,
    /// PEM certificates to trust in place of the system's.
    pub ca_bundle: Option<String>,
    pub tls_server_name: Option<String>,
    pub skip_tls_verify: bool,
    /// A URL, which may hold a password.
    pub proxy: Option<SecretString>,
    /// Their values are marked as sensitive.
    pub proxy_headers: HeaderMap,
    pub token: Option<SecretString>,
    /// A certificate and its key, each as base64 of PEM.
    pub client: Option<(String, SecretString)>,
}

impl ClusterAccess {
    pub fn proxy_scheme(&self) -> Option<&str> {
        Some(self.proxy.as_ref()?.expose_secret().split_once(':')?.0)
    }
}

impl PartialEq for ClusterAccess {
    fn eq(&self, other: &Self) -> bool {
        fn parts(access: &ClusterAccess) -> impl PartialEq {
            let ClusterAccess {
                server,
                ca_bundle,
                tls_server_name,
                skip_tls_verify,
                proxy,
                proxy_headers,
                token,
                client,
            } = access;
            let secrets =
                [proxy, token].map(|secret| secret.as_ref().map(ExposeSecret::expose_secret));
            let client =
                client.as_ref().map(|(certificate, key)| (certificate, key.expose_secret()));
            (server, ca_bundle, tls_server_name, skip_tls_verify, proxy_headers, secrets, client)
        }
        parts(self) == parts(other)
    }
}

/// A cluster at one moment.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct ClusterState {
    pub facts: ClusterFacts,
    pub nodes: Vec<(Arc<Node>, Load)>,
    /// What the pods on nodes request, including nodes that are gone.
    #[serde(with = "SavedAmounts")]
    pub allocated: Amounts,
    /// What the pods that wait for a node request.
    #[serde(with = "SavedAmounts")]
    pub allocating: Amounts,
    /// Why GPUs may be missing from `nodes`.
    pub unseen_gpus: Option<String>,
    /// Why the ID in `facts` may not be the one that the cluster gives itself.
    #[serde(default)]
    pub doubt_about_id: Option<String>,
    /// `None` unless the Region asks for them.
    #[serde(default)]
    pub exports: Option<Arc<Exports>>,
}

impl ClusterState {
    /// What stops nothing, apart from what the capacity says.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let about_exports =
            self.exports.iter().flat_map(|exports| super::exports::warnings(exports));
        self.doubt_about_id.clone().into_iter().chain(about_exports)
    }

    /// Adds the GPUs that are offered through DRA to their nodes.
    pub fn add_devices(&mut self, devices: &Devices) {
        for (node, load) in &mut self.nodes {
            if let Some((with_devices, held)) = devices.add_to(node) {
                *node = Arc::new(with_devices);
                *load += &held;
                self.allocated = std::mem::take(&mut self.allocated) + &held.requests;
            }
        }
        self.unseen_gpus = Some(devices.floating()).filter(|count| *count > 0).map(|count| {
            format!("{count} GPUs are not counted, because their ResourceSlices name no one node")
        });
    }

    /// Notes that those GPUs cannot be seen. Any claim may then be for one.
    pub fn lack_devices(&mut self, cause: &str) {
        for (node, _) in self.nodes.iter_mut().filter(|(_, load)| load.has_claims) {
            Arc::make_mut(node).has_uncounted_gpus = true;
        }
        self.unseen_gpus = Some(cause.to_owned());
    }
}

#[cfg(test)]
mod tests;
