//! The flags that ask for quotas.

use std::collections::BTreeMap;

use crate::domain::gpu_quota::GpuQuota;
use crate::wire::identity::QuotaRequest;

#[derive(Clone, Debug, clap::Args)]
pub struct QuotaFlags {
    /// The quota of servers
    #[arg(long, value_name = "N")]
    instances: Option<u32>,
    /// The quota of CPUs
    #[arg(long, value_name = "N")]
    cores: Option<u32>,
    /// The quota of memory
    #[arg(long, value_name = "MIB")]
    ram: Option<u32>,
    /// The quota of GPUs, such as 8 or H100=8,A100=4
    #[arg(long, value_name = "N|MODEL=N,...", value_parser = gpus)]
    gpus: Option<GpuQuota>,
}

impl QuotaFlags {
    /// `None` if no flag is given.
    pub fn request(self) -> Option<QuotaRequest> {
        let Self { instances, cores, ram, gpus } = self;
        (instances.or(cores).or(ram).is_some() || gpus.is_some()).then_some(QuotaRequest {
            instances,
            cores,
            ram,
            gpus,
        })
    }
}

fn gpus(text: &str) -> Result<GpuQuota, &'static str> {
    let of_model = |item: &str| {
        let (model, count) = item.split_once('=')?;
        Some((model.trim().to_owned(), count.trim().parse().ok()?))
    };
    let by_model =
        || text.split(',').map(of_model).collect::<Option<BTreeMap<_, _>>>().map(GpuQuota::ByModel);
    text.parse()
        .ok()
        .map(GpuQuota::Any)
        .or_else(by_model)
        .ok_or("write it like 8, or like H100=8,A100=4")
}
