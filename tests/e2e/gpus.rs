//! GPU quotas and usage, against a real Nova that has unified limits and tracks its GPUs.

use jiff::Timestamp;

use crate::support::browser::Browser;
use crate::support::furnish::{boot, server};
use crate::support::lab::OwnLab;
use crate::support::*;

const A100: &str = "class:CUSTOM_PCI_10DE_20B5";
const VGPU: &str = "class:VGPU";
const USAGE: &str = "Nova GET /v2.1/os-simple-tenant-usage/_";

/// The parts share one lab, as it takes long to start.
#[tokio::test]
async fn gpus_are_limited_and_metered() {
    let hosts = roomy_hosts();
    let settings = [("LAB_QUOTA", "unified"), ("LAB_HOSTS", hosts.path().to_str().unwrap())];
    let (_own, lab) = OwnLab::start(3, &settings).await;
    let rig = async |descriptor: usize| {
        let args = ["--refresh-interval=1h", "--audit-interval=30d", "--usage-interval=1s"];
        let mut rig = Rig::on(Domain::on(lab).await, Proxy::before(lab, &[], None).await, &args);
        // The fixtures also have GPUs that Placement does not track.
        let compute = &mut rig.openstack()["compute"];
        (compute["gpuDescriptors"], compute["flavors"]) =
            (json!([compute["gpuDescriptors"][descriptor]]), json!({}));
        rig.daemon.write("config/acme.json", organization("acme", json!({"limits": {"gpus": 4}})));
        rig
    };
    nova_refuses_the_gpu_that_is_one_too_many_wherever_regiond_says_so(rig(4).await).await;
    nova_limits_new_servers_with_pci_devices_but_not_a_resize(rig(0).await).await;
    usage_agrees_with_nova_across_a_resize_a_shelving_a_restart_and_a_deletion(rig(0).await).await;
}

/// On the fixtures' hosts, whether a resize fits depends on which devices the scheduler happened to pick.
fn roomy_hosts() -> tempfile::NamedTempFile {
    let fixture = std::fs::read_to_string(repository("fixtures/gpu-cloud/hosts.json")).unwrap();
    let mut all: Value = fixture.parse().unwrap();
    let hosts = all["hosts"].as_array_mut().unwrap();
    hosts.retain(|host| host["name"] == "vgpu");
    let cell = json!({"dedicatedCpus": 128, "memoryGiB": 2048, "pci": {"a100": 6}});
    hosts.extend(
        ["a", "b", "c"].map(|name| json!({"name": name, "diskGiB": 8000, "cells": [cell]})),
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, all.to_string()).unwrap();
    file
}

