//! Whom an identity belongs to, and the limits that then hold: alone, on replicas and through a hub.

use futures::future::join_all;

use crate::support::furnish::Furniture;
use crate::support::hub::{self, Hub, leading_to};
use crate::support::site::region;
use crate::support::*;

const BINDINGS: &str = "bindings:
  - {users: [ann, bob, both], role: provisioner, organizations: [acme]}
  - {users: [zoe, both], role: provisioner, organizations: [zenith]}
  - {users: [zoe, vic], role: viewer, organizations: [acme]}
  - {users: [solo], role: provisioner}";

fn add_people(daemon: &mut Daemon) {
    let people =
        ["ann", "bob", "both", "zoe", "vic", "solo"].map(|name| format!("{name},{name},1\n"));
    daemon.write("people.csv", people.concat() + "root,root,0,regiond:admin");
    daemon.write("bindings.yaml", BINDINGS);
    daemon.args.retain(|arg| !arg.starts_with("--token-file"));
    daemon
        .args
        .extend(["--token-file=people.csv".to_owned(), "--bindings=bindings.yaml".to_owned()]);
}

fn gpus(quota: impl Into<Value>) -> Value {
    json!({"quotas": {"gpus": quota.into()}})
}

/// This lab has no compute host, so Nova's usage records are given a server.
fn run_two_gpus(proxy: &Proxy) {
    proxy.on("Nova GET /v2.1/os-simple-tenant-usage/_", |_| {
        let server = json!({"instance_id": "s", "flavor": "a100.x2", "state": "active", "started_at": "2026-01-01T00:00:00"});
        Action::Answer(200, json!({"tenant_usage": {"server_usages": [server]}}))
    });
}

