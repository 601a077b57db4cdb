//! Amounts of the resources that we follow. Leaving out all others keeps each pod's record small.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::{Add, Sub};

use serde::Deserialize;

use crate::domain::gpu_resource::Resource;
use crate::domain::units::{parse_quantity, round_up};

const ORDINARY: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pods"];
/// More than any node has, so that no object can make its record large.
const MAX_GPU_RESOURCES: usize = 32;

/// Sums and differences saturate, as the numbers come from outside.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct Amounts {
    pub milli_cpus: u64,
    pub memory: u64,
    pub storage: u64,
    pub pods: u64,
    /// By resource name. None is zero.
    pub gpus: BTreeMap<String, u64>,
}

/// [`Amounts`] on disk. Its own `Deserialize` reads Kubernetes' quantities.
#[derive(serde::Serialize, Deserialize)]
#[serde(remote = "Amounts")]
pub struct SavedAmounts {
    milli_cpus: u64,
    memory: u64,
    storage: u64,
    pods: u64,
    gpus: BTreeMap<String, u64>,
}

impl From<BTreeMap<String, String>> for Amounts {
    fn from(quantities: BTreeMap<String, String>) -> Self {
        let read = |name| quantities.get(name).and_then(|it| parse_quantity(it)).unwrap_or(0.0);
        let [cpus, memory, storage, pods] = ORDINARY.map(read);
        let gpus = quantities.keys().filter(|name| Resource::of(name).is_some());
        let gpus = gpus.map(|name| (name.clone(), read(name) as u64)).filter(|(_, n)| *n > 0);
        Self {
            milli_cpus: round_up(cpus * 1000.0),
            memory: round_up(memory),
            storage: round_up(storage),
            pods: round_up(pods),
            gpus: gpus.take(MAX_GPU_RESOURCES).collect(),
        }
    }
}

impl Amounts {
    pub fn of_gpus(resource: &str, count: u64) -> Self {
        let gpus = (count > 0).then(|| (resource.to_owned(), count));
        Self { gpus: gpus.into_iter().collect(), ..Self::default() }
    }

    /// The greater of each.
    pub fn max(self, other: &Self) -> Self {
        self.zip(other, u64::max)
    }

    pub fn gpus_of(&self, resource: &str) -> u64 {
        self.gpus.get(resource).copied().unwrap_or(0)
    }

    /// By resource name. A kind of GPU is named if `whole` has some.
    pub fn named(&self, whole: &Self) -> BTreeMap<String, f64> {
        let [memory, storage, pods] = [self.memory, self.storage, self.pods].map(|it| it as f64);
        let ordinary =
            ORDINARY.into_iter().zip([self.milli_cpus as f64 / 1000.0, memory, storage, pods]);
        let gpus = whole.gpus.keys().map(|name| (name.as_str(), self.gpus_of(name) as f64));
        ordinary.chain(gpus).map(|(name, amount)| (name.to_owned(), amount)).collect()
    }

    /// `join` must leave an amount as it is when the other is zero.
    fn zip(mut self, other: &Self, join: fn(u64, u64) -> u64) -> Self {
        for (name, amount) in &other.gpus {
            match self.gpus.get_mut(name) {
                Some(own) => *own = join(*own, *amount),
                None => self.gpus.extend([(name.clone(), join(0, *amount))]),
            }
        }
        self.gpus.retain(|_, amount| *amount > 0);
        Self {
            milli_cpus: join(self.milli_cpus, other.milli_cpus),
            memory: join(self.memory, other.memory),
            storage: join(self.storage, other.storage),
            pods: join(self.pods, other.pods),
            gpus: self.gpus,
        }
    }
}

impl Add<&Self> for Amounts {
    type Output = Self;

    fn add(self, other: &Self) -> Self {
        self.zip(other, u64::saturating_add)
    }
}

impl Sub<&Self> for Amounts {
    type Output = Self;

    fn sub(self, other: &Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }
}

impl<'a> Sum<&'a Self> for Amounts {
    fn sum<I: Iterator<Item = &'a Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}
