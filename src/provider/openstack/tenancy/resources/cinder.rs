//! Volumes, and their backups, snapshots, groups and transfers. All of it is data.

use async_trait::async_trait;
use serde_json::json;

use super::nova::Server;
use super::{Kind, ProjectApi, Record, obstacle, obstacle_if_stuck, obstacle_unless};
use crate::domain::deletion::{Class, Holder, Obstacle, Resource};
use crate::provider::openstack::client::call::{Call, Error};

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
    &Group,
    &VOLUME,
    &SNAPSHOT,
];

const VOLUME: Storage = Storage {
    name: "volume",
    path: "volumes",
    key: "volume",
    needs: &["group_id", "snapshot_id"],
    delete: |api, path| api.delete(path).query("cascade", "true"),
    ..PLAIN
};

const SNAPSHOT: Storage = Storage {
    name: "snapshot",
    path: "snapshots",
    key: "snapshot",
    needs: &["volume_id", "group_snapshot_id"],
    ..PLAIN
};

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

impl Storage {
    async fn records(&self, api: &ProjectApi<'_>) -> Result<Vec<Record>, Error> {
        let call = api.get(&[self.path, "detail"]).version(VERSION);
        api.list(&call, &format!("{}s", self.key)).await
    }
}

#[async_trait]
impl Kind for Storage {
    fn name(&self) -> &'static str {
        self.name
    }

    async fn list(&self, api: &ProjectApi) -> Result<Vec<Resource>, Error> {
        let found = |record: &Record| Resource {
            obstacle: find_obstacle(record),
            needs: record.ids(self.needs),
            serves: record.ids_within("attachments", "server_id"),
            ..self.found(record, Class::Data)
        };
        Ok(self.records(api).await?.iter().map(found).collect())
    }

    async fn remove(&self, api: &ProjectApi, id: &str) -> Result<(), Error> {
        let path = [self.path, id];
        let read = api.get(&path).version(VERSION);
        // A server that was just deleted may still be letting go of it, or deleting it.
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

/// A volume in a group can only be deleted with it, and only once it has no snapshot.
struct Group;

impl Group {
    const ITSELF: Storage = Storage {
        name: "volume_group",
        path: "groups",
        key: "group",
        delete: |api, path| api.action(path, json!({"delete": {"delete-volumes": true}})),
        ..PLAIN
    };
}

#[async_trait]
impl Kind for Group {
    fn name(&self) -> &'static str {
        Self::ITSELF.name
    }

    async fn list(&self, api: &ProjectApi) -> Result<Vec<Resource>, Error> {
        Self::ITSELF.list(api).await
    }

    async fn remove(&self, api: &ProjectApi, id: &str) -> Result<(), Error> {
        let mut volumes = VOLUME.records(api).await?;
        volumes.retain(|volume| volume.text("group_id") == id);
        for snapshot in SNAPSHOT.records(api).await? {
            if volumes.iter().any(|volume| volume.id == snapshot.text("volume_id")) {
                SNAPSHOT.remove(api, &snapshot.id).await?;
            }
        }
        Self::ITSELF.remove(api, id).await
    }
}

/// A transfer has no status.
fn is_idle(record: &Record) -> bool {
    let status = record.text("status");
    matches!(status, "" | "available") || status.starts_with("error")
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
        "awaiting-transfer" => None,
        _ => obstacle_if_stuck(record).filter(|_| !is_idle(record)),
    }
}
