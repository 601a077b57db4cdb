//! Compute nodes and host aggregates, as Nova lists them.

use serde::Deserialize;

use super::{Aggregate, Hypervisor};
use crate::provider::openstack::client::call::{Error, Service};
use crate::provider::openstack::client::paging::PAGE_SIZE;
use crate::provider::openstack::client::session::Session;

#[derive(Deserialize)]
struct Listed {
    id: String,
    state: String,
    status: String,
    service: ComputeService,
}

#[derive(Deserialize)]
struct ComputeService {
    host: String,
}

pub async fn hypervisors(session: &Session) -> Result<Vec<Hypervisor>, Error> {
    let call = Service::Nova.get(&["os-hypervisors", "detail"]).query("limit", PAGE_SIZE);
    let hypervisor = |Listed { id, state, status, service }| Hypervisor {
        id,
        host: service.host,
        is_open: state == "up" && status == "enabled",
    };
    Ok(session.list(&call, "hypervisors").await?.into_iter().map(hypervisor).collect())
}

pub async fn aggregates(session: &Session) -> Result<Vec<Aggregate>, Error> {
    session.fetch(&Service::Nova.get(&["os-aggregates"]), "aggregates").await
}
