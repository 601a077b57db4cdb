//! From a cluster's nodes and their loads to its flavors and its capacity.

use std::collections::{BTreeMap, BTreeSet};

use super::flavors::NodeFlavors;
use super::gpus::GpuSet;
use super::targets::targets;
use super::{Amounts, ClusterSettings, ClusterState, Grade, Load, Node};
use crate::domain::capacity::{
    Capacity, ClusterFacts, Count, FlavorCapacity, GpuKind, GradeCount, NodeCapacity, NodeTotals,
    Pool, Resources,
};
use crate::domain::flavor::Flavor;
use crate::domain::gpu::Hardware;
use crate::domain::text::{enumerate, excerpt};
use crate::domain::units::GIB;

/// The flavors in listing order, and the capacity but for its time.
pub fn survey(state: &ClusterState, settings: &ClusterSettings) -> (Vec<Flavor>, Capacity) {
    let nodes = || state.nodes.iter().map(|(node, _)| &**node);
    let node_flavors = NodeFlavors::new(&settings.declared, nodes());
    let mut flavors: Vec<Flavor> = node_flavors.flavors.values().cloned().collect();
    flavors.sort_by(|a, b| a.order().cmp(&b.order()));

    let mut pools: BTreeMap<Pool, Vec<NodeCapacity>> = BTreeMap::new();
    let mut idle: BTreeMap<&str, Vec<&Node>> = BTreeMap::new();
    for (node, load) in state.nodes.iter().filter(|(node, _)| node.is_open()) {
        let flavor = node_flavors.of(node);
        pools.entry(pool(node, flavor)).or_default().push(capacity(node, load));
        if let Some(flavor) = flavor.filter(|flavor| is_idle(node, load, flavor)) {
            idle.entry(&flavor.id).or_default().push(node);
        }
    }
    let flavor_capacity = |flavor: &Flavor| {
        let all = idle.get(flavor.id.as_str()).into_iter().flatten();
        let (nodes, tainted): (Vec<&Node>, Vec<&Node>) =
            all.partition(|node| node.taints.is_empty());
        let taint = tainted.iter().filter_map(|node| node.taints.first()).min();
        let zones = distinct(nodes.iter().map(|node| &node.zone));
        FlavorCapacity {
            held: 0,
            id: flavor.id.clone(),
            count: Count::between(nodes.len() as u64, nodes.len() as u64),
            by_zone: BTreeMap::new(),
            zones: Some(zones).filter(|zones| !zones.is_empty()),
            message: taint.map(|taint| {
                format!("{} more are idle, with taints such as {taint}", tainted.len())
            }),
        }
    };

    let allocatable: Amounts = nodes().map(|node| &node.allocatable).sum();
    let whole = allocatable.clone() + &state.allocated + &state.allocating;
    let regions = distinct(nodes().map(|node| &node.region));
    let region = regions.first().filter(|_| regions.len() == 1).cloned();
    let uncounted = nodes().filter(|node| node.has_uncounted_gpus).map(|node| excerpt(&node.name));
    let uncounted = Vec::from_iter(BTreeSet::from_iter(uncounted));
    let about_nodes = (!uncounted.is_empty()).then(|| {
        format!(
            "these nodes seem to have GPUs that cannot be counted, so check their device plugin or \
             DRA driver: {}",
            enumerate(&uncounted)
        )
    });
    let messages = state.unseen_gpus.clone().into_iter().chain(about_nodes);
    let capacity = Capacity {
        message: messages.reduce(|all, next| format!("{all}; also, {next}")),
        zones: Some(distinct(nodes().map(|node| &node.zone))),
        flavors: flavors.iter().map(flavor_capacity).collect(),
        cluster: Some(ClusterFacts { region, ..state.facts.clone() }),
        nodes: Some(NodeTotals {
            total: state.nodes.len(),
            ready: nodes().filter(|node| node.is_ready).count(),
            uncounted: uncounted.len(),
        }),
        resources: Some(Resources {
            allocatable: allocatable.named(&whole),
            allocated: state.allocated.named(&whole),
            allocating: state.allocating.named(&whole),
        }),
        grades: count_grades(&settings.grades, pools.values().flatten()),
        pools: pools.into_iter().map(|(pool, nodes)| Pool { nodes, ..pool }).collect(),
        targets: targets(&node_flavors, nodes()).into(),
        ..Capacity::default()
    };
    (flavors, capacity)
}

