//! Load balancers. Their listeners, pools and members go with them.

use async_trait::async_trait;

use super::{Kind, ProjectApi, Record, obstacle_if_stuck};
use crate::domain::deletion::{Class, Resource};
use crate::provider::openstack::client::call::Error;

pub const KINDS: &[&dyn Kind] = &[&LoadBalancer];

pub struct LoadBalancer;

#[async_trait]
impl Kind for LoadBalancer {
    fn name(&self) -> &'static str {
        "load_balancer"
    }

    async fn list(&self, api: &ProjectApi) -> Result<Vec<Resource>, Error> {
        let balancers = api.list_own(api.get(&["lbaas", "loadbalancers"]), "loadbalancers").await?;
        let found = |balancer: &Record| Resource {
            obstacle: obstacle_if_stuck(balancer).filter(|_| !is_idle(balancer)),
            needs: balancer.ids(&["vip_port_id", "vip_network_id"]),
            ..self.found(balancer, Class::Workload)
        };
        Ok(balancers.iter().map(found).collect())
    }

    async fn remove(&self, api: &ProjectApi, id: &str) -> Result<(), Error> {
        let path = ["lbaas", "loadbalancers", id];
        let read = api.get(&path);
        if api.wait_for(&read, "loadbalancer", is_idle).await?.is_some() {
            api.change(&api.delete(&path).query("cascade", "true")).await?;
        }
        api.wait_until_gone(&read, "loadbalancer").await
    }
}

/// Octavia refuses every change while another is under way.
fn is_idle(balancer: &Record) -> bool {
    !balancer.text("provisioning_status").starts_with("PENDING_")
}
