//! What the container of each role asks for.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::domain::gpu_resource::Resource;
use crate::domain::target::{Target, TargetGpus};
use crate::domain::text::excerpt;
use crate::domain::units::parse_quantity;
use crate::manifest::htcondor::{Node, ResourceList};

/// Requested by a pod that names neither. HTCondor would otherwise offer the whole node.
const USUAL_REQUESTS: [(&str, &str); 2] = [("cpu", "1"), ("memory", "1Gi")];

pub struct Sizing {
    pub limits: ResourceList,
    pub requests: ResourceList,
    /// It is the only worker on its node, and offers all of that node's CPUs and memory.
    pub has_whole_node: bool,
}

impl Sizing {
    /// `shared` are the pool's own `resources`. An error starts with a field of the role.
    pub fn of(node: &Node, shared: &ResourceList, target: Option<&Target>) -> Result<Self, String> {
        let (mut limits, mut requests) =
            (node.resources.limits.clone(), node.resources.requests.clone());
        for (name, amount) in shared.iter().filter(|(name, _)| !requests.contains_key(*name)) {
            limits.entry(name.clone()).or_insert_with(|| amount.clone());
        }
        // Kubernetes takes a GPU only as a limit.
        for (name, amount) in requests.iter().filter(|(name, _)| is_gpu(name)) {
            limits.entry(name.clone()).or_insert_with(|| amount.clone());
        }
        check_amounts(&limits, &requests)?;

        let is_named = |name: &str| limits.contains_key(name) || requests.contains_key(name);
        let lacking =
            Vec::from_iter(USUAL_REQUESTS.into_iter().filter(|(name, _)| !is_named(name)));
        let has_whole_node = target.is_some()
            && lacking.len() == USUAL_REQUESTS.len()
            && !limits.keys().any(|name| is_gpu(name));
        requests
            .extend(lacking.iter().map(|(name, it)| ((*name).to_owned(), Quantity((*it).into()))));
        if let Some(target) = target {
            add_gpus(&mut limits, target.gpus.as_ref())?;
        }
        Ok(Self { limits, requests, has_whole_node })
    }

    /// The field of the downward API that says how much of a resource is the pod's to offer. With no
    /// limit set, `limits` gives all that the node has.
    pub fn field_for(&self, resource: &str) -> String {
        let is_limit = self.has_whole_node || self.limits.contains_key(resource);
        format!("{}.{resource}", if is_limit { "limits" } else { "requests" })
    }
}

/// The GPUs of every kind among a container's limits.
pub fn count_gpus(limits: &ResourceList) -> u32 {
    let amounts = limits.iter().filter(|(name, _)| is_gpu(name));
    let counts = amounts.filter_map(|(_, amount)| parse_quantity(&amount.0));
    counts.sum::<f64>().ceil() as u32
}

/// A resource such as `nvidia.com/gpumem` measures GPUs, and does not count them.
fn is_gpu(name: &str) -> bool {
    Resource::of(name).is_some_and(|kind| kind != Resource::Opaque || name.ends_with("gpu"))
}

fn check_amounts(limits: &ResourceList, requests: &ResourceList) -> Result<(), String> {
    for (name, amount) in limits.iter().chain(requests) {
        let amount = parse_quantity(&amount.0);
        let limit = limits.get(name).and_then(|limit| parse_quantity(&limit.0));
        let fault = match amount {
            None => "must be an amount like 2, 500m or 64Gi",
            Some(_) if amount > limit && limit.is_some() => "requests more than its limit",
            Some(count) if is_gpu(name) && (count.fract() != 0.0 || amount != limit) => {
                "must be a whole number, and the same as a request and as a limit"
            }
            Some(_) => continue,
        };
        return Err(format!("resources: {} {fault}", excerpt(name)));
    }
    Ok(())
}

/// A worker gets all of its node's GPUs, unless it asks for fewer.
fn add_gpus(limits: &mut ResourceList, gpus: Option<&TargetGpus>) -> Result<(), String> {
    let is_foreign = |name: &&String| is_gpu(name) && gpus.is_none_or(|it| it.resource != **name);
    if let Some(name) = limits.keys().find(is_foreign) {
        return Err(format!("resources has {}, which its flavor lacks; remove one", excerpt(name)));
    }
    let Some(TargetGpus { resource, count, .. }) = gpus else { return Ok(()) };
    limits.entry(resource.clone()).or_insert_with(|| Quantity(count.to_string()));
    match count_gpus(limits) <= *count {
        true => Ok(()),
        false => Err(format!("resources asks for more than the {count} GPUs that its flavor has")),
    }
}
