//! A cluster's flavors, which are the shapes of its nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Node;
use super::gpus::GpuSet;
use crate::domain::flavor::Flavor;
use crate::domain::units::{GIB, MIB};

/// The flavors by ID, and which nodes have them.
pub struct NodeFlavors {
    pub flavors: BTreeMap<String, Flavor>,
    pub is_declared: bool,
}

impl NodeFlavors {
    pub fn new<'a>(declared: &[Flavor], nodes: impl Iterator<Item = &'a Node>) -> Self {
        let mut flavors: BTreeMap<_, _> =
            declared.iter().map(|it| (it.id.clone(), it.clone())).collect();
        let is_declared = !declared.is_empty();
        let is_known = |node: &&Node| node.capacity.milli_cpus > 0 && !node.has_uncounted_gpus;
        for shape in nodes.filter(|_| !is_declared).filter(is_known).map(shape) {
            // Like machines differ by a little, and a flavor promises only what all of them have.
            let flavor = flavors.entry(shape.id.clone()).or_insert_with(|| shape.clone());
            flavor.memory_mib = flavor.memory_mib.min(shape.memory_mib);
            flavor.disk_gb = flavor.disk_gb.min(shape.disk_gb);
            if flavor.name != shape.name {
                flavor.name = shape.id;
            }
            if let Some((ours, theirs)) = flavor.gpus.as_mut().map(Arc::make_mut).zip(shape.gpus) {
                ours.hardware = ours.hardware.clone().common_with(&theirs.hardware);
            }
        }
        Self { flavors, is_declared }
    }

    pub fn of(&self, node: &Node) -> Option<&Flavor> {
        match self.is_declared {
            true => self.flavors.get(node.class.as_ref()?),
            false => self.flavors.get(&id(node)).filter(|_| !node.has_uncounted_gpus),
        }
    }
}

fn shape(node: &Node) -> Flavor {
    Flavor {
        id: id(node),
        name: node.instance_type.clone().unwrap_or_else(|| id(node)),
        cpus: (node.capacity.milli_cpus / 1000).try_into().unwrap_or(u32::MAX),
        memory_mib: node.capacity.memory / MIB,
        disk_gb: node.capacity.storage / 1_000_000_000,
        gpus: node.gpus.first().map(|set| Arc::new(set.gpus.clone())),
        architecture: node.architecture.clone(),
        ..Flavor::default()
    }
}

/// Such as `96c-1024g-8xnvidia-h100-80gb-hbm3`. It depends on no other node, so it never changes.
fn id(node: &Node) -> String {
    let size = format!("{}c-{}g", node.capacity.milli_cpus / 1000, node.capacity.memory / GIB);
    let gpus = node.gpus.iter().map(|GpuSet { gpus, product, .. }| {
        let name = product.as_ref().or(gpus.hardware.vendor.as_ref()).map_or("gpu", String::as_str);
        let mark = if product.is_none() && gpus.hardware.is_share { "-shared" } else { "" };
        format!("{}x{}{mark}", gpus.count, name.to_lowercase())
    });
    let architecture = node.architecture.clone().filter(|name| name != "x86_64");
    [size].into_iter().chain(gpus).chain(architecture).collect::<Vec<_>>().join("-")
}
