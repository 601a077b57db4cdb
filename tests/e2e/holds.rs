//! Holds: alone, on replicas and through a hub.
//!
//! A race needs a last host that no other test can take, so the hosts here are canned.

use std::sync::{Arc, Mutex};

use futures::future::join_all;

use crate::console::add_leeds;
use crate::support::browser::Browser;
use crate::support::hub::{self, Hub, leading_to};
use crate::support::*;

const HOST: &str = "00000000-0000-4000-8000-00000000c0de";

/// The flavors of the servers that run on the host, all of one identity.
type Servers = Arc<Mutex<Vec<&'static str>>>;

/// Gives a cloud one host, with the CPUs for 4 of `vgpu.x1` or 8 of `cpu.small`.
fn one_host(proxy: &Proxy) -> Servers {
    let servers = Servers::default();
    let running = servers.clone();
    proxy.include_placement();
    proxy.rule(move |call| {
        let running = running.lock().unwrap();
        let gpus = running.iter().filter(|flavor| **flavor == "vgpu.x1").count();
        let has = |total: u32| {
            json!({"total": total, "reserved": 0, "allocation_ratio": 1, "min_unit": 1, "max_unit": total, "step_size": 1})
        };
        let usage = |(id, flavor): (usize, &&str)| {
            json!({"instance_id": id.to_string(), "flavor": flavor, "state": "active", "started_at": "2100-01-01T00:00:00"})
        };
        let label = call.label();
        let reply = match label.strip_prefix("Placement GET /resource_providers").unwrap_or(&label) {
            "" => json!({"resource_providers": [{"uuid": HOST, "name": "h", "generation": 1, "root_provider_uuid": HOST}]}),
            "/_/traits" => json!({"traits": []}),
            "/_/inventories" => json!({"inventories": {"VCPU": has(16), "VGPU": has(4), "MEMORY_MB": has(1 << 20), "DISK_GB": has(9000)}}),
            "/_/usages" => json!({"usages": {"VCPU": 2 * (running.len() + gpus), "VGPU": gpus}}),
            "Nova GET /v2.1/os-hypervisors/detail" => json!({"hypervisors": [{"id": HOST, "state": "up", "status": "enabled", "service": {"host": "h"}}]}),
            "Nova GET /v2.1/os-aggregates" => json!({"aggregates": []}),
            "Nova GET /v2.1/os-simple-tenant-usage/_" => json!({"tenant_usage": {"server_usages": Vec::from_iter(running.iter().enumerate().map(usage))}}),
            _ => return Action::Pass,
        };
        Action::Answer(200, reply)
    });
    servers
}

/// Asks to hold servers of one GPU each.
async fn hold(api: &Api, replicas: u32, more: Value) -> Reply {
    let mut request = json!({"replicas": replicas, "needs": {"flavor": "vgpu.x1"}, "hold": "15m"});
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    api.post("/placements", request).await
}

fn path_of(plan: &Value) -> String {
    format!("/holds/{}", plan["hold"]["id"].as_str().unwrap())
}

/// The exact counts of `vgpu.x1` and `cpu.small`.
async fn free(api: &Api, region: &str) -> Value {
    let all = api.get(&format!("/regions/{region}/capacity")).await.json["flavors"].take();
    let of = |id| all.as_array()?.iter().find(|it| it["id"] == id)?["free"].as_u64();
    json!(["vgpu.x1", "cpu.small"].map(of))
}

async fn comes_to(api: &Api, region: &str, counts: [u64; 2]) {
    let what = format!("{region} has {counts:?} free");
    eventually(&what, || async { free(api, region).await == json!(counts) }).await;
}

/// Has each of `apis` ask for `replicas` at once. Returns the one that got them, and its plan.
async fn race(apis: &[Api], replicas: u32) -> (&Api, Value) {
    let plans = join_all(apis.iter().map(|api| hold(api, replicas, json!({})))).await;
    let plans = apis.iter().zip(plans.into_iter().map(Reply::ok));
    let (mut won, lost): (Vec<_>, Vec<_>) = plans.partition(|(_, plan)| plan["hold"].is_object());
    assert_eq!(won.len(), 1);
    assert!(lost.iter().all(|(_, plan)| plan["unplaced"] != 0));
    won.remove(0)
}