async fn nova_refuses_the_gpu_that_is_one_too_many_wherever_regiond_says_so(mut rig: Rig) {
    rig.domain.grant("capacity-reader").await;
    rig.start().await;
    rig.is_measured().await;
    let identity = rig.create(json!({"organization": "acme", "quotas": {"gpus": 1}})).await;
    let set = async |gpus: u32| {
        rig.api().patch(&identity.path, json!({"quotas": {"gpus": gpus}})).await.ok()["status"]["gpus"].take()
    };
    let is_watched = |status: Value, reason: &str| {
        assert_eq!(status["enforcement"], "watched");
        assert_contains(&text(&status["reason"]), reason);
    };
    is_watched(set(1).await, "has no registered limit");

    let (nova, keystone) = (identity.session().await.nova, &rig.domain.admin.keystone);
    let vgpu = || json!({"flavorRef": "vgpu.x1"});
    boot(&nova, vgpu()).await;
    let second = boot(&nova, vgpu()).await;
    rig.daemon
        .says(
            &format!("/regions/demo{}", identity.path),
            "hold 2 A40-12Q, and its quota of GPUs is 1",
        )
        .await;
    assert_eq!(rig.daemon.metric(r#"identities_over_gpu_quota{region="demo"}"#).await, Some(1.0));
    let more = json!({"organization": "acme", "quotas": {"gpus": 3}});
    rig.api().post("/identities", more).await.fails(409, "2 are in use");
    act(&nova, &second, json!({"forceDelete": null}), "").await;

    register(keystone, VGPU).await;
    is_watched(set(2).await, "identity:create_limits");
    rig.domain.grant("limit-setter").await;
    // As a Nova would answer that has not been switched over to the limits.
    rig.proxy.on("Nova GET /v2.1/os-quota-sets/_", |_| {
        Action::alter(|reply| reply["quota_set"]["instances"] = 10.into())
    });
    is_watched(set(2).await, "does not use Keystone's unified limits");
    rig.proxy.pass_all();
    assert_eq!(set(2).await["enforcement"], "cloud");
    boot(&nova, vgpu()).await;
    let refused = nova.post("/servers", json!({"server": server(vgpu())})).await;
    assert_eq!(refused.status, 403);
    assert_contains(&refused.text(), VGPU);

    let path = format!("/limits?project_id={}&resource_name={VGPU}", identity.project_id);
    let id = text(&keystone.list(&path, "limits").await[0]["id"]);
    keystone.patch(&format!("/limits/{id}"), json!({"limit": {"resource_limit": 5}})).await.ok();
    rig.api().get("/drift").await.ok();
    is_watched(
        rig.api().get(&identity.path).await.ok()["status"]["gpus"].take(),
        "is 5 rather than 2",
    );
    rig.delete(&identity, "force=true").await.ok();
}

async fn nova_limits_new_servers_with_pci_devices_but_not_a_resize(mut rig: Rig) {
    rig.domain.grant("capacity-reader").await;
    rig.domain.grant("limit-setter").await;
    register(&rig.domain.admin.keystone, A100).await;
    rig.start().await;
    rig.is_measured().await;
    let identity = rig.create(json!({"organization": "acme", "quotas": {"gpus": 1}})).await;
    assert_contains(&text(&identity.json["status"]["gpus"]["reason"]), "not for a resize");
    let (nova, a100) = (identity.session().await.nova, || json!({"flavorRef": "a100.x1"}));
    let id = boot(&nova, a100()).await;
    assert_contains(&nova.post("/servers", json!({"server": server(a100())})).await.text(), A100);
    act(&nova, &id, json!({"resize": {"flavorRef": "a100.x2"}}), "VERIFY_RESIZE").await;
    act(&nova, &id, json!({"confirmResize": null}), "ACTIVE").await;
    rig.daemon.says(&format!("/regions/demo{}", identity.path), r#""exceeded":true"#).await;
    rig.delete(&identity, "force=true").await.ok();
}

async fn register(keystone: &Api, name: &str) {
    let like = keystone.list("/registered_limits", "registered_limits").await.remove(0);
    let limit = json!({"service_id": like["service_id"], "region_id": like["region_id"], "resource_name": name, "default_limit": 8});
    keystone.post("/registered_limits", json!({"registered_limits": [limit]})).await.ok();
}

/// The account has no role beyond the stock ones here.
async fn usage_agrees_with_nova_across_a_resize_a_shelving_a_restart_and_a_deletion(mut rig: Rig) {
    rig.start().await;
    let identity =
        rig.create(json!({"name": "=cmd", "organization": "acme", "quotas": {"gpus": 4}})).await;
    let (nova, admin) = (identity.session().await.nova, rig.domain.admin.nova.clone());
    let period = "start=2000-01-01T00:00:00&end=2999-01-01T00:00:00";
    let novas = async || {
        admin.get(&format!("/os-simple-tenant-usage/{}?{period}", identity.project_id)).await.ok()["tenant_usage"]["server_usages"].take()
    };
    let hours = |time: &Value| {
        format!("{}Z", text(time)).parse::<Timestamp>().unwrap().as_millisecond() as f64 / 3.6e6
    };
    let holds = async |rig: &Rig, expected: Value| {
        eventually(&format!("it holds {expected}"), || async {
            rig.api().get(&identity.path).await.ok()["status"]["gpus"]["inUse"] == expected
        })
        .await;
    };

    let id = boot(&nova, json!({"flavorRef": "a100.x1"})).await;
    holds(&rig, json!({"A100": 1})).await;
    let booted = hours(&novas().await[0]["started_at"]);
    act(&nova, &id, json!({"resize": {"flavorRef": "a100.x2"}}), "VERIFY_RESIZE").await;
    act(&nova, &id, json!({"confirmResize": null}), "ACTIVE").await;
    holds(&rig, json!({"A100": 2})).await;
    let resized = hours(&novas().await[0]["started_at"]);
    act(&nova, &id, json!({"shelve": null}), "SHELVED_OFFLOADED").await;
    holds(&rig, json!({})).await;

    // All this happens unseen, and one flavor is private to the project.
    rig.daemon.kill().await;
    act(&nova, &id, json!({"unshelve": null}), "ACTIVE").await;
    let private = json!({"name": "private", "vcpus": 1, "ram": 512, "disk": 40, "os-flavor-access:is_public": false});
    let flavor = format!("/flavors/{}", admin.create("/flavors", "flavor", private).await);
    admin.post(&format!("{flavor}/os-extra_specs"), json!({"extra_specs": {"pci_passthrough:alias": "a100:1", "hw:cpu_policy": "dedicated"}})).await.ok();
    admin
        .post(
            &format!("{flavor}/action"),
            json!({"addTenantAccess": {"tenant": identity.project_id}}),
        )
        .await
        .ok();
    let brief = boot(&nova, json!({"flavorRef": flavor.rsplit('/').next()})).await;
    act(&nova, &brief, json!({"forceDelete": null}), "").await;
    rig.start().await;
    holds(&rig, json!({"A100": 2})).await;

    rig.proxy.take_calls();
    eventually("it polls", || async { rig.proxy.count(USAGE) >= 3 }).await;
    assert!(rig.proxy.take_calls().iter().all(|call| call.is(USAGE)), "a poll is one call");
    rig.proxy.on(USAGE, |_| Action::fail(500));
    rig.daemon.says("/usage", "known only up to").await;
    rig.shell().regiond("usage").await.exits(1, "answered 500");
    rig.proxy.pass_all();
    rig.delete(&identity, "force=true").await.ok();
    rig.daemon.stop().await;
    rig.start().await;

    let (servers, log) = (
        novas().await,
        admin.list(&format!("/servers/{id}/os-instance-actions"), "instanceActions").await,
    );
    let of = |id: &str, field: &str| {
        hours(
            &servers.as_array().unwrap().iter().find(|it| it["instance_id"] == id).unwrap()[field],
        )
    };
    let logged = |action: &str, field: &str| {
        hours(&log.iter().find(|it| it["action"] == action).unwrap()[field])
    };
    let (ended, brief) = (of(&id, "ended_at"), of(&brief, "ended_at") - of(&brief, "started_at"));
    let shelved = logged("unshelve", "start_time") - logged("shelve", "updated_at");
    let usage = rig.daemon.api.get("/usage?from=2000-01-01").await.ok();
    let used = &usage["organizations"][0]["identities"][0];
    assert_eq!(
        (&usage["problems"], &used["deleted"], &used["uncountedHours"]),
        (&json!([]), &json!(true), &json!(0.0))
    );
    for (actual, expected) in [
        (&used["serverHours"], ended - booted + brief),
        (&used["gpuHours"]["A100"], (resized - booted) + 2.0 * (ended - resized - shelved) + brief),
    ] {
        let ratio = actual.as_f64().unwrap() / expected;
        println!("regiond's hours are {ratio:.5} of Nova's");
        assert!((0.99..1.01).contains(&ratio), "{actual} against {expected}");
    }

    let csv = rig.shell().regiond("usage --csv --from 2000-01-01").await.ok();
    assert_contains(&csv, &format!(r#""acme","demo","{}","'=cmd",0.0"#, identity.id));
    let browser = Browser::start().await;
    browser.open(&format!("{}/console/#/usage", rig.daemon.root.base)).await;
    browser.shows("figcaption", "the dashed line is the limit of 4").await;
    browser.shows("tbody th", "=cmd").await;
    assert_eq!(
        browser
            .eval("document.querySelector('.plot rect:last-of-type').getBBox().height > 0")
            .await,
        true
    );
    assert_eq!(browser.take_complaints().await, [] as [Value; 0]);
}

/// Waits until the server has `status`, or with none until it is gone.
async fn act(nova: &Api, id: &str, action: Value, status: &str) {
    let path = format!("/servers/{id}");
    let reply = nova.post(&format!("{path}/action"), action).await;
    assert!(reply.is_ok(), "{}", reply.text());
    eventually(&format!("the server is {status:?}"), || async {
        let server = nova.get(&path).await.json["server"].take();
        server["status"].as_str().unwrap_or_default() == status
            && server["OS-EXT-STS:task_state"].is_null()
    })
    .await;
}
