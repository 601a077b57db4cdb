//! What a caller wants placed.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::Allocation;
use crate::domain::image::canonical_architecture;
use crate::domain::taint::Toleration;
use crate::domain::text::{excerpt, is_plain_name};
use crate::domain::{hold, version};

const ANY_REGION: &str = "*";

/// Asks for a plan. Only `replicas` is required.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(as = PlacementRequest, examples(json!({"replicas": 12, "needs": {"gpus": 8}})))]
pub struct Request {
    /// How many there should be in all, with the current ones.
    pub replicas: u32,
    #[serde(default, deserialize_with = "or_default")]
    pub needs: Needs,
    #[serde(default, deserialize_with = "or_default")]
    pub preferences: Preferences,
    /// How many each region runs now.
    #[serde(default, deserialize_with = "or_default")]
    pub current: BTreeMap<String, u32>,
    /// For the taints of regions, and of clusters' nodes.
    #[serde(default, deserialize_with = "or_default")]
    pub tolerations: Vec<Toleration>,
    /// Puts all the replicas in one region, or none anywhere.
    #[serde(default)]
    pub single_region: bool,
    /// Keeps the plan's room for this long, such as `15m`, and for at most `1h`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<String>,
    /// The identity that the replicas are for. The room of its hold counts as free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<IdentityName>,
    /// The same for an IdentityClaim, which need not exist yet.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "exact_claim")]
    pub claim: Option<ClaimName>,
    /// Whose limit a hold counts against, if it is for no identity or claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub organization: Option<String>,
}

/// Names an identity.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct IdentityName {
    pub region: String,
    pub id: String,
}

/// Names an IdentityClaim.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ClaimName {
    pub namespace: String,
    pub name: String,
}

impl FromStr for IdentityName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (region, id) = text.split_once('/').ok_or("write it as REGION/ID")?;
        Ok(Self { region: region.to_owned(), id: id.to_owned() })
    }
}

impl FromStr for ClaimName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (namespace, name) = text.split_once('/').ok_or("write it as NAMESPACE/NAME")?;
        Ok(Self { namespace: namespace.to_owned(), name: name.to_owned() })
    }
}

impl fmt::Display for ClaimName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The least that one replica needs: a server in a cloud, or a pod in a cluster.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, clap::Args)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Needs {
    /// CPUs; a pod can have a fraction.
    #[arg(long, value_name = "N")]
    #[schema(minimum = 0)]
    pub cpus: Option<f64>,
    /// GiB of memory.
    #[arg(long, value_name = "GIB")]
    #[schema(minimum = 0)]
    pub memory: Option<f64>,
    /// GPUs, each a whole card. With any other need for GPUs, the default is 1.
    #[arg(long, value_name = "N")]
    pub gpus: Option<u32>,
    /// GPUs of this vendor, in any letter case.
    #[arg(long, value_name = "VENDOR")]
    pub gpu_vendor: Option<String>,
    /// GPUs of this model, in any letter case.
    #[arg(long, value_name = "MODEL")]
    pub gpu_model: Option<String>,
    /// GiB of memory on each GPU.
    #[arg(long, value_name = "GIB")]
    #[schema(minimum = 0)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_memory: Option<f64>,
    /// Lets a slice of a card, a virtual GPU or a shared card count as a GPU.
    #[arg(long)]
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "std::ops::Not::not")]
    pub gpu_share: bool,
    /// The flavor with this ID or name.
    #[arg(long, value_name = "NAME")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flavor: Option<String>,
    /// This availability zone.
    #[arg(long, value_name = "ZONE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// This architecture; `amd64` and `arm64` work too.
    #[arg(long, value_name = "NAME")]
    pub architecture: Option<String>,
    /// The Kubernetes version of the image or the cluster, such as `1.31` or `v1.31.2`.
    #[arg(long, value_name = "VERSION")]
    pub kubernetes: Option<String>,
}

/// How the replicas should be shared.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Preferences {
    /// Lets current replicas move, to get nearer the weights.
    pub rebalance: bool,
    /// By region ID, with `*` for all others. Left out, every region has weight 1.
    pub regions: Option<BTreeMap<String, Preference>>,
}

/// One region's part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Preference {
    /// Given before any other replica.
    pub min_replicas: u32,
    pub max_replicas: Option<u32>,
    /// Its share of what the minimums leave.
    pub weight: u32,
}

