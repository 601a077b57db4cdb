//! Volumes, and their backups, snapshots, groups and transfers. All of it is data.

use async_trait::async_trait;
use serde_json::json;

use super::nova::Server;
use super::{Kind, ProjectApi, Record, obstacle, obstacle_unless};
use crate::domain::deletion::{Class, Holder, Obstacle, Resource};
use crate::openstack::call::{Call, Error};

/// A volume takes its snapshots along, so they come after it: on some backends a snapshot cannot
/// go before the volumes that were made from it.
pub const KINDS: &[&dyn Kind] = &[
    &Storage { name: "volume_transfer", path: "os-volume-transfer", key: "transfer", ..PLAIN },
    // An incremental backup holds on to the one before it, and lists start at the newest.
    &Storage { name: "backup", path: "backups", key: "backup", is_independent: false, ..PLAIN },
    &Storage {
        name: "volume_group_snapshot",
        path: "group_snapshots",
        key: "group_snapshot",
        needs: &["group_id"],
        ..PLAIN
    },
    &Storage { name: "volume_group", path: "groups", key: "group", delete: delete_group, ..PLAIN },
    &Storage {
        name: "volume",
        path: "volumes",
        key: "volume",
        needs: &["group_id", "snapshot_id"],
        delete: |api, path| api.delete(path).query("cascade", "true"),
        ..PLAIN
    },
    &Storage {
        name: "snapshot",
        path: "snapshots",
        key: "snapshot",
        needs: &["volume_id", "group_snapshot_id"],
        ..PLAIN
    },
];

/// The first with groups and their snapshots.
const VERSION: &str = "3.14";

struct Storage {
    name: &'static str,
    path: &'static str,
    /// Of one resource in a reply. That of a list has an `s` added.
    key: &'static str,
    /// The fields that name what it depends on.
    needs: &'static [&'static str],
    is_independent: bool,
    delete: fn(&ProjectApi, &[&str]) -> Call,
}

const PLAIN: Storage = Storage {
    name: "",
    path: "",
    key: "",
    needs: &[],
    is_independent: true,
    delete: |api, path| api.delete(path),
};

/// A volume cannot be deleted by itself while it is in a group.
fn delete_group(api: &ProjectApi, path: &[&str]) -> Call {
    api.action(path, json!({"delete": {"delete-volumes": true}}))
}

#[async_trait]
impl Kind for Storage {
    fn name(&self) -> &'static str {
        self.name
    }

    async fn list(&self, api: &ProjectApi) -> Result<Vec<Resource>, Error> {
        let call = api.get(&[self.path, "detail"]).version(VERSION);
        let records = api.list(&call, &format!("{}s", self.key)).await?;
        let found = |record: &Record| Resource {
            obstacle: find_obstacle(record),
            needs: record.ids(self.needs),
            serves: record.ids_within("attachments", "server_id"),
            ..self.found(record, Class::Data)
        };
        Ok(records.iter().map(found).collect())
    }

    async fn remove(&self, api: &ProjectApi, id: &str) -> Result<(), Error> {
        let path = [self.path, id];
        let read = api.get(&path).version(VERSION);
        // A server that was just deleted may still be letting go of it, or deleting it.
        let is_idle = |record: &Record| {
            let status = record.text("status");
            matches!(status, "" | "available") || status.starts_with("error")
        };
        if api.wait_for(&read, self.key, is_idle).await?.is_some() {
            api.change(&(self.delete)(api, &path).version(VERSION)).await?;
            api.wait_until_gone(&read, self.key).await?;
        }
        Ok(())
    }

    fn is_independent(&self) -> bool {
        self.is_independent
    }
}

fn find_obstacle(record: &Record) -> Option<Obstacle> {
    const ATTACHED: &str = "it is attached to something that is not a server of this project, so \
        whoever attached it, or a cloud admin, must detach it";
    let servers = record.ids_within("attachments", "server_id");
    match record.text("status") {
        "error_deleting" | "error_backing-up" | "maintenance" => {
            Some(obstacle("Cinder cannot delete it in its state, which a cloud admin must reset"))
        }
        _ if !servers.is_empty() => Some(obstacle_unless(Holder::Ids(servers), ATTACHED)),
        "in-use" => Some(obstacle(ATTACHED)),
        // Cinder does not yet say to what.
        "reserved" | "attaching" => {
            Some(obstacle_unless(Holder::AnyOfKind(Server.name()), ATTACHED))
        }
        _ => None,
    }
}
