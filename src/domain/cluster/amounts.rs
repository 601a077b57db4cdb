//! Amounts of the resources that we follow. A fixed set keeps each pod's record small.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::{Add, Sub};

use serde::Deserialize;

use crate::domain::units::{parse_quantity, round_up};

const ORDINARY: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pods"];
/// The device plugins' names for whole GPUs, with their vendors.
const GPUS: [(&str, &str); 5] = [
    ("nvidia.com/gpu", "nvidia"),
    ("amd.com/gpu", "amd"),
    ("gpu.intel.com/i915", "intel"),
    ("gpu.intel.com/xe", "intel"),
    ("habana.ai/gaudi", "intel"),
];

/// Sums and differences saturate, as the numbers come from outside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct Amounts {
    pub milli_cpus: u64,
    pub memory: u64,
    pub storage: u64,
    pub pods: u64,
    /// In the order of [`GPUS`].
    pub gpus: [u32; GPUS.len()],
}

impl From<BTreeMap<String, String>> for Amounts {
    fn from(quantities: BTreeMap<String, String>) -> Self {
        let read = |name| quantities.get(name).and_then(|it| parse_quantity(it)).unwrap_or(0.0);
        let [cpus, memory, storage, pods] = ORDINARY.map(read);
        Self {
            milli_cpus: round_up(cpus * 1000.0),
            memory: round_up(memory),
            storage: round_up(storage),
            pods: round_up(pods),
            gpus: GPUS.map(|(name, _)| read(name) as u32),
        }
    }
}

impl Amounts {
    /// The greater of each.
    pub fn max(self, other: Self) -> Self {
        self.zip(other, u64::max)
    }

    /// The first kind of GPU that there is any of, as its place in `gpus`, and its vendor.
    pub fn gpu_kind(&self) -> Option<(usize, &'static str)> {
        self.gpus.iter().position(|count| *count > 0).map(|kind| (kind, GPUS[kind].1))
    }

    /// By resource name. A kind of GPU is named only if `whole` has some.
    pub fn named(&self, whole: &Self) -> BTreeMap<String, f64> {
        let [memory, storage, pods] = [self.memory, self.storage, self.pods].map(|it| it as f64);
        let ordinary =
            ORDINARY.into_iter().zip([self.milli_cpus as f64 / 1000.0, memory, storage, pods]);
        let kinds = (0..GPUS.len()).filter(|&kind| whole.gpus[kind] > 0);
        let gpus = kinds.map(|kind| (GPUS[kind].0, self.gpus[kind].into()));
        ordinary.chain(gpus).map(|(name, amount)| (name.to_owned(), amount)).collect()
    }

    fn zip(self, other: Self, join: fn(u64, u64) -> u64) -> Self {
        let gpus = |kind: usize| join(self.gpus[kind].into(), other.gpus[kind].into());
        Self {
            milli_cpus: join(self.milli_cpus, other.milli_cpus),
            memory: join(self.memory, other.memory),
            storage: join(self.storage, other.storage),
            pods: join(self.pods, other.pods),
            gpus: std::array::from_fn(|kind| gpus(kind).try_into().unwrap_or(u32::MAX)),
        }
    }
}

impl Add for Amounts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }
}

impl Sub for Amounts {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }
}

impl Sum for Amounts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}
