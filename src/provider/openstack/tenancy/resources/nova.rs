//! Servers, server groups and key pairs.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Kind, ProjectApi, Record, obstacle};
use crate::domain::deletion::{Class, Resource};
use crate::ports::CloudError;
use crate::provider::openstack::client::call::{Error, Tolerate};

pub const KINDS: &[&dyn Kind] = &[&Server, &ServerGroup];
pub const USER_KINDS: &[&dyn Kind] = &[&KeyPair];

/// From this version, a list with no query has a stub for each server in a cell that is down.
/// Any other list leaves those out in silence.
const WITH_DOWN_CELLS: &str = "2.69";

pub struct Server;

#[async_trait]
impl Kind for Server {
    fn name(&self) -> &'static str {
        "server"
    }

    async fn list(&self, api: &ProjectApi) -> Result<Vec<Resource>, Error> {
        let call = api.get(&["servers", "detail"]).version(WITH_DOWN_CELLS);
        let mut servers = api.list(&call, "servers").await?;
        if let Some(stub) = servers.iter().find(|server| server.field("name").is_null()) {
            let id = &stub.id;
            return Err(call.unavailable(&format!("cannot reach the cell of the server {id}")));
        }
        // A soft-deleted server keeps its GPUs. A member sees it only among recent changes.
        let call = call.query("status", "SOFT_DELETED").query("changes-since", "1970-01-01");
        servers.extend(api.list(&call, "servers").await?);
        servers.retain(|server| server.text("status") != "DELETED");
        // A soft-deleted server gets no stub. This call has no answer unless every cell does.
        let usage = api.get(&["os-simple-tenant-usage", api.project_id]);
        let within = |error| CloudError::from(error).within("a cell may be down");
        api.session.send(&usage).await.tolerate(403).map_err(within)?;

        let mut resources = Vec::new();
        for server in &servers {
            let is_stuck =
                server.field("locked") == true && is_locked_by_admin(api, server).await?;
            resources.push(Resource {
                obstacle: is_stuck.then(|| obstacle("a cloud admin locked it, and must unlock it")),
                needs: server.field("image")["id"]
                    .as_str()
                    .map(str::to_owned)
                    .into_iter()
                    .collect(),
                ..self.found(
                    server,
                    if takes_data_along(server) { Class::Data } else { Class::Workload },
                )
            });
        }
        Ok(resources)
    }

    async fn remove(&self, api: &ProjectApi, id: &str) -> Result<(), Error> {
        let path = ["servers", id];
        // A plain deletion may be only a soft one.
        let delete = api.action(&path, json!({"forceDelete": null}));
        if api.change(&delete).await.tolerate(409)?.is_none() {
            api.change(&api.action(&path, json!({"unlock": null}))).await?;
            api.change(&delete).await?;
        }
        api.wait_until_gone(&api.get(&path), "server").await
    }
}

/// With a server, Nova deletes the volumes that are marked so, and the image that it is shelved in.
fn takes_data_along(server: &Record) -> bool {
    let mut volumes =
        server.field("os-extended-volumes:volumes_attached").as_array().into_iter().flatten();
    volumes.any(|volume| volume["delete_on_termination"] == true)
        || server.text("status").starts_with("SHELVED")
}

/// Nova does not show who holds a lock, but its log of actions has the locker's project.
async fn is_locked_by_admin(api: &ProjectApi<'_>, server: &Record) -> Result<bool, Error> {
    let call = api.get(&["servers", &server.id, "os-instance-actions"]);
    let actions: Vec<Value> = api.session.fetch(&call, "instanceActions").await?;
    let newest_lock = actions.iter().find(|action| action["action"] == "lock");
    Ok(newest_lock.is_some_and(|lock| lock["project_id"] != api.project_id))
}

struct ServerGroup;

#[async_trait]
impl Kind for ServerGroup {
    fn name(&self) -> &'static str {
        "server_group"
    }

    async fn list(&self, api: &ProjectApi) -> Result<Vec<Resource>, Error> {
        let groups = api.list(&api.get(&["os-server-groups"]), "server_groups").await?;
        let found = |group: &Record| Resource {
            serves: group.ids(&["members"]),
            ..self.found(group, Class::Plumbing)
        };
        Ok(groups.iter().map(found).collect())
    }

    async fn remove(&self, api: &ProjectApi, id: &str) -> Result<(), Error> {
        api.change(&api.delete(&["os-server-groups", id])).await
    }
}

struct KeyPair;

#[async_trait]
impl Kind for KeyPair {
    fn name(&self) -> &'static str {
        "key_pair"
    }

    async fn list(&self, api: &ProjectApi) -> Result<Vec<Resource>, Error> {
        #[derive(Deserialize)]
        struct Listed {
            keypair: Name,
        }
        #[derive(Deserialize)]
        struct Name {
            name: String,
        }

        let listed = api.list_as(&api.get(&["os-keypairs"]), "keypairs").await?;
        let found = |Listed { keypair: Name { name } }| {
            self.found(&Record::new(&name, &name), Class::Plumbing)
        };
        Ok(listed.into_iter().map(found).collect())
    }

    async fn remove(&self, api: &ProjectApi, name: &str) -> Result<(), Error> {
        api.change(&api.delete(&["os-keypairs", name])).await
    }
}
