//! GPUs that pods claim through dynamic resource allocation (DRA).
//!
//! A driver lists a node's devices in ResourceSlices, and a ResourceClaim's status says which it
//! holds. Each kind of device becomes one more resource of its node, so all else counts it as usual.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Deserialize;

use super::gpus::GpuSet;
use super::{Amounts, Load, Node};
use crate::domain::text::{digest, excerpt};
use crate::domain::units::{parse_quantity, round_up};

/// Stands for a device's driver, pool and name.
pub type DeviceKey = [u8; 16];

/// A ResourceSlice's `spec`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SliceSpec {
    driver: String,
    node_name: String,
    pool: SlicePool,
    devices: Vec<ListedDevice>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct SlicePool {
    name: String,
    generation: i64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListedDevice {
    name: String,
    node_name: Option<String>,
    attributes: BTreeMap<String, Attribute>,
    capacity: BTreeMap<String, Capacity>,
    consumes_counters: Vec<serde::de::IgnoredAny>,
    taints: Vec<DeviceTaint>,
    /// The API's version v1beta1 has all but the name in here.
    basic: Option<Box<Self>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Attribute {
    string: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Capacity {
    value: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct DeviceTaint {
    effect: String,
}

/// A ResourceClaim's `status`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClaimStatus {
    allocation: Option<Allocation>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Allocation {
    devices: AllocatedDevices,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct AllocatedDevices {
    results: Vec<AllocatedDevice>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AllocatedDevice {
    driver: String,
    pool: String,
    device: String,
    admin_access: Option<bool>,
}

/// What is kept of a ResourceSlice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    pool: [u8; 16],
    generation: i64,
    devices: Vec<Device>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Device {
    key: DeviceKey,
    node: String,
    /// A set of one.
    kind: GpuSet,
    is_tainted: bool,
    /// Whether it is made of the same parts as other devices, so that a claim of one ends others.
    overlaps: bool,
}

fn is_for_gpus(driver: &str) -> bool {
    driver.split(['.', '-']).any(|part| part == "gpu")
}

impl SliceSpec {
    /// `None` if its devices are not GPUs.
    pub fn reduce(self) -> Option<Slice> {
        let Self { driver, node_name, pool, devices } =
            Some(self).filter(|it| is_for_gpus(&it.driver))?;
        let vendor = ["nvidia", "amd", "intel"].into_iter().find(|name| driver.contains(name));
        let device = |listed: &ListedDevice| {
            let facts = listed.basic.as_deref().unwrap_or(listed);
            let attribute = |name| named(&facts.attributes, name)?.string.as_deref();
            // NVIDIA's driver lists a card a second time for passing it through to a machine.
            let class = Some(attribute("type").unwrap_or_default()).filter(|it| *it != "vfio")?;
            let mark = match class {
                "mig" => Some(format!(" MIG {}", attribute("profile").unwrap_or_default())),
                _ if class.ends_with("partition") => Some(" partition".to_owned()),
                _ => None,
            };
            let card = attribute("productName").or(attribute("model"));
            let product = card.map(|card| format!("{card}{}", mark.as_deref().unwrap_or_default()));
            let product = product.map(|name| excerpt(&name).replace(' ', "-"));
            let memory = named(&facts.capacity, "memory").and_then(|it| parse_quantity(&it.value));
            let resource = format!("{}/{}", excerpt(&driver), product.as_deref().unwrap_or("gpu"));
            Some(Device {
                key: digest([&driver, &pool.name, &listed.name]),
                node: facts.node_name.clone().unwrap_or_else(|| node_name.clone()),
                kind: GpuSet::new(
                    &resource,
                    1,
                    vendor,
                    product,
                    memory.map(round_up),
                    mark.is_some(),
                ),
                is_tainted: facts.taints.iter().any(|taint| taint.effect != "None"),
                overlaps: !facts.consumes_counters.is_empty(),
            })
        };
        let devices = devices.iter().filter_map(device).collect();
        Some(Slice { pool: digest([&driver, &pool.name]), generation: pool.generation, devices })
    }
}

/// A name may have its driver's domain in front.
fn named<'a, T>(all: &'a BTreeMap<String, T>, name: &str) -> Option<&'a T> {
    all.iter().find(|(key, _)| key.rsplit('/').next() == Some(name)).map(|(_, value)| value)
}

impl ClaimStatus {
    /// The GPUs that it keeps from others, if any. A claim for monitoring keeps none.
    pub fn reduce(self) -> Option<Vec<DeviceKey>> {
        let results = self.allocation?.devices.results.into_iter();
        let held = results.filter(|it| is_for_gpus(&it.driver) && it.admin_access != Some(true));
        let keys: Vec<_> = held.map(|it| digest([it.driver, it.pool, it.device])).collect();
        Some(keys).filter(|keys| !keys.is_empty())
    }
}

/// A cluster's devices at one moment.
pub struct Devices<'a> {
    /// Those that are not on one node have the empty name.
    by_node: HashMap<&'a str, Vec<&'a Device>>,
    claimed: HashSet<&'a DeviceKey>,
}

impl<'a> Devices<'a> {
    pub fn new(
        slices: impl Iterator<Item = &'a Slice> + Clone,
        claimed: impl Iterator<Item = &'a DeviceKey>,
    ) -> Self {
        let mut generations: HashMap<_, i64> = HashMap::new();
        for slice in slices.clone() {
            let newest = generations.entry(slice.pool).or_insert(slice.generation);
            *newest = slice.generation.max(*newest);
        }
        let current =
            slices.filter(|slice| generations.get(&slice.pool) == Some(&slice.generation));
        let mut by_node: HashMap<&str, Vec<&Device>> = HashMap::new();
        for device in current.flat_map(|slice| &slice.devices) {
            by_node.entry(&device.node).or_default().push(device);
        }
        Self { by_node, claimed: claimed.collect() }
    }

    /// How many GPUs several nodes can reach. No node's count includes them.
    pub fn floating(&self) -> usize {
        self.by_node.get("").map_or(0, Vec::len)
    }

    /// The node with its devices, and what claims hold of them. `None` if it has none.
    pub fn add_to(&self, node: &Node) -> Option<(Node, Load)> {
        let (devices, mut node) = (self.by_node.get(node.name.as_str())?, node.clone());
        // A device plugin may offer the same cards again, and then neither knows of the other's use.
        let is_offered_twice = |device: &&Device| {
            let vendor = &device.kind.gpus.hardware.vendor;
            node.gpus.iter().any(|set| set.gpus.hardware.vendor == *vendor)
        };
        node.has_uncounted_gpus = devices.iter().any(|it| it.overlaps || is_offered_twice(it));
        let mut held = Amounts::default();
        for device in devices.iter().filter(|_| !node.has_uncounted_gpus) {
            let some = |count: bool| Amounts::of_gpus(&device.kind.resource, count.into());
            let is_held = self.claimed.contains(&device.key);
            node.capacity = node.capacity + &some(true);
            node.allocatable = node.allocatable + &some(is_held || !device.is_tainted);
            held = held + &some(is_held);
            match node.gpus.iter_mut().find(|set| set.resource == device.kind.resource) {
                Some(set) => set.gpus.count += 1,
                None => node.gpus.push(device.kind.clone()),
            }
        }
        node.gpus.sort_by(|a, b| {
            (a.gpus.hardware.is_share, &a.resource).cmp(&(b.gpus.hardware.is_share, &b.resource))
        });
        Some((node, Load { is_work: !held.gpus.is_empty(), requests: held, has_claims: false }))
    }
}
