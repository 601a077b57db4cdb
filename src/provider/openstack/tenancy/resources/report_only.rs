//! Swift, Manila, Barbican, Designate and Heat. What they hold blocks a deletion, and is never
//! removed.

use async_trait::async_trait;
use serde_json::Value;

use super::{Kind, ProjectApi, Record, obstacle};
use crate::domain::deletion::{Class, Resource};
use crate::provider::openstack::client::call::{Call, Error, Service, Tolerate};

pub const REASON: &str =
    "regiond does not remove these, so a member of the project must delete them first";

pub const SERVICES: [(Service, &[&dyn Kind]); 5] = [
    (Service::Swift, &[&Container]),
    (
        Service::Manila,
        &[
            &Listed::new("share", "shares", |api| api.get(&["shares"])),
            &Listed::new("deleted_share", "shares", |api| {
                api.get(&["shares"]).query("is_soft_deleted", "true").version("2.69")
            }),
            &Listed::new("share_group", "share_groups", |api| {
                api.get(&["share-groups"]).version("2.55")
            }),
            &Listed::new("share_network", "share_networks", |api| api.get(&["share-networks"])),
        ],
    ),
    (
        Service::Barbican,
        &[
            &Listed {
                id: "secret_ref",
                ..Listed::new("secret", "secrets", |api| {
                    api.get(&["secrets"]).query("limit", "100")
                })
            },
            &Listed {
                id: "container_ref",
                ..Listed::new("secret_container", "containers", |api| {
                    api.get(&["containers"]).query("limit", "100")
                })
            },
        ],
    ),
    (Service::Designate, &[&Listed::new("dns_zone", "zones", |api| api.get(&["zones"]))]),
    (
        Service::Heat,
        &[&Listed {
            label: "stack_name",
            ..Listed::new("stack", "stacks", |api| {
                api.get(&["stacks"]).query("show_hidden", "true")
            })
        }],
    ),
];

struct Listed {
    name: &'static str,
    key: &'static str,
    call: fn(&ProjectApi) -> Call,
    /// The field that holds its ID, or a URL that ends in it.
    id: &'static str,
    /// The field that holds its name.
    label: &'static str,
}

impl Listed {
    const fn new(name: &'static str, key: &'static str, call: fn(&ProjectApi) -> Call) -> Self {
        Self { name, key, call, id: "id", label: "name" }
    }
}

#[async_trait]
impl Kind for Listed {
    fn name(&self) -> &'static str {
        self.name
    }

    async fn list(&self, api: &ProjectApi) -> Result<Vec<Resource>, Error> {
        // A service that is too old for the call's microversion does not have the kind.
        let listed = api.list_as::<Value>(&(self.call)(api), self.key).await.tolerate(406)?;
        // Designate also lists the zones that other projects share with this one.
        let is_own = |it: &&Value| it["project_id"].as_str().is_none_or(|id| id == api.project_id);
        let found = |record: &Value| {
            let [id, name] =
                [self.id, self.label].map(|it| record[it].as_str().unwrap_or_default());
            blocker(self, id.rsplit('/').next().unwrap_or(id), name)
        };
        Ok(listed.iter().flatten().filter(is_own).map(found).collect())
    }
}

/// Swift's list is a bare array with no link to the next page, and may have no body when empty.
struct Container;

impl Container {
    const MAX_PAGES: usize = 100;
}

#[async_trait]
impl Kind for Container {
    fn name(&self) -> &'static str {
        "container"
    }

    async fn list(&self, api: &ProjectApi) -> Result<Vec<Resource>, Error> {
        #[derive(serde::Deserialize)]
        struct Named {
            name: String,
        }

        let first = api.get(&[]).query("format", "json");
        let mut containers = Vec::new();
        let mut call = first.clone();
        for _ in 0..Self::MAX_PAGES {
            let reply = api.session.send(&call).await?;
            let page: Vec<Named> = match reply.status.as_u16() {
                204 => Vec::new(),
                _ => call.decode_value(call.json(&reply)?, "containers")?,
            };
            let Some(last) = page.last() else { return Ok(containers) };
            call = first.clone().query("marker", &last.name);
            containers.extend(page.iter().map(|Named { name }| blocker(self, name, name)));
        }
        Err(first.unavailable(&format!("lists over {} pages", Self::MAX_PAGES)))
    }
}

fn blocker(kind: &dyn Kind, id: &str, name: &str) -> Resource {
    let found = kind.found(&Record::new(id, name), Class::Untouchable);
    Resource { obstacle: Some(obstacle(REASON)), ..found }
}
