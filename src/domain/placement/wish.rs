//! A request's needs, in the form in which flavors and nodes are held against them.

use super::{Needs, Request};
use crate::domain::card::WantedModel;
use crate::domain::flavor::is_wanted;
use crate::domain::gpu::{Gpus, Hardware};
use crate::domain::taint::Toleration;
use crate::domain::units::{GIB, round_up};

pub struct Wish<'a> {
    pub needs: &'a Needs,
    pub tolerations: &'a [Toleration],
    /// No region needs more capacity than this.
    pub replicas: u64,
    pub milli_cpus: u64,
    /// In bytes.
    pub memory: u64,
    pub gpus: u32,
    gpu_model: Option<WantedModel>,
    gpu_memory: u64,
    takes_shares: bool,
}

impl<'a> Wish<'a> {
    pub fn new(request: &'a Request) -> Self {
        let needs = &request.needs;
        let scaled =
            |amount: Option<f64>, scale: u64| round_up(amount.unwrap_or(0.0) * scale as f64);
        let gpu_model = needs.gpu_model.as_deref().map(WantedModel::new);
        let names_a_share = gpu_model.as_ref().is_some_and(|model| model.name.is_share);
        Self {
            needs,
            tolerations: &request.tolerations,
            replicas: request.replicas.into(),
            milli_cpus: scaled(needs.cpus, 1000),
            memory: scaled(needs.memory, GIB),
            gpus: needs.gpus.unwrap_or(0),
            gpu_memory: scaled(needs.gpu_memory, GIB),
            takes_shares: needs.gpu_share || needs.flavor.is_some() || names_a_share,
            gpu_model,
        }
    }

    /// Whether GPUs of this kind would do.
    pub fn accepts(&self, gpu: &Hardware) -> bool {
        let is_model = |wanted: &WantedModel| {
            gpu.is_model(wanted) || (self.needs.gpu_share && wanted.is_card_of(&gpu.name))
        };
        (self.takes_shares || !gpu.is_share)
            && is_wanted(&self.needs.gpu_vendor, gpu.maker())
            && gpu.full_memory().unwrap_or(0) >= self.gpu_memory
            && self.gpu_model.as_ref().is_none_or(is_model)
    }

    /// Whether a server with these GPUs would do. Several that are parts of one card count as one.
    pub fn is_met_by(&self, gpus: Option<&Gpus>) -> bool {
        let is_enough = |gpus: &Gpus| {
            let cards = gpus.physical_count.filter(|_| !self.takes_shares).unwrap_or(gpus.count);
            cards.min(gpus.count) >= self.gpus && self.accepts(&gpus.hardware)
        };
        !self.needs.wants_gpus() || gpus.is_some_and(is_enough)
    }
}
