//! The node selector, tolerations and GPUs that put a pod on each flavor.

use std::collections::{BTreeMap, BTreeSet};

use super::Node;
use super::flavors::NodeFlavors;
use super::gpus::GpuSet;
use super::node::CLASS_LABEL;
use crate::domain::flavor::Flavor;
use crate::domain::gpu_quota::model_of;
use crate::domain::gpu_resource::Resource;
use crate::domain::taint::{Effect, Taint};
use crate::domain::target::{Target, TargetGpus};

const DECLARE: &str = "declare the flavors in the Region's nodes[], and label their nodes";

pub fn targets<'a>(flavors: &NodeFlavors, nodes: impl Iterator<Item = &'a Node>) -> Vec<Target> {
    // One node stands for all that are like it, since a cluster has thousands.
    let mut kinds = BTreeMap::new();
    for node in nodes {
        let flavor = flavors.of(node).map(|flavor| flavor.id.as_str());
        let taints = Vec::from_iter(node.taints.iter().filter(|taint| marks_gpus(taint)));
        kinds.entry((flavor, &node.shape, taints)).or_insert(node);
    }
    let of_flavor = |flavor: &Flavor| {
        let (own, others): (Vec<_>, Vec<_>) =
            kinds.iter().partition(|((id, ..), _)| *id == Some(&flavor.id));
        let [own, others] = [own, others].map(|all| Vec::from_iter(all.iter().map(|(_, it)| **it)));
        let mut target = target(flavor, &own);
        if flavors.is_declared {
            target.node_selector = [(CLASS_LABEL.to_owned(), flavor.id.clone())].into();
        } else if others.iter().any(|other| would_mislead(&target, own.first().copied(), other)) {
            target.problem = Some(format!("no label tells its nodes from others; {DECLARE}"));
        }
        target
    };
    flavors.flavors.values().map(of_flavor).collect()
}

fn target(flavor: &Flavor, nodes: &[&Node]) -> Target {
    let shared = |label: &&(String, String)| nodes.iter().all(|node| node.shape.contains(label));
    let labels = nodes.first().into_iter().flat_map(|node| &node.shape).filter(shared);
    let on_all = |taint: &&Taint| nodes.iter().all(|node| node.taints.contains(taint));
    let taints = nodes.first().into_iter().flat_map(|node| &node.taints);
    let keys = taints.filter(|taint| marks_gpus(taint)).filter(on_all).map(|it| it.key.clone());
    let (gpus, problem) = gpus(flavor, nodes).map_or_else(|why| (None, Some(why)), |it| (it, None));
    // Kubernetes' own convention is a taint that is named after the resource.
    let tolerated = BTreeSet::from_iter(keys.chain(gpus.iter().map(|gpus| gpus.resource.clone())));
    Target {
        flavor: flavor.id.clone(),
        name: flavor.name.clone(),
        node_selector: labels.cloned().collect(),
        tolerated: tolerated.into_iter().collect(),
        gpus,
        problem,
    }
}

fn gpus(flavor: &Flavor, nodes: &[&Node]) -> Result<Option<TargetGpus>, String> {
    let Some(gpus) = &flavor.gpus else { return Ok(None) };
    let offered = nodes.iter().find_map(|node| node.gpus.first()).map(|set| set.resource.clone());
    // A declared flavor may have no node until an autoscaler sees a pod that waits for one.
    let usual = gpus.hardware.vendor.as_ref().map(|vendor| format!("{vendor}.com/gpu"));
    let is_countable = |name: &String| Resource::of(name).is_some_and(|it| it != Resource::Opaque);
    let resource = offered.or(usual).filter(is_countable);
    let resource = resource.ok_or("no device plugin offers its GPUs, and pools do not use DRA")?;
    Ok(Some(TargetGpus { resource, count: gpus.count, model: model_of(&gpus.hardware) }))
}

/// Any other taint, such as one that reserves nodes for a team, is not ours to pass.
fn marks_gpus(taint: &Taint) -> bool {
    let names_gpus = [&taint.key, &taint.value].iter().any(|it| it.eq_ignore_ascii_case("gpu"))
        || Resource::of(&taint.key).is_some_and(|it| it != Resource::Opaque);
    taint.effect == Effect::NoSchedule && (names_gpus || taint.key == CLASS_LABEL)
}

/// Whether a pod could land on `other`, and get other hardware than on `own`. A node with the same
/// cards is as good, though it may have a little less memory and so be another flavor.
fn would_mislead(target: &Target, own: Option<&Node>, other: &Node) -> bool {
    let has =
        |(name, value): (&String, &String)| other.shape.contains(&(name.clone(), value.clone()));
    let differs = match own.and_then(|node| node.gpus.first()) {
        Some(GpuSet { resource, product, .. }) => {
            other.gpus.iter().any(|set| set.resource == *resource && set.product != *product)
        }
        None => own.is_none_or(|own| {
            own.instance_type.is_none() && own.capacity.milli_cpus != other.capacity.milli_cpus
        }),
    };
    differs && target.node_selector.iter().all(has)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn node(product: Option<&str>, cpus: u32, taints: &[&str]) -> Node {
        let labels = product.map(|it| ("nvidia.com/gpu.product".to_owned(), it.to_owned()));
        let amounts = json!({"cpu": cpus.to_string(), "nvidia.com/gpu": "8"});
        let amounts: crate::provider::kubernetes::capacity::Amounts =
            serde_json::from_value(amounts).unwrap();
        let taints = taints.iter().map(|text| {
            let (pair, effect) = text.split_once(':').unwrap();
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            serde_json::from_value(json!({"key": key, "value": value, "effect": effect})).unwrap()
        });
        let taints = taints.collect();
        Node { taints, ..Node::new(&labels.into_iter().collect(), amounts.clone(), amounts) }
    }

    fn of(nodes: &[Node]) -> Vec<Target> {
        targets(&NodeFlavors::new(&[], nodes.iter()), nodes.iter())
    }

    #[test]
    fn only_the_taints_that_mark_all_its_nodes_as_gpu_nodes_are_tolerated() {
        let common = [
            "sku=gpu:NoSchedule",
            "for=gpu-team:NoSchedule",
            "gpu-repair:NoSchedule",
            "gpu:NoExecute",
        ];
        let drained = [&common[..], &["dedicated=gpu:NoSchedule"]].concat();
        let [target] =
            &of(&[node(Some("NVIDIA-H100"), 64, &drained), node(Some("NVIDIA-H100"), 64, &common)])
                [..]
        else {
            panic!("they are one flavor");
        };
        assert_eq!(target.tolerated, ["nvidia.com/gpu", "sku"]);
        assert_eq!(target.node_selector["nvidia.com/gpu.product"], "NVIDIA-H100");
        assert_eq!(target.gpus.as_ref().unwrap().model, "H100");
    }

    #[test]
    fn a_selector_that_would_also_match_other_cards_is_refused() {
        let nodes = [node(None, 16, &[]), node(Some("A100"), 32, &[]), node(Some("A100"), 64, &[])];
        let problems = Vec::from_iter(of(&nodes).iter().map(|target| target.problem.is_some()));
        assert_eq!(problems, [true, false, false]);
    }
}
