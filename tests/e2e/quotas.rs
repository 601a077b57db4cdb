//! Quotas that hold, against the real Nova. RegionTwo's uses Keystone's unified limits.

use crate::support::furnish::{boot, server};
use crate::support::rig::roomy_quotas;
use crate::support::*;

async fn try_to_boot(nova: &Api, more: Value) -> Reply {
    nova.post("/servers", json!({"server": server(more)})).await
}

#[tokio::test]
async fn quotas_hold_in_every_region_or_the_creation_fails_with_the_cause_and_leaves_nothing() {
    let mut rig = Rig::with(&[Part::Region2], UNDISTURBED).await;
    let ceiling = json!({"instances": 50, "cores": 64, "ram": 9999});
    rig.openstack()["identity"] =
        json!({"clusterRoles": ["member"], "quotas": {"ceiling": ceiling}});
    rig.start().await;
    let ask = async |quotas: Value| rig.api().post("/identities", json!({"quotas": quotas})).await;
    ask(json!({"instances": 1}))
        .await
        .fails(502, "the quotas in RegionTwo: Keystone POST /limits answered 403");
    rig.domain.grant("limit-setter").await;
    ask(json!({"ram": 1})).await.fails(502, "class:MEMORY_MB has no registered limit");
    ask(json!({"instances": 50})).await.fails(502, "server_group_members is 20 rather than 50");
    assert!(rig.identities().await.is_empty());
    rig.ends_clean().await;

    let identity = rig.create(json!({"quotas": {"instances": 1}})).await;
    let session = identity.session().await;
    for nova in [&session.nova, &session.nova_two] {
        boot(nova, json!({})).await;
        assert_eq!(try_to_boot(nova, json!({})).await.status, 403);
    }
    rig.api().patch(&identity.path, json!({"quotas": {"instances": 2}})).await.ok();
    boot(&session.nova_two, json!({})).await;

    let refused =
        rig.api().patch(&identity.path, json!({"quotas": {"instances": 50, "cores": 64}})).await;
    refused.fails(502, "server_group_members");
    for (nova, cores) in [(&session.nova, 20), (&session.nova_two, 100)] {
        let set =
            nova.get(&format!("/os-quota-sets/{}", identity.project_id)).await.ok()["quota_set"]
                .take();
        assert_eq!((&set["instances"], &set["cores"]), (&json!(2), &json!(cores)));
    }

    let (admin, project) = (&rig.domain.admin, &identity.project_id);
    let limit = text(
        &admin
            .keystone
            .list(&format!("/limits?project_id={project}&resource_name=servers"), "limits")
            .await[0]["id"],
    );
    admin
        .keystone
        .patch(&format!("/limits/{limit}"), json!({"limit": {"resource_limit": 7}}))
        .await
        .ok();
    let changed = json!([{"region": "RegionTwo", "name": "instances", "expected": 2, "actual": 7}]);
    assert_eq!(rig.api().get("/drift").await.ok()["damaged"][0]["changedQuotas"], changed);
    assert_eq!(rig.api().get(&identity.path).await.ok()["status"]["changedQuotas"], changed);
    let shell = rig.shell();
    shell.regiond("audit").await.exits(1, "instances is 7 rather than 2 in RegionTwo");
    shell.regiond(&format!("identity update {} --reset-quotas", identity.id)).await.ok();
    shell.regiond("audit").await.exits(0, "agree");

    rig.proxy.on("NovaTwo GET /v2.1/os-quota-sets/_", |_| Action::fail(500));
    shell.regiond("audit").await.exits(1, "unchecked");
    rig.proxy.pass_all();
    rig.delete(&identity, "force=true").await.ok();
    assert!(
        admin.keystone.list(&format!("/limits?project_id={project}"), "limits").await.is_empty()
    );
}

#[tokio::test]
async fn a_region_whose_default_quotas_cannot_be_set_is_not_ready() {
    let mut rig =
        Rig::with(&[Part::Region2], &["--refresh-interval=2s", "--health-threshold=1s"]).await;
    rig.openstack()["identity"] =
        json!({"clusterRoles": ["member"], "quotas": {"defaults": {"instances": 3}}});
    rig.launch().await;
    let region = rig.daemon.says("/regions/demo", "identity:create_limits").await;
    assert_eq!(region["status"]["health"]["state"], "credentialsRefused");

    // With no role there, the call meets the same rule that the stock policy applies.
    let other = format!("/v2.1/os-quota-sets/{}", rig.domain.admin.lab.setting("PROJECT_ID"));
    rig.proxy.on("Nova PUT /v2.1/os-quota-sets/_", move |call| {
        call.path.clone_from(&other);
        Action::Pass
    });
    rig.domain.grant("limit-setter").await;
    rig.daemon.says("/regions/demo", "os_compute_api:os-quota-sets:update").await;
    rig.shell().regiond("check").await.exits(1, "os_compute_api:os-quota-sets:update");
    rig.proxy.pass_all();
    rig.daemon.says("/regions/demo", "\"state\":\"ready\"").await;
}

#[tokio::test]
async fn the_server_group_holds_as_many_servers_as_the_project() {
    let mut rig = Rig::new(UNDISTURBED).await;
    let defaults = json!({"instances": 50, "cores": 999, "ram": 999_999});
    rig.openstack()["identity"] = json!({"quotas": {"defaults": defaults}});
    rig.start().await;
    let identity = rig.create(json!({})).await;
    let hints = json!({"group": identity.json["spec"]["openstack"]["serverGroupId"]});
    let body = json!({"server": server(json!({"min_count": 11})), "os:scheduler_hints": hints});
    identity.session().await.nova.post("/servers", body).await.ok();
    let groups = rig.domain.server_groups(&identity.project_id).await;
    assert_eq!(groups[0]["members"].as_array().unwrap().len(), 11);
}

#[tokio::test]
async fn what_a_new_identity_cannot_boot_is_named_by_check_and_by_the_regions_status() {
    let mut rig = Rig::ready_with(&[]).await;
    let too_large = "cannot boot a100.x1: it needs ram 122880, where the quota is 51200";
    rig.shell().regiond("check").await.exits(1, &format!("{too_large}; raise identity.quotas"));
    assert_contains(
        &rig.api().get("").await.ok()["status"]["warnings"].to_string(),
        "cannot boot a100.x1, ",
    );
    let session = rig.create(json!({})).await.session().await;
    assert_eq!(try_to_boot(&session.nova, json!({"flavorRef": "a100.x1"})).await.status, 403);

    rig.openstack()["identity"] = json!({"quotas": {"ceiling": roomy_quotas()["defaults"]}});
    rig.shell()
        .regiond("check")
        .await
        .exits(0, &format!("{too_large}; an identity must ask for more"));
    rig.openstack()["identity"] = json!({"quotas": roomy_quotas()});
    rig.shell().regiond("check").await.exits(0, "quotas hold every flavor");
    rig.proxy.on("Nova GET /v2.1/os-quota-sets/_/defaults", |_| Action::fail(403));
    rig.shell().regiond("check").await.exits(1, "default quotas are not known");
}
