//! A cloud is ready only while an identity could be created in it.

use crate::support::*;

async fn becomes(rig: &Rig, state: &str) {
    eventually(&format!("it is {state}"), || async {
        rig.api().get("").await.json["status"]["health"]["state"] == state
    })
    .await;
    let plan = rig.daemon.api.post("/placements", json!({"replicas": 1})).await.ok();
    assert_eq!(plan["unplaced"], u32::from(state != "ready"), "{plan}");
    rig.api().get("/flavors").await.ok();
}

#[tokio::test]
async fn health_notices_that_keystone_alone_is_down_and_that_it_refuses_the_password() {
    let mut rig = Rig::ready(&["--refresh-interval=1s", "--health-threshold=500ms"]).await;
    rig.proxy.rule(|call| match call.service {
        Service::Keystone => Action::LoseReply,
        _ => Action::Pass,
    });
    becomes(&rig, "unreachable").await;
    rig.proxy.pass_all();
    becomes(&rig, "ready").await;

    rig.domain.change_password().await;
    becomes(&rig, "credentialsRefused").await;
    rig.secret = rig.domain.secret("demo");
    rig.apply();
    becomes(&rig, "ready").await;

    rig.openstack()["network"] = json!({"externalNetworks": {"selector": {"tags": ["none"]}}});
    rig.apply();
    becomes(&rig, "unhealthy").await;
}
