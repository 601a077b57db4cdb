//! A node's GPUs, from the resources that device plugins offer and the labels that describe them.

use std::collections::BTreeMap;

use super::Amounts;
use crate::domain::card::Name;
use crate::domain::gpu::{Gpus, Hardware};
use crate::domain::gpu_resource::Resource;
use crate::domain::units::{GIB, MIB};

/// Where each vendor's labeller names its GPUs.
const PRODUCT_LABELS: [(&str, &str); 5] = [
    ("nvidia", "nvidia.com/gpu.product"),
    ("nvidia", "gpu.nvidia.com/model"),
    ("amd", "amd.com/gpu.product-name"),
    ("amd", "beta.amd.com/gpu.product-name"),
    ("intel", "gpu.intel.com/product"),
];
/// Where hosted clusters name them, whatever the vendor.
const HOSTED_PRODUCT_LABELS: [&str; 2] =
    ["cloud.google.com/gke-accelerator", "karpenter.k8s.aws/instance-gpu-name"];
/// Set to `true` on a node that has some.
const PRESENCE_LABELS: [&str; 2] = ["nvidia.com/gpu.present", "feature.node.kubernetes.io/amd-gpu"];
/// How many cards there are.
const CARD_COUNT_LABELS: [(&str, &str); 2] =
    [("nvidia", "nvidia.com/gpu.count"), ("intel", "gpu.intel.com/device.count")];
/// Set, to other than 1, where each card is offered as several GPUs.
const SHARING_LABELS: [&str; 3] = [
    "nvidia.com/gpu.replicas",
    "cloud.google.com/gke-gpu-partition-size",
    "cloud.google.com/gke-gpu-sharing-strategy",
];
const PARTITION_LABEL: &str = "amd.com/compute-memory-partition";
/// NVIDIA's own mark on the name of a card that is offered as several.
const SHARED: &str = "-SHARED";

/// The GPUs of one kind on a node.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct GpuSet {
    /// The resource that counts them.
    pub resource: String,
    pub gpus: Gpus,
    /// Their whole name.
    pub product: Option<String>,
}

pub struct Labels<'a>(pub &'a BTreeMap<String, String>);

