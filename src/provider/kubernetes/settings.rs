//! Checks a well-formed `kubernetes` section.

use super::addresses;
use super::capacity::{ClusterSettings, Grade};
use crate::domain::flavor::Flavor;
use crate::domain::image::canonical_architecture;
use crate::domain::units::{MIB, parse_quantity, round_up};
use crate::manifest::fields::{gpus, memory};
use crate::manifest::kubernetes::{Cpu, GradeStart, Kubernetes, NodeClass};
use crate::manifest::region::CpuMetadata;
use crate::manifest::urls;

const MAX_GRADES: usize = 64;

/// Errors name the field by its full path.
pub fn check(spec: &Kubernetes) -> Result<ClusterSettings, String> {
    let settings = || {
        let endpoint = spec.api_endpoint.as_deref().map(urls::server).transpose();
        let endpoint = endpoint.map_err(|error| format!("apiEndpoint {error}"))?;
        let addresses =
            addresses::check(&spec.server_addresses, endpoint.as_ref().map(urls::plain))?;
        let proxy = spec.proxy_url.as_deref().map(urls::public_proxy).transpose();
        proxy.map_err(|error| format!("proxyURL {error}"))?;
        let mut declared: Vec<Flavor> = Vec::new();
        for (index, class) in spec.nodes.iter().enumerate() {
            if declared.iter().any(|earlier| earlier.id == class.id) {
                return Err(format!(
                    "nodes[{index}].id {:?} is listed twice; remove one",
                    class.id
                ));
            }
            declared.push(flavor(class).map_err(|error| format!("nodes[{index}].{error}"))?);
        }
        let grades = spec.grades.as_deref().map_or(Ok(Grade::defaults()), grades)?;
        let has_proxy = spec.impersonator_secret.is_some();
        let exports_services = spec.export_services;
        Ok(ClusterSettings { declared, grades, addresses, has_proxy, exports_services })
    };
    settings().map_err(|error| format!("spec.kubernetes.{error}"))
}

fn flavor(class: &NodeClass) -> Result<Flavor, String> {
    let cpu = match &class.cpu {
        Cpu::Count(count) => CpuMetadata { count: count.0.parse().ok(), ..CpuMetadata::default() },
        Cpu::Details(details) => details.clone(),
    };
    Ok(Flavor {
        id: class.id.clone(),
        name: class.name.clone().unwrap_or_else(|| class.id.clone()),
        cpus: cpu.count.ok_or("cpu needs a whole number as its count")?,
        memory_mib: memory("memory", Some(&class.memory))?.unwrap_or(0) / MIB,
        disk_gb: memory("disk", class.disk.as_ref())?.unwrap_or(0) / 1_000_000_000,
        gpus: class
            .gpu
            .as_ref()
            .map(gpus)
            .transpose()?
            .filter(|gpus| gpus.count > 0)
            .map(Into::into),
        baremetal: false,
        cpu_family: cpu.family,
        architecture: cpu.architecture.as_deref().map(canonical_architecture),
    })
}

fn grades(starts: &[GradeStart]) -> Result<Vec<Grade>, String> {
    if starts.len() > MAX_GRADES {
        return Err(format!("grades can have at most {MAX_GRADES} entries"));
    }
    let mut grades = vec![Grade { milli_cpus: 0, memory: 0 }];
    for (index, start) in starts.iter().enumerate() {
        let cpus = parse_quantity(&start.cpu.0);
        let cpus = cpus.ok_or(format!("grades[{index}].cpu must be like 8 or 500m"))?;
        let memory = memory(&format!("grades[{index}].memory"), Some(&start.memory))?;
        let grade = Grade { milli_cpus: round_up(cpus * 1000.0), memory: memory.unwrap_or(0) };
        if grade.milli_cpus <= grades[index].milli_cpus || grade.memory <= grades[index].memory {
            return Err(format!(
                "grades[{index}] needs more CPUs and more memory than the one before; \
                 grade 0 starts at nothing, and is not listed"
            ));
        }
        grades.push(grade);
    }
    Ok(grades)
}