#[tokio::test]
async fn a_hold_is_within_the_limit_shrinks_outlasts_a_restart_and_expires() {
    let args = ["--token-file=people.csv", "--bindings=bindings.yaml", "--usage-interval=1s"];
    let mut rig = Rig::new(&[UNDISTURBED, &args].concat()).await;
    let servers = one_host(&rig.proxy);
    rig.daemon.write("people.csv", "ann,ann,1\nzoe,zoe,2\nvic,vic,3,regiond:viewer");
    let bindings = json!([{"users": ["ann"], "role": "provisioner", "organizations": ["acme"]}, {"users": ["zoe"], "role": "provisioner"}]);
    rig.daemon.write("bindings.yaml", json!({"bindings": bindings}));
    let acme = json!({"namespaces": ["team"], "limits": {"gpus": 3}});
    rig.daemon.write("config/acme.json", organization("acme", acme));
    rig.token = Some("ann");
    rig.start().await;
    let [ann, zoe, vic] = ["ann", "zoe", "vic"].map(|name| rig.daemon.api.with_token(name));
    comes_to(&vic, "demo", [4, 8]).await;

    hold(&vic, 1, json!({})).await.fails(403, "provisioner role");
    hold(&ann, 1, json!({"hold": "2h"})).await.fails(400, "from 1s to 1h");
    hold(&ann, 4, json!({})).await.fails(409, "limit of 3 GPUs");
    let unseen = path_of(&hold(&zoe, 1, json!({"needs": {"flavor": "rtx4090.x1"}})).await.ok());
    assert_eq!(zoe.delete(&unseen).await.ok()["allocations"][0]["uncertain"], 1);
    let claim = json!({"claim": {"namespace": "team", "name": "train"}});
    hold(&zoe, 1, claim.clone()).await.fails(403, "no organization that you provision for");
    let first = hold(&ann, 3, claim.clone()).await.ok();
    let second = hold(&ann, 3, claim).await.ok();
    assert_eq!((&first["allocations"], &first["uncertain"]), (&second["allocations"], &json!(0)));
    assert_eq!(free(&vic, "demo").await, json!([1, 2]));
    assert_eq!(rig.daemon.metric(r#"held_servers{region="demo"}"#).await, Some(3.0));
    assert_eq!(zoe.get("/holds").await.ok(), json!([]));
    zoe.delete(&path_of(&second)).await.fails(404, "no such hold");
    ann.get(&path_of(&first)).await.fails(404, "no such hold");
    let quota = json!({"quotas": {"gpus": 3}});
    rig.api().post("/identities", quota.clone()).await.fails(409, "release a hold");

    let mut shell = rig.shell();
    shell.export("REGIOND_TOKEN", "ann");
    let id = text(&second["hold"]["id"]);
    assert_contains(&shell.regiond("hold list").await.ok(), "team/train");
    shell.regiond(&format!("hold release {id}")).await.ok();
    assert_eq!(rig.audited("release_hold")["hold"], id);

    // The identity's quota is the whole limit, and its hold is within that quota.
    let identity = rig.create(quota).await;
    let for_it = json!({"identity": {"region": "demo", "id": identity.id}});
    hold(&zoe, 1, for_it.clone()).await.fails(404, "no such identity");
    let place = format!("place 3 --flavor vgpu.x1 --hold 15m --identity demo/{}", identity.id);
    assert_contains(&shell.regiond(&place).await.ok(), "Held until");
    servers.lock().unwrap().extend(["cpu.small", "vgpu.x1"]);
    let remaining =
        async |api: &Api| api.get("/holds").await.ok()[0]["allocations"][0]["remaining"].take();
    eventually("it shrinks", || async { remaining(&ann).await == 2 }).await;
    // The hosts were measured before that server came, so its room must not be freed yet.
    assert_eq!(free(&vic, "demo").await, json!([1, 2]));

    rig.daemon.kill().await;
    rig.start().await;
    let [ann, zoe] = ["ann", "zoe"].map(|name| rig.daemon.api.with_token(name));
    comes_to(&zoe, "demo", [0, 1]).await;
    let again = hold(&ann, 3, for_it.clone()).await.ok();
    assert_eq!(again["allocations"], first["allocations"]);
    assert_eq!(remaining(&ann).await, 2);
    // A server that the caller counts as current stays in the hold, and is not waited for again.
    let beside = json!({"identity": for_it["identity"], "current": {"demo": 1}});
    let held =
        ann.get(&path_of(&hold(&ann, 3, beside).await.ok())).await.ok()["allocations"][0].take();
    assert_eq!((&held["servers"], &held["remaining"]), (&json!(3), &json!(2)));
    // One that is gone is waited for again, and lends no room.
    servers.lock().unwrap().pop();
    assert_eq!(hold(&ann, 3, for_it.clone()).await.ok().get("hold"), None);
    hold(&ann, 2, for_it).await.ok();
    assert_eq!(remaining(&ann).await, 2);
    let refused = hold(&zoe, 1, json!({})).await.ok();
    assert_contains(&text(&refused["skipped"][0]["message"]), "beside what is held");

    let brief = json!({"hold": "1s", "needs": {"flavor": "cpu.small"}});
    let brief = path_of(&hold(&zoe, 1, brief).await.ok());
    eventually("it expires", || async { zoe.get(&brief).await.status == 404 }).await;
    assert_eq!(free(&zoe, "demo").await, json!([0, 1]));

    add_leeds(&rig.daemon).await;
    eventually("it has a cluster", || async { zoe.get("/regions/leeds.pods").await.is_ok() }).await;
    let pods = json!({"needs": {}, "tolerations": [{"operator": "Exists"}], "preferences": {"regions": {"leeds.pods": {}}}});
    assert_contains(&hold(&zoe, 1, pods).await.text(), "a Kubernetes cluster has no holds");
}

#[tokio::test]
async fn of_callers_on_two_replicas_one_gets_the_last_host_and_a_hold_lets_its_claim_in() {
    let (kube, team) = (Kube::shared(), unique("team"));
    kube.namespace(&team).await;
    let acme = json!({"name": "acme", "spec": {"namespaces": [team], "limits": {"gpus": 4}}});
    let site = Site::install(kube, json!({"organizations": [acme]})).await;
    let identity = json!({"quotas": {"ceiling": rig::roomy_quotas()["defaults"]}});
    site::merge(&site.regions, "/demo", json!({"spec": {"openstack": {"identity": identity}}}))
        .await
        .ok();
    one_host(&site.proxy);
    let (one, two) = tokio::join!(site.replica(), site.replica());
    let apis = [&one, &two, &one, &two].map(|daemon| daemon.api.clone());
    join_all(apis.iter().map(|api| comes_to(api, "demo", [4, 8]))).await;

    let (_, plan) = race(&apis, 4).await;
    join_all(apis.iter().map(|api| comes_to(api, "demo", [0, 0]))).await;
    two.api.delete(&path_of(&plan)).await.ok();
    a_clusters_manifests_hold_its_workers(&one.api, &team).await;

    let plan = hold(&one.api, 4, json!({"claim": {"namespace": team, "name": "train"}})).await.ok();
    let group = "region.unikorn-cloud.org/v1alpha1";
    let claims = site.kube.api.under(&format!("/apis/{group}/namespaces/{team}/identityclaims"));
    let spec = json!({"region": "demo", "secretName": "cloud", "quotas": {"gpus": 4}});
    let claim = json!({"apiVersion": group, "kind": "IdentityClaim", "metadata": {"name": "train"}, "spec": spec});
    claims.post("", claim).await.ok();
    let bound = site::reaches(&claims, "train", "Provisioned", "").await;
    assert_eq!(two.api.get(&path_of(&plan)).await.ok()["identity"], bound["status"]["identity"]);

    site.kubectl(r#"patch configmap regiond-holds -p {"data":{"holds.json":"?"}}"#).await;
    one.says("/regions/demo/capacity", "the holds are not known").await;
    assert_eq!(free(&one.api, "demo").await, json!([null, null]));
    hold(&one.api, 1, json!({})).await.fails(503, "regiond-holds cannot be read");
}

async fn a_clusters_manifests_hold_its_workers(api: &Api, team: &str) {
    let ask = async |name: &str, nodes: u32| {
        let needs = json!({"flavor": "vgpu.x1", "kubernetes": "1.30"});
        let request =
            json!({"name": name, "namespace": team, "nodes": nodes, "needs": needs, "hold": "15m"});
        api.post("/clusters/manifests", request).await
    };
    // Four workers would fit, and leave no CPU for the control plane.
    ask("train", 4).await.fails(409, "for the control plane");
    let (first, again) = (ask("train", 3).await.ok(), ask("train", 3).await.ok());
    assert_eq!(first["manifests"], again["manifests"]);
    let held = api.get("/holds").await.ok();
    assert_eq!((held.as_array().unwrap().len(), &held[0]["id"]), (1, &again["hold"]["id"]));
    assert_eq!(held[0]["allocations"][0]["remaining"], 3);
    ask("other", 2).await.fails(409, "for the workers");
}

#[tokio::test]
async fn a_site_decides_among_its_callers_and_its_hubs_and_a_plan_holds_all_or_nothing() {
    let mut leeds = hub::site("leeds", UNDISTURBED).await;
    one_host(&leeds.proxy);
    let mut other = leeds.region.clone();
    other["metadata"]["name"] = "other".into();
    leeds.daemon.write("config/other.json", other);
    leeds.start().await;
    let hub = Hub::start().await;
    hub.0.write("config/acme.json", organization("acme", json!({"limits": {"gpus": 4}})));
    hub.apply("leeds", "hub-token", leading_to(&leeds.daemon));
    let (root, at_site) = (&hub.0.api, leeds.daemon.api.with_token("ann"));
    let both_come_to = async |counts| {
        join_all(["leeds.demo", "leeds.other"].map(|id| comes_to(root, id, counts))).await;
    };
    both_come_to([4, 8]).await;

    let of_acme = path_of(&hold(root, 4, json!({"organization": "acme"})).await.ok());
    hold(root, 1, json!({"organization": "acme"})).await.fails(409, "limit of 4 GPUs");
    root.delete(&of_acme).await.ok();
    both_come_to([4, 8]).await;

    let callers = ["ann", "bob"].map(|name| root.with_token(name));
    let (winner, plan) = race(&callers, 8).await;
    assert_eq!(free(&at_site, "demo").await, json!([0, 0]));
    assert_eq!(at_site.get("/holds").await.ok(), json!([]));
    both_come_to([0, 0]).await;
    let browser = Browser::start().await;
    browser.open(&format!("{}/console/#/holds", hub.0.root.base)).await;
    browser.shows("h1", "Sign in").await;
    browser.press(&format!("root{}", browser::ENTER)).await;
    browser.shows("[aria-label=Holds]", "4 of 4 vgpu.x1 in leeds.other").await;
    winner.delete(&path_of(&plan)).await.ok();
    both_come_to([4, 8]).await;

    // A hub that has not heard of the site's own hold takes the first region, and gives it back.
    hub.0.signal("STOP").await;
    hold(&at_site, 1, json!({"preferences": {"regions": {"other": {}}}})).await.ok();
    let (late, ()) = tokio::join!(hold(winner, 8, json!({})), hub.0.signal("CONT"));
    let late = late.ok();
    assert_eq!((&late["unplaced"], &late["hold"]), (&json!(1), &Value::Null));
    assert_eq!(free(&at_site, "demo").await, json!([4, 8]));

    // Only the site knows which of its room is an identity's own.
    let identity = Identity::from(winner.post("/regions/leeds.demo/identities", json!({})).await);
    for _ in 0..2 {
        let for_it = json!({"identity": {"region": "leeds.demo", "id": identity.id}});
        let plan = hold(winner, 4, for_it).await.ok();
        assert_eq!(
            winner.get(&path_of(&plan)).await.ok()["allocations"][0]["region"],
            "leeds.demo"
        );
        assert_eq!(free(&at_site, "demo").await, json!([0, 0]));
    }
}