#[tokio::test]
async fn in_a_cluster_every_replica_reports_usage_until_its_time_is_up() {
    let site = Site::install(Kube::shared(), json!({"usageInterval": "1s"})).await;
    let (mut leader, follower) = (site.replica().await, site.replica().await);
    run_two_gpus(&site.proxy);
    let identity = Identity::from(region(&follower).post("/identities", json!({})).await);
    follower.says(&format!("/regions/demo{}", identity.path), r#""inUse":{"A100":2}"#).await;
    region(&follower).delete(&identity.path).await.ok();
    follower.says("/usage", r#""deleted":true"#).await;
    let usage = async || follower.api.get("/usage?from=2000-01-01").await.ok();
    let hours = usage().await["organizations"][0].take();
    let gpus = hours["gpuHours"]["A100"].as_f64().unwrap() / hours["serverHours"].as_f64().unwrap();
    // Reading a number from JSON may change its last bit.
    assert!((gpus - 2.0).abs() < 1e-9, "{hours}");
    assert_eq!(usage().await["organizations"][0], hours);

    drop(follower);
    leader.stop().await;
    leader.args.retain(|arg| !arg.starts_with("--usage-retention"));
    leader.args.push("--usage-retention=1s".to_owned());
    site.serves(&mut leader).await;
    eventually("it is dropped", || async { site.kubectl("get usageledgers").await.is_empty() })
        .await;
}

#[tokio::test]
async fn an_organizations_provisioners_share_its_identities_within_its_limits() {
    let mut rig = Rig::new(UNDISTURBED).await;
    add_people(&mut rig.daemon);
    rig.daemon.write(
        "config/acme.json",
        organization("acme", json!({"limits": {"identities": 3, "gpus": 8}})),
    );
    rig.token = Some("root");
    rig.start().await;
    let by = |name| rig.api().with_token(name);

    let body = json!({"name": "first", "quotas": {"gpus": 6}});
    let first = Identity::from(by("ann").with_key("k").post("/identities", body.clone()).await);
    assert_eq!(first.json["spec"]["organization"], "acme");
    assert_eq!(first.json["status"]["gpus"]["enforcement"], "watched");
    assert_eq!(
        Identity::from(by("ann").with_key("k").post("/identities", body.clone()).await).id,
        first.id
    );
    by("bob").post(&format!("{}/suspend", first.path), Value::Null).await.ok();
    by("bob").post(&format!("{}/resume", first.path), Value::Null).await.ok();
    by("bob").post(&format!("{}/credentials", first.path), Value::Null).await.ok();
    // Zoe provisions for another organization, and only views this one.
    for stranger in ["zoe", "solo"] {
        by(stranger).delete(&first.path).await.fails(404, "no such identity");
        by(stranger)
            .post("/identities", json!({"organization": "acme"}))
            .await
            .fails(403, "not a provisioner");
    }

    by("bob")
        .post("/identities", gpus(3))
        .await
        .fails(409, "limit of 8 GPUs, and 6 are in use (6 by first in demo)");
    by("both").post("/identities", json!({})).await.fails(400, "acme, zenith");
    by("solo").post("/identities", gpus(1)).await.fails(400, "no ceiling");
    by("bob").post("/identities", gpus(json!({"H1000": 1}))).await.fails(400, "it has A100");
    let second = Identity::from(by("bob").post("/identities", json!({})).await);
    assert_eq!(second.json["spec"]["quotas"], json!({"gpus": 0}));
    by("bob").patch(&second.path, gpus(3)).await.fails(409, "limit of 8 GPUs");
    by("bob").patch(&second.path, gpus(json!({"h100": 2}))).await.ok();
    // Nova's usage records do not have a server that is still being built.
    rig.furnish(&second, Furniture::Server).await;
    by("bob").patch(&second.path, gpus(0)).await.fails(503, "servers are changing");
    by("bob").patch(&second.path, json!({"organization": null})).await.fails(403, "only an admin");

    let own = Identity::from(by("solo").post("/identities", json!({})).await);
    let assign = async |body| by("root").patch(&own.path, body).await;
    assign(json!({"organization": "acne"})).await.fails(400, "no Organization");
    assign(json!({"organization": "acme"})).await.fails(400, "also give the identity's gpus quota");
    assign(json!({"organization": "acme", "quotas": {"gpus": 1}}))
        .await
        .fails(409, "limit of 8 GPUs");
    let mut shell = rig.shell();
    shell.export("REGIOND_TOKEN", "root");
    shell.regiond(&format!("identity update {} --organization acme --gpus 0", own.id)).await.ok();
    by("solo").get(&own.path).await.fails(404, "no such identity");
    by("ann").post("/identities", json!({})).await.fails(409, "limit of 3 identities");
    assert_contains(&shell.regiond("organizations acme").await.ok(), "2 H100");
    rig.daemon.api.with_token("solo").get("/organizations/acme").await.fails(404, "no such");

    // A retry is no way back to an identity that has gone to others.
    by("root").patch(&first.path, json!({"organization": null})).await.ok();
    by("root").patch(&first.path, json!({"organization": "acme"})).await.ok();
    rig.daemon.write("config/zenith.json", organization("zenith", json!({})));
    eventually("it is moved", || async {
        by("root").patch(&first.path, json!({"organization": "zenith"})).await.is_ok()
    })
    .await;
    by("ann").with_key("k").post("/identities", body).await.fails(409, "use a new key");

    rig.daemon.write("config/acme.json", organization("acme", json!({"limits": {"gpu": 8}})));
    eventually("it is not valid", || async {
        rig.daemon.metric(r#"organization_valid{organization="acme"}"#).await == Some(0.0)
    })
    .await;
    by("ann").post("/identities", gpus(99)).await.fails(503, "the nearest is gpus");
    by("ann").delete(&own.path).await.ok();
}

#[tokio::test]
async fn twenty_racing_requests_on_two_replicas_never_pass_a_limit() {
    let organizations = json!([{"name": "acme", "spec": {"limits": {"gpus": {"A100": 7}}}}]);
    let site = Site::install(Kube::shared(), json!({"organizations": organizations})).await;
    let replicas = <[_; 2]>::from(tokio::join!(site.replica(), site.replica()));
    let body = json!({"organization": "acme", "quotas": {"gpus": 2}});
    let ask =
        async |number: usize| region(&replicas[number % 2]).post("/identities", body.clone()).await;
    let (made, refused): (Vec<_>, Vec<_>) =
        join_all((0..20).map(ask)).await.into_iter().partition(Reply::is_ok);
    refused.iter().for_each(|reply| reply.fails(409, "limit of 7 A100 GPUs, and 6 are in use"));
    assert_eq!((made.len(), site.domain.census().await), (3, (3, 3)));

    let raise = async |(number, reply): (usize, Reply)| {
        region(&replicas[number % 2]).patch(&Identity::from(reply).path, gpus(3)).await
    };
    let raised = join_all(made.into_iter().enumerate().map(raise)).await;
    assert_eq!(raised.iter().filter(|reply| reply.is_ok()).count(), 1);
    assert_contains(&site.kubectl("get organizations").await, "Provisioned");
}

#[tokio::test]
async fn a_hubs_limits_hold_at_its_sites_and_its_organizations_are_not_the_sites() {
    let mut leeds = hub::site("leeds", UNDISTURBED).await;
    leeds.openstack()["identity"] = json!({"quotas": {"ceiling": {"gpus": 64}}});
    leeds
        .daemon
        .write("config/acme.json", organization("acme", json!({"limits": {"identities": 0}})));
    leeds.start().await;
    let mut hub = Hub::start().await;
    hub.0.stop().await;
    add_people(&mut hub.0);
    hub.0.write("config/acme.json", organization("acme", json!({"limits": {"gpus": 4}})));
    hub.apply("leeds", "hub-token", leading_to(&leeds.daemon));
    hub.restart().await;
    hub.serves("leeds").await;
    let by = |name| hub.region("leeds").with_token(name);

    let create =
        async || Identity::from(by("ann").with_key("k").post("/identities", gpus(3)).await);
    let first = create().await;
    assert_eq!(create().await.id, first.id);
    by("bob").post("/identities", gpus(2)).await.fails(409, "in leeds.demo");
    by("bob").patch(&first.path, gpus(5)).await.fails(409, "limit of 4 GPUs");
    assert_eq!(by("bob").patch(&first.path, gpus(4)).await.ok()["spec"]["organization"], "acme");
    by("zoe").get(&first.path).await.fails(404, "no such identity");
    by("root")
        .post(&format!("{}/release", first.path), Value::Null)
        .await
        .fails(403, "manages the cloud");
    let at_site = leeds.daemon.api.with_token("root").get("/organizations/acme").await.ok();
    assert_eq!(at_site["identities"], json!([]));

    run_two_gpus(&leeds.proxy);
    by("bob").delete(&first.path).await.ok();
    let usage = async |name| hub.0.api.with_token(name).get("/usage").await.ok();
    let acme = usage("vic").await["organizations"][0].take();
    assert_eq!(
        (&acme["limits"], &acme["regions"][0]["id"]),
        (&json!({"gpus": 4}), &json!("leeds.demo"))
    );
    assert!(acme["gpuHours"]["A100"].as_f64().unwrap() > 0.0);
    assert_eq!(usage("solo").await["organizations"], json!([]));

    leeds.daemon.kill().await;
    by("bob").post("/identities", json!({})).await.fails(503, "leeds");
    assert_eq!(usage("vic").await["problems"][0]["peer"], "leeds");
}
