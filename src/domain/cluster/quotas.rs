//! The quotas that a cluster's claim asks for.

use super::{Cloud, Pool};
use crate::domain::flavor::Flavor;
use crate::domain::gpu_quota::{self, GpuCounts, GpuQuota, model_of};
use crate::domain::limits::Limits;
use crate::domain::quota::{IdentityQuotas, NovaQuotas};

/// One of Nova's quotas.
struct Kind {
    name: &'static str,
    ceiling: Option<u32>,
    /// The cloud's own, if it is known. Below zero, there is no limit.
    default: Option<i64>,
    of_one: fn(&Flavor) -> u64,
}

/// Quotas that hold the workers and the control plane, and that their claim will be granted. A quota
/// that cannot be asked for is left out.
pub fn fitting(
    cloud: &Cloud,
    limits: &Limits,
    pools: [&Pool; 2],
    notes: &mut Vec<String>,
) -> Result<IdentityQuotas, String> {
    let most = cloud.policy.quotas.most();
    let mut fit = |name, ceiling, default: fn(NovaQuotas) -> i64, of_one: fn(&Flavor) -> u64| {
        Kind { name, ceiling, default: cloud.default_quotas.map(default), of_one }.fit(pools, notes)
    };
    Ok(IdentityQuotas {
        instances: fit("instances", most.instances, |it| it.instances, |_| 1)?,
        cores: fit("cores", most.cores, |it| it.cores, |flavor| flavor.cpus.into())?,
        ram: fit("ram", most.ram, |it| it.ram, |flavor| flavor.memory_mib)?,
        gpus: gpus(cloud, limits, pools)?,
    })
}

impl Kind {
    /// Where it may, it leaves room for the extra control plane node of an upgrade.
    fn fit(
        self,
        [workers, control_plane]: [&Pool; 2],
        notes: &mut Vec<String>,
    ) -> Result<Option<u32>, String> {
        let Self { name, ceiling, default, of_one } = self;
        let one = |pool: &Pool| pool.flavors().map(of_one).max().unwrap_or(0);
        let all = |pool: &Pool| one(pool).saturating_mul(pool.allocation.replicas.into());
        let need = all(workers).saturating_add(all(control_plane));
        let wish = need.saturating_add(one(control_plane));
        let default = default.map(|quota| u64::try_from(quota).unwrap_or(u64::MAX));
        let short = |need, most| {
            format!(
                "a quota of {need} for {name}, and the most is {most}; an operator can raise \
                 identity.quotas.ceiling.{name}"
            )
        };
        match ceiling.map(u64::from).or(default) {
            Some(most) if most < need => return Err(format!("it needs {}", short(need, most))),
            Some(most) if most < wish => {
                notes.push(format!("an upgrade will need {}", short(wish, most)))
            }
            Some(_) => {}
            None => notes.push(format!(
                "it needs a quota of {need} for {name}, and the cloud's is not known"
            )),
        }
        Ok(ceiling.map(|ceiling| u32::try_from(wish).unwrap_or(u32::MAX).min(ceiling)))
    }
}

/// Workers are replaced one at a time, the old one first, so no GPU need stand idle.
fn gpus(cloud: &Cloud, limits: &Limits, pools: [&Pool; 2]) -> Result<Option<GpuQuota>, String> {
    let mut counts = GpuCounts::new();
    for pool in pools {
        let mut of_one = GpuCounts::new();
        for gpus in pool.flavors().filter_map(|flavor| flavor.gpus.as_ref()) {
            let most = of_one.entry(model_of(&gpus.hardware)).or_default();
            *most = gpus.count.max(*most);
        }
        for (model, count) in of_one {
            gpu_quota::add(&mut counts, &model, count.saturating_mul(pool.allocation.replicas));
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
