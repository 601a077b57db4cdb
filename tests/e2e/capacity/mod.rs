//! Free counts, held against the servers that Nova's real scheduler boots.

mod fixture;
mod random;

use crate::support::lab::{Admin, OwnLab};
use crate::support::rig::demo_region;
use crate::support::*;

/// A lab that one test has to itself, so that nobody else boots servers on its hosts.
struct Cloud {
    admin: Admin,
    /// The administrator's, which has all the servers.
    project: String,
    domain: Domain,
    _lab: OwnLab,
}

impl Cloud {
    async fn start(slot: u16, settings: &[(&str, &str)]) -> Self {
        let (own, lab) = OwnLab::start(slot, settings).await;
        let domain = Domain::on(lab).await;
        domain.grant("capacity-reader").await;
        let admin = domain.admin.clone();
        let project = text(&admin.keystone.list("/projects?name=admin", "projects").await[0]["id"]);
        let unlimited = json!({"quota_set": {"instances": -1, "cores": -1, "ram": -1}});
        admin.nova.put(&format!("/os-quota-sets/{project}"), unlimited).await.ok();
        Self { admin, project, domain, _lab: own }
    }

    /// `size` is its CPUs, and its memory and disk in GiB.
    async fn add_flavor(&self, id: &str, [cpus, memory, disk]: [u64; 3], specs: Value) {
        let flavor =
            json!({"id": id, "name": id, "vcpus": cpus, "ram": memory * 1024, "disk": disk});
        self.admin.nova.create("/flavors", "flavor", flavor).await;
        let path = format!("/flavors/{id}/os-extra_specs");
        self.admin.nova.post(&path, json!({"extra_specs": specs})).await.ok();
    }

    async fn set_service(&self, host: &str, change: Value) {
        let nova = &self.admin.nova;
        let service = nova.list(&format!("/os-services?host={host}"), "services").await.remove(0);
        if change.as_object().unwrap().iter().any(|(key, value)| service[key] != *value) {
            nova.put(&format!("/os-services/{}", text(&service["id"])), change).await.ok();
        }
    }

    /// A daemon that has just measured the cloud, with a Region for each name and `compute` section.
    async fn measure(&self, regions: &[(&str, &Value)]) -> Daemon {
        let mut daemon = Daemon::standalone(UNDISTURBED);
        daemon.write("config/secret.json", self.domain.secret("demo"));
        for (name, compute) in regions {
            let mut region = demo_region(&self.admin.lab.setting("AUTH_URL"));
            region["metadata"]["name"] = (*name).into();
            region["spec"]["openstack"]["compute"] = (*compute).clone();
            daemon.write(&format!("config/{name}.json"), region);
        }
        daemon.start().await;
        for (name, _) in regions {
            daemon.says(&format!("/regions/{name}/capacity"), "byZone").await;
        }
        daemon
    }

    /// Whether one more server boots. Only the scheduler may refuse it.
    async fn boot(&self, flavor: &str, zone: Option<&str>) -> bool {
        let nova = &self.admin.nova;
        let server = furnish::server(json!({"flavorRef": flavor, "availability_zone": zone}));
        let path = format!("/servers/{}", nova.create("/servers", "server", server).await);
        let read = async || nova.get(&path).await.ok()["server"].take();
        eventually("it is built", || async { read().await["status"] != "BUILD" }).await;
        let server = read().await;
        if server["status"] != "ACTIVE" {
            assert_contains(&text(&server["fault"]["message"]), "No valid host");
        }
        server["status"] == "ACTIVE"
    }

    /// Boots servers until Nova refuses, and then empties the cloud.
    async fn fill(&self, flavor: &str, zone: Option<&str>) -> u64 {
        let mut booted = 0;
        while self.boot(flavor, zone).await {
            booted += 1;
        }
        let nova = &self.admin.nova;
        for server in nova.list("/servers", "servers").await {
            nova.delete(&format!("/servers/{}", text(&server["id"]))).await.ok();
        }
        let usages = format!("/usages?project_id={}", self.project);
        eventually("the hosts are idle", || async {
            self.admin.placement.get(&usages).await.ok()["usages"] == json!({})
                && nova.list("/servers", "servers").await.is_empty()
        })
        .await;
        booted
    }
}

/// What a Region says of one flavor, in all or in one zone.
async fn count(daemon: &Daemon, region: &str, flavor: &str, zone: Option<&str>) -> Value {
    let rooms = daemon.api.list(&format!("/regions/{region}/capacity"), "flavors").await;
    let room = rooms.into_iter().find(|room| room["id"] == flavor).unwrap();
    assert!(
        room["atMost"].is_null() || room["message"].is_string(),
        "a bound needs a reason: {room}"
    );
    zone.map_or(room.clone(), |zone| {
        room["byZone"].get(zone).cloned().unwrap_or(json!({"free": 0}))
    })
}

/// Asserts that a count is true, and returns whether it is exact.
#[track_caller]
fn holds(count: &Value, booted: u64, case: &str) -> bool {
    let [free, least, most] = ["free", "atLeast", "atMost"].map(|name| count[name].as_u64());
    let bounds = free.or(least).unwrap_or(0)..=free.or(most).unwrap();
    assert!(bounds.contains(&booted), "Nova booted {booted}, against {count}, for {case}");
    free.is_some()
}