/// Daemons take a little of every node, so a whole flavor never literally fits on one.
fn is_idle(node: &Node, load: &Load, flavor: &Flavor) -> bool {
    let has_its_gpus = capacity(node, load).gpus >= flavor.gpu_count().into();
    !load.is_work && !node.has_uncounted_gpus && has_its_gpus
}

fn pool(node: &Node, flavor: Option<&Flavor>) -> Pool {
    let declared = flavor.and_then(|flavor| flavor.gpus.as_ref()).map(|gpus| &gpus.hardware);
    let names = flavor.into_iter().flat_map(|it| [it.id.clone(), it.name.clone()]);
    Pool {
        taints: node.taints.clone(),
        architecture: node.architecture.clone().or_else(|| flavor?.architecture.clone()),
        zone: node.zone.clone(),
        flavor_names: Vec::from_iter(BTreeSet::from_iter(names)),
        gpus: gpu_kind(node.gpus.first(), declared),
        other_gpus: node.gpus.iter().skip(1).map(|set| gpu_kind(Some(set), None)).collect(),
        nodes: Vec::new(),
    }
}

/// What a node and its declared flavor together say of one kind of GPU.
fn gpu_kind(set: Option<&GpuSet>, declared: Option<&Hardware>) -> GpuKind {
    let hardware = || declared.into_iter().chain(set.map(|set| &set.gpus.hardware));
    GpuKind {
        gpu_vendor: hardware().find_map(|it| it.vendor.clone()),
        gpu_models: distinct(hardware().map(|it| &it.model).chain(set.map(|set| &set.product))),
        gpu_memory: hardware().find_map(Hardware::full_memory).map(|bytes| bytes / GIB),
        gpu_share: hardware().any(|it| it.is_share),
    }
}

fn capacity(node: &Node, load: &Load) -> NodeCapacity {
    let free = node.allocatable.clone() - &load.requests;
    let mut gpus = node.gpus.iter().map(|set| match node.has_uncounted_gpus {
        true => 0,
        false => free.gpus_of(&set.resource),
    });
    NodeCapacity {
        milli_cpus: free.milli_cpus,
        memory: free.memory,
        gpus: gpus.next().unwrap_or(0),
        other_gpus: gpus.collect(),
        pods: (node.allocatable.pods > 0).then_some(free.pods),
    }
}

/// A node takes its lowest grade over its free resources.
fn count_grades<'a>(
    grades: &[Grade],
    capacities: impl Iterator<Item = &'a NodeCapacity>,
) -> Vec<GradeCount> {
    let empty = |(grade, start): (usize, &Grade)| GradeCount {
        grade,
        cpus: start.milli_cpus as f64 / 1000.0,
        memory: start.memory as f64 / GIB as f64,
        count: 0,
    };
    let mut counts: Vec<GradeCount> = grades.iter().enumerate().map(empty).collect();
    for capacity in capacities {
        let reaches =
            |it: &Grade| capacity.milli_cpus >= it.milli_cpus && capacity.memory >= it.memory;
        if let Some(grade) = grades.iter().rposition(reaches) {
            counts[grade].count += 1;
        }
    }
    counts
}

fn distinct<'a>(values: impl Iterator<Item = &'a Option<String>>) -> Vec<String> {
    BTreeSet::from_iter(values.flatten()).into_iter().cloned().collect()
}