impl Labels<'_> {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Those that say which GPUs the node has, and how many.
    pub fn about_gpus() -> impl Iterator<Item = &'static str> {
        let by_vendor = PRODUCT_LABELS.iter().chain(&CARD_COUNT_LABELS).map(|(_, label)| *label);
        by_vendor.chain(HOSTED_PRODUCT_LABELS).chain([PARTITION_LABEL])
    }

    /// Whether they say that the node has GPUs.
    pub fn mention_gpus(&self) -> bool {
        let mut products = PRODUCT_LABELS.iter().map(|it| it.1).chain(HOSTED_PRODUCT_LABELS);
        products.any(|name| self.get(name).is_some())
            || PRESENCE_LABELS.iter().any(|name| self.get(name) == Some("true"))
    }

    /// The kinds that can be counted, with whole cards first.
    pub fn gpu_sets(&self, capacity: &Amounts) -> Vec<GpuSet> {
        let sets = capacity.gpus.iter().filter_map(|(resource, count)| self.set(resource, *count));
        let mut sets: Vec<GpuSet> = sets.collect();
        // An integrated GPU must not hide the cards beside it.
        sets.sort_by_key(|set| (set.gpus.hardware.is_share, set.resource.contains("intel")));
        // Every node keeps its own.
        sets.shrink_to_fit();
        sets
    }

    fn set(&self, resource: &str, count: u64) -> Option<GpuSet> {
        let count = u32::try_from(count).unwrap_or(u32::MAX);
        let (vendor, division) = match Resource::of(resource)? {
            Resource::Opaque => return None,
            Resource::Product(product) => {
                let (vendor, product) = (Name::parse(product).vendor, Some(product.to_owned()));
                return Some(GpuSet::new(resource, count, vendor, product, None, false));
            }
            Resource::Gpu("amd") => {
                ("amd", self.get(PARTITION_LABEL).and_then(Division::partition))
            }
            Resource::Gpu(vendor) => {
                (vendor, self.is_shared(vendor, count).then_some(Division::Turns))
            }
            Resource::Shared => ("nvidia", Some(Division::Turns)),
            Resource::Slice(profile) => ("nvidia", Some(Division::Slices(profile))),
            Resource::Partition(mode) => ("amd", Division::partition(mode)),
        };
        let own = PRODUCT_LABELS.iter().filter(|it| it.0 == vendor).map(|it| it.1);
        let card = own.chain(HOSTED_PRODUCT_LABELS).find_map(|name| self.get(name));
        let marked = |mark: &str| card.map(|card| format!("{}{mark}", card.trim_end_matches(mark)));
        let (product, memory, cards) = match division {
            None => (card.map(str::to_owned), self.card_memory(vendor), None),
            Some(Division::Turns) => (marked(SHARED), self.card_memory(vendor), self.cards(vendor)),
            Some(Division::Slices(profile)) => {
                let product = self.get(&format!("{resource}.product")).map(str::to_owned);
                let product = product.or(marked(&format!("-MIG-{profile}")));
                let memory = self.mebibytes(&format!("{resource}.memory"));
                (product.or(Some(format!("MIG-{profile}"))), memory, None)
            }
            Some(Division::Partitions(mode)) => {
                let cards = partitions_per_card(mode, card).map(|each| count.div_ceil(each));
                (marked(&format!("-{}", mode.to_uppercase())), None, cards)
            }
        };
        let mut set =
            GpuSet::new(resource, count, Some(vendor), product, memory, division.is_some());
        set.gpus.physical_count = cards;
        Some(set)
    }

    fn is_shared(&self, vendor: &str, count: u32) -> bool {
        let is_replicated = |name: &&str| self.get(name).is_some_and(|value| value != "1");
        (vendor == "nvidia" && SHARING_LABELS.iter().any(is_replicated))
            || self.cards(vendor).is_some_and(|cards| cards < count)
    }

    fn cards(&self, vendor: &str) -> Option<u32> {
        let (_, label) = CARD_COUNT_LABELS.iter().find(|it| it.0 == vendor)?;
        self.get(label)?.parse().ok().filter(|cards| *cards > 0)
    }

    fn card_memory(&self, vendor: &str) -> Option<u64> {
        let gibibytes =
            |name| self.get(name)?.trim_end_matches('G').parse::<u64>().ok()?.checked_mul(GIB);
        match vendor {
            "nvidia" => {
                self.mebibytes("nvidia.com/gpu.memory").or(gibibytes("gpu.nvidia.com/vram"))
            }
            "amd" => gibibytes("amd.com/gpu.vram"),
            _ => None,
        }
    }

    fn mebibytes(&self, name: &str) -> Option<u64> {
        self.get(name)?.parse::<u64>().ok()?.checked_mul(MIB)
    }
}

/// How cards are offered as more GPUs than there are.
#[derive(Clone, Copy)]
enum Division<'a> {
    Turns,
    Slices(&'a str),
    Partitions(&'a str),
}

impl<'a> Division<'a> {
    /// `mode` is like `cpx_nps4`. In `spx` a card is whole.
    fn partition(mode: &'a str) -> Option<Self> {
        mode.split('_').next().filter(|it| !it.eq_ignore_ascii_case("spx")).map(Self::Partitions)
    }
}

fn partitions_per_card(mode: &str, card: Option<&str>) -> Option<u32> {
    match (mode, card.and_then(|name| Name::parse(name).card).map(|card| card.model)) {
        ("dpx", _) => Some(2),
        ("tpx", _) => Some(3),
        ("qpx", _) => Some(4),
        ("cpx", Some("MI300A")) => Some(6),
        ("cpx", _) => Some(8),
        _ => None,
    }
}

impl GpuSet {
    /// A whole card that is known gets its model, as clouds name it. All else keeps its whole name.
    pub fn new(
        resource: &str,
        count: u32,
        vendor: Option<&str>,
        product: Option<String>,
        memory: Option<u64>,
        is_share: bool,
    ) -> Self {
        let model = product.as_deref().map(|product| match Name::parse(product).whole_card() {
            Some(card) if !is_share => card.model.to_owned(),
            _ => product.to_owned(),
        });
        // The whole name can say more than the model, such as how much memory it has.
        let whole = Hardware::new(vendor.map(str::to_owned), product.clone(), memory);
        let hardware = Hardware { model, ..whole.sharing(is_share) };
        let gpus = Gpus { count, physical_count: None, hardware };
        Self { resource: resource.to_owned(), gpus, product }
    }
}
