//! What a caller wants of a cluster.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::identity::claim_id;
use crate::domain::placement::{self, Needs};
use crate::domain::rotation::SHORTEST_INTERVAL;
use crate::domain::text::{is_plain_name, is_unprintable};
use crate::domain::units::parse_duration;

/// Leaves room for the endings of its objects' names, which become label values.
const LONGEST_NAME: usize = 40;
/// The most that Kubernetes supports.
const MAX_NODES: u32 = 5000;
const MAX_CONTROL_PLANE_NODES: u32 = 9;
/// Neutron's own default.
const MAX_NAME_SERVERS: usize = 5;
const LONGEST_IMAGE: usize = 512;

/// Asks for a cluster's manifests.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, clap::Args)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(as = ClusterRequest, examples(json!({
    "name": "training", "namespace": "team-a", "nodes": 1, "needs": {"gpus": 8, "kubernetes": "1.32"}
})))]
#[group(id = "cluster")]
pub struct Request {
    /// The cluster's name.
    pub name: String,
    /// The team's namespace, in which the objects are made.
    #[arg(short, long, value_name = "NAME")]
    pub namespace: String,
    /// How many workers it has, or at most has if it scales by itself.
    #[arg(long, value_name = "N")]
    #[schema(minimum = 1, maximum = 5000)]
    pub nodes: u32,
    /// Lets the cluster autoscaler go down to this many workers, which can be 0.
    #[arg(long, value_name = "N")]
    pub min_nodes: Option<u32>,
    /// Keeps the room for the workers for this long, such as 15m, and for at most 1h.
    #[arg(long, value_name = "DURATION")]
    pub hold: Option<String>,
    /// The region to use. The default is the first that has room for certain.
    #[arg(short, long, env = "REGIOND_REGION", value_name = "ID")]
    pub region: Option<String>,
    /// An odd number. The default is 3, or 1 if the cloud has no load balancers or no room for 3.
    #[arg(long, value_name = "N")]
    pub control_plane_nodes: Option<u32>,
    /// The control plane's flavor. The default is the smallest with 2 CPUs and 4 GiB.
    #[arg(long, value_name = "NAME")]
    pub control_plane_flavor: Option<String>,
    /// GiB of the root volume, for a flavor with no disk. The default is 50, or what the image needs.
    #[arg(long = "root-volume", value_name = "GIB")]
    #[serde(rename = "rootVolumeGiB")]
    pub root_volume_gib: Option<u32>,
    /// The nodes' DNS servers. The default is the cloud's.
    #[arg(long = "dns", value_name = "ADDRESS", value_delimiter = ',')]
    #[schema(value_type = Option<Vec<String>>)]
    pub dns_servers: Option<Vec<IpAddr>>,
    /// How often the cluster gets a new credential, such as 30d. The default is only on demand.
    #[arg(long, value_name = "DURATION")]
    pub rotation_interval: Option<String>,
    /// An image with kubectl, for a cluster that cannot pull Kubernetes' own.
    #[arg(long, value_name = "IMAGE")]
    pub kubectl_image: Option<String>,
    /// What each worker needs.
    #[serde(default)]
    #[command(flatten, next_help_heading = "What each worker needs")]
    pub needs: Needs,
}

impl Request {
    /// That of the cluster's claim, whether it exists or not.
    pub fn identity_id(&self) -> String {
        claim_id(&self.namespace, &self.name)
    }

    /// Refuses what Kubernetes or Cluster API would, and puts the needs in the form that listings use.
    pub fn checked(mut self) -> Result<Self, String> {
        let is_label = |name: &str| is_plain_name(name) && !name.contains('.');
        let is_odd = |nodes: u32| nodes % 2 == 1 && nodes <= MAX_CONTROL_PLANE_NODES;
        let is_image = |image: &str| {
            (1..=LONGEST_IMAGE).contains(&image.len())
                && !image.contains(|c: char| c.is_whitespace() || is_unprintable(c))
        };
        let is_interval = |text: &str| {
            // An IdentityClaim takes only this way of writing it.
            text.starts_with(|c: char| c.is_ascii_digit())
                && text.ends_with(['s', 'm', 'h', 'd', 'w'])
                && text.chars().all(|c| c.is_ascii_digit() || "smhdw".contains(c))
                && parse_duration(text).is_ok_and(|interval| interval >= SHORTEST_INTERVAL)
        };
        let label = "lower-case letters, digits and inner dashes";
        let rules = [
            (
                is_label(&self.name) && self.name.len() <= LONGEST_NAME,
                format!("the name must be up to {LONGEST_NAME} {label}"),
            ),
            (is_label(&self.namespace), format!("the namespace must be up to 63 {label}")),
            (
                (1..=MAX_NODES).contains(&self.nodes),
                format!("the number of nodes must be from 1 to {MAX_NODES}"),
            ),
            (
                self.min_nodes.is_none_or(|least| least <= self.nodes),
                "the least number of nodes is above the number of nodes; lower it".to_owned(),
            ),
            (
                self.control_plane_nodes.is_none_or(is_odd),
                format!(
                    "etcd needs an odd number of control plane nodes, up to {MAX_CONTROL_PLANE_NODES}"
                ),
            ),
            (
                self.dns_servers.as_ref().is_none_or(|all| all.len() <= MAX_NAME_SERVERS),
                format!("give at most {MAX_NAME_SERVERS} DNS servers"),
            ),
            (
                self.rotation_interval.as_deref().is_none_or(is_interval),
                "the rotation interval must be an hour or more, written like 12h or 30d".to_owned(),
            ),
            (
                self.kubectl_image.as_deref().is_none_or(is_image),
                format!(
                    "the kubectl image must be up to {LONGEST_IMAGE} characters, with no space"
                ),
            ),
        ];
        if let Some((_, fault)) = rules.into_iter().find(|(holds, _)| !holds) {
            return Err(fault);
        }
        let (needs, hold) = (self.needs, self.hold.clone());
        self.needs = placement::Request { needs, hold, ..Default::default() }.checked()?.needs;
        Ok(self)
    }
}
