//! The quotas that a cluster's claim asks for.

use super::{Cloud, Pool};
use crate::domain::gpu_quota::{self, GpuCounts, GpuQuota, model_of};
use crate::domain::limits::Limits;
use crate::domain::quota::{IdentityQuotas, NovaQuotas};

/// Quotas that hold the cluster, and that its claim will be granted. A quota that cannot be asked
/// for is left out. Where it may, it leaves room for the extra control plane node of an upgrade.
pub fn fitting(
    cloud: &Cloud,
    limits: &Limits,
    workers: &Pool,
    control_plane: &Pool,
    notes: &mut Vec<String>,
) -> Result<IdentityQuotas, String> {
    let mut fit = |name: &str,
                   ceiling: Option<u32>,
                   default: fn(NovaQuotas) -> i64,
                   each: fn(&Pool) -> u64| {
        let all = |pool: &Pool| each(pool).saturating_mul(pool.allocation.replicas.into());
        let need = all(workers).saturating_add(all(control_plane));
        let wish = u32::try_from(need.saturating_add(each(control_plane))).unwrap_or(u32::MAX);
        let fix = format!("an operator can raise identity.quotas.ceiling.{name}");
        // Below zero, the cloud has no limit.
        let default =
            cloud.default_quotas.map(|all| u64::try_from(default(all)).unwrap_or(u64::MAX));
        match ceiling.map(u64::from).or(default) {
            Some(most) if most < need => {
                return Err(format!(
                    "it needs a {name} quota of {need}, and the most is {most}; {fix}"
                ));
            }
            Some(_) => {}
            None => notes
                .push(format!("it needs a {name} quota of {need}, and the cloud's is not known")),
        }
        Ok(ceiling.map(|ceiling| ceiling.min(wish)))
    };
    let most = cloud.policy.quotas.most();
    Ok(IdentityQuotas {
        instances: fit("instances", most.instances, |it| it.instances, |_| 1)?,
        cores: fit("cores", most.cores, |it| it.cores, |pool| pool.flavor.cpus.into())?,
        ram: fit("ram", most.ram, |it| it.ram, |pool| pool.flavor.memory_mib)?,
        gpus: gpus(cloud, limits, [workers, control_plane])?,
    })
}

/// Workers are replaced one at a time, the old one first, so no GPU need stand idle.
fn gpus(cloud: &Cloud, limits: &Limits, pools: [&Pool; 2]) -> Result<Option<GpuQuota>, String> {
    let mut counts = GpuCounts::new();
    for Pool { flavor, allocation, .. } in pools {
        if let Some(gpus) = &flavor.gpus {
            let all = gpus.count.saturating_mul(allocation.replicas);
            gpu_quota::add(&mut counts, &model_of(&gpus.hardware), all);
        }
    }
    let (quota, policy) = (GpuQuota::ByModel(counts).normalized(), &cloud.policy.gpus);
    match &limits.gpus {
        None if policy.ceiling.is_none() && policy.default.is_none() => Ok(None),
        Some(limit) if !limit.covers(&quota) => {
            Err(format!("it needs {quota} GPUs, and the organization's limit is {limit}"))
        }
        limit => policy.check(&quota, limit.is_some()).map(|()| Some(quota)),
    }
}
