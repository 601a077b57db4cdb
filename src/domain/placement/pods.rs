//! Replicas in a cluster, which are pods. They are counted node by node, since none can span two.

use super::free::Free;
use super::supply::Choice;
use super::wish::Wish;
use super::{Obstacle, Reason};
use crate::domain::capacity::{Capacity, GpuKind, NodeCapacity, Pool};
use crate::domain::flavor::is_wanted;
use crate::domain::gpu::Hardware;
use crate::domain::taint::untolerated;
use crate::domain::units::GIB;
use crate::domain::version;

pub fn choice<'a>(capacity: &'a Capacity, wish: &Wish) -> Result<Choice<'a>, Obstacle> {
    let (needs, pools) = (wish.needs, &capacity.pools);
    let version = capacity.cluster.as_ref().map_or("", |facts| &facts.version);
    if needs.kubernetes.as_ref().is_some_and(|wanted| !version::matches(version, wanted)) {
        return Err((Reason::WrongVersion, format!("it runs Kubernetes {version}")));
    }
    let (mut is_any_suited, mut free, mut in_the_way) = (pools.is_empty(), 0u64, None);
    for pool in pools.iter().filter(|pool| is_in_place(pool, wish)) {
        let kinds = [&pool.gpus].into_iter().chain(&pool.other_gpus);
        let kinds: Vec<bool> = kinds.map(|kind| is_accepted(kind, wish)).collect();
        if needs.wants_gpus() && !kinds.contains(&true) {
            continue;
        }
        is_any_suited = true;
        let per_node = pool.nodes.iter().map(|node| pods_on(node, &kinds, wish));
        let in_pool = per_node.fold(0, u64::saturating_add);
        match untolerated(&pool.taints, wish.tolerations) {
            None => free = free.saturating_add(in_pool),
            taint => in_the_way = in_the_way.or(taint.filter(|_| in_pool > 0)),
        }
    }
    let also = capacity.message.iter().filter(|_| needs.wants_gpus()).map(|it| format!("; {it}"));
    let also: String = also.collect();
    match (is_any_suited, free, in_the_way) {
        (false, ..) => Err((Reason::NoFlavor, format!("no ready node meets the needs{also}"))),
        (true, 0, Some(taint)) => {
            Err((Reason::Tainted, format!("its only room is on nodes with the taint {taint}")))
        }
        _ => Ok(Choice { server: None, free: Free::exactly(free), doubt: None }),
    }
}

fn is_in_place(pool: &Pool, wish: &Wish) -> bool {
    let needs = wish.needs;
    is_wanted(&needs.architecture, pool.architecture.as_deref())
        && needs.zone.as_ref().is_none_or(|zone| pool.zone.as_ref() == Some(zone))
        && needs.flavor.as_ref().is_none_or(|flavor| pool.flavor_names.contains(flavor))
}

fn is_accepted(kind: &GpuKind, wish: &Wish) -> bool {
    let as_model = |model: Option<&String>| {
        let memory = kind.gpu_memory.map(|gib| gib.saturating_mul(GIB));
        Hardware::new(kind.gpu_vendor.clone(), model.cloned(), memory).sharing(kind.gpu_share)
    };
    let mut models = kind.gpu_models.iter().map(Some).chain([None]);
    *kind != GpuKind::default() && models.any(|model| wish.accepts(&as_model(model)))
}

/// `kinds` says which of the node's kinds of GPU would do. One pod asks for only one kind.
fn pods_on(node: &NodeCapacity, kinds: &[bool], wish: &Wish) -> u64 {
    let counts = [&node.gpus].into_iter().chain(&node.other_gpus).zip(kinds);
    let gpus = counts.filter(|(_, is_accepted)| **is_accepted).map(|(free, _)| *free).max();
    let limits = [
        node.milli_cpus.checked_div(wish.milli_cpus),
        node.memory.checked_div(wish.memory),
        gpus.unwrap_or(0).checked_div(wish.gpus.into()),
        node.pods,
    ];
    limits.into_iter().flatten().min().unwrap_or(u64::MAX)
}
