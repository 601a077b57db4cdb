//! Removing a project's networking, each kind before the kinds that it depends on.

use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{Error, Service, Tolerate};
use super::session::Session;

/// The fields used, of whichever kinds have them.
#[derive(Deserialize)]
struct Resource {
    id: String,
    name: Option<String>,
    project_id: Option<String>,
    device_id: Option<String>,
    device_owner: Option<String>,
    routes: Option<Vec<Value>>,
}

pub async fn clear(session: &Session, domain_id: &str, project_id: &str) -> Result<(), Error> {
    if !session.has(Service::Neutron).await? {
        return Ok(());
    }
    let project = Project { session, domain_id, id: project_id };
    project.delete_all("floatingips").await?;
    let ports = project.list("ports").await?;
    for router in project.list("routers").await? {
        project.delete_router(&router, &ports).await?;
    }
    if !ports.is_empty() {
        project.delete_all("trunks").await?;
    }
    // Neutron's own ports, such as DHCP's, go with their router or network.
    for port in ports.iter().filter(|port| !port.is_owned_by("network:")) {
        project.delete("ports", port).await?;
    }
    project.delete_all("networks").await?;
    project.delete_security_groups().await
}

struct Project<'a> {
    session: &'a Session,
    domain_id: &'a str,
    id: &'a str,
}

impl Project<'_> {
    /// Lists only what the project owns: a token also sees shared resources, and an admin's all.
    async fn list(&self, kind: &str) -> Result<Vec<Resource>, Error> {
        let mut call = Service::Neutron.get(&[kind]);
        if kind == "security-groups" {
            // Listing these creates a `default` group for the first project in the filter, which
            // only an admin could delete again. For an ID that is not the token's, it creates none.
            call = call.query("project_id", self.domain_id);
        }
        let call = call.query("project_id", self.id);
        let listed = self.session.list::<Resource>(&call, &kind.replace('-', "_")).await;
        let mut resources = match kind {
            "networks" | "ports" => listed?,
            _extension => listed.tolerate(404)?.unwrap_or_default(),
        };
        resources.retain(|resource| resource.project_id.as_deref() == Some(self.id));
        Ok(resources)
    }

    async fn delete(&self, kind: &str, resource: &Resource) -> Result<(), Error> {
        self.session.remove(Service::Neutron, &[kind, &resource.id]).await
    }

    async fn delete_all(&self, kind: &str) -> Result<(), Error> {
        for resource in self.list(kind).await? {
            self.delete(kind, &resource).await?;
        }
        Ok(())
    }

    async fn delete_router(&self, router: &Resource, ports: &[Resource]) -> Result<(), Error> {
        // A static route holds on to the interface that it goes through.
        if router.routes.as_ref().is_some_and(|routes| !routes.is_empty()) {
            let body = json!({"router": {"routes": []}});
            self.session.send(&Service::Neutron.put(&["routers", &router.id], body)).await?;
        }
        let attached = ports.iter().filter(|port| port.device_id.as_ref() == Some(&router.id));
        for port in attached.filter(|port| port.is_router_interface()) {
            let path = ["routers", &router.id, "remove_router_interface"];
            let call = Service::Neutron.put(&path, json!({"port_id": port.id}));
            self.session.send(&call).await.tolerate(404)?;
        }
        self.delete("routers", router).await
    }

    /// Neutron lets only an admin delete the `default` group.
    async fn delete_security_groups(&self) -> Result<(), Error> {
        for group in self.list("security-groups").await? {
            match self.delete("security-groups", &group).await {
                Err(error) if error.is(409) && group.name.as_deref() == Some("default") => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }
}

impl Resource {
    fn is_owned_by(&self, prefix: &str) -> bool {
        self.device_owner.as_ref().is_some_and(|owner| owner.starts_with(prefix))
    }

    fn is_router_interface(&self) -> bool {
        self.is_owned_by("network:router_interface")
            || self.is_owned_by("network:ha_router_replicated_interface")
    }
}