impl Default for Preference {
    fn default() -> Self {
        Self { min_replicas: 0, max_replicas: None, weight: 1 }
    }
}

/// Go's clients write an empty map or list as `null`.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// Unlike a stored hold's, a request's claim can have no other field.
fn exact_claim<'de, D: Deserializer<'de>>(from: D) -> Result<Option<ClaimName>, D::Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, expecting = "a namespace and a name")]
    struct Exact {
        namespace: String,
        name: String,
    }
    Ok(Option::deserialize(from)?.map(|Exact { namespace, name }| ClaimName { namespace, name }))
}

impl Request {
    /// Refuses what cannot be meant, and puts the needs in the form that listings use.
    pub fn checked(mut self) -> Result<Self, String> {
        Toleration::check_all(&self.tolerations)?;
        for (name, it) in self.preferences.regions.iter().flatten() {
            if it.max_replicas.is_some_and(|max| it.min_replicas > max) {
                let name = excerpt(name);
                return Err(format!("for {name}, minReplicas is above maxReplicas; lower it"));
            }
        }
        self.hold.as_deref().map(hold::parse_length).transpose()?;
        if let Some(ClaimName { namespace, name }) = &self.claim {
            if self.identity.is_some() {
                return Err("give either identity or claim, and not both".to_owned());
            }
            if !is_plain_name(namespace) || !is_plain_name(name) {
                let rule = "up to 63 lower-case letters, digits, dashes and dots";
                return Err(format!("a claim's namespace and name must each be {rule}"));
            }
        }
        let needs = &mut self.needs;
        if [needs.cpus, needs.memory, needs.gpu_memory]
            .iter()
            .flatten()
            .any(|amount| !(0.0..f64::INFINITY).contains(amount))
        {
            return Err(
                "needs.cpus, needs.memory and needs.gpuMemory must be numbers from 0 up".to_owned()
            );
        }
        needs.kubernetes = needs.kubernetes.as_deref().map(version::check).transpose()?;
        needs.architecture = needs.architecture.as_deref().map(canonical_architecture);
        if needs.describes_gpus() {
            needs.gpus.get_or_insert(1);
        }
        Ok(self)
    }

    /// How many replicas a region runs now.
    pub fn runs_in(&self, region: &str) -> u32 {
        self.current.get(region).copied().unwrap_or(0)
    }

    /// The same request for one region alone, which is there known as `id`.
    pub fn only_in(&self, region: &str, id: &str) -> Self {
        let preference = self.preferences.of(region).map(|it| (id.to_owned(), it));
        let regions = Some(preference.into_iter().collect());
        let identity = self.identity.clone().map(|it| IdentityName { region: id.to_owned(), ..it });
        Self {
            preferences: Preferences { regions, ..self.preferences },
            current: [(id.to_owned(), self.runs_in(region))].into(),
            identity,
            ..self.clone()
        }
    }

    /// The request whose plan is just `allocation`, for as long as that room is there.
    pub fn repeating(&self, allocation: &Allocation) -> Self {
        let whole = Self {
            replicas: allocation.replicas,
            needs: Needs { flavor: allocation.flavor.clone(), ..self.needs.clone() },
            preferences: Preferences::default(),
            ..self.clone()
        };
        whole.only_in(&allocation.region, &allocation.region)
    }

    /// Those in its preferences, and then those with current replicas. One may come twice.
    pub fn named_regions(&self) -> impl Iterator<Item = &str> {
        let preferred = self.preferences.regions.iter().flat_map(BTreeMap::keys);
        let preferred = preferred.filter(|name| *name != ANY_REGION);
        preferred.chain(self.current.keys()).map(String::as_str)
    }
}

impl Needs {
    pub(super) fn wants_gpus(&self) -> bool {
        self.gpus.is_some_and(|count| count > 0) || self.describes_gpus()
    }

    fn describes_gpus(&self) -> bool {
        self.gpu_vendor.is_some()
            || self.gpu_model.is_some()
            || self.gpu_memory.is_some()
            || self.gpu_share
    }
}

impl Preferences {
    pub(super) fn of(&self, region: &str) -> Option<Preference> {
        let Some(regions) = &self.regions else { return Some(Preference::default()) };
        regions.get(region).or_else(|| regions.get(ANY_REGION)).copied()
    }
}
