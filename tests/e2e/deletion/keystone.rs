//! Deleting an identity whose project, user or Region someone has changed.

use crate::support::furnish::Furniture;
use crate::support::proxy::LOGIN;
use crate::support::*;

#[tokio::test]
async fn deletion_works_after_someone_removed_renamed_or_disabled_a_part() {
    let rig = Rig::ready(&[]).await;
    let Domain { admin, .. } = &rig.domain;
    let furnished = async |furniture: Furniture| {
        let identity = rig.create(json!({})).await;
        rig.furnish(&identity, furniture).await;
        let (project, user) =
            (format!("/projects/{}", identity.project_id), format!("/users/{}", identity.user_id));
        (identity, project, user)
    };

    let (identity, _, user) = furnished(Furniture::Network).await;
    admin.keystone.delete(&user).await.ok();
    rig.api().delete(&identity.path).await.ok();
    rig.has_nothing_of(&identity).await;

    let (identity, _, user) = furnished(Furniture::KeyPair).await;
    admin.keystone.patch(&user, json!({"user": {"enabled": false}})).await.ok();
    rig.api().delete(&identity.path).await.ok();
    rig.has_nothing_of(&identity).await;

    let (identity, project, _) = furnished(Furniture::KeyPair).await;
    admin
        .keystone
        .patch(&project, json!({"project": {"name": "mine", "tags": [], "enabled": false}}))
        .await
        .ok();
    rig.api().delete(&identity.path).await.fails(409, "project is disabled");
    rig.api().delete(&format!("{}?force=true", identity.path)).await.ok();
    rig.has_nothing_of(&identity).await;

    let (identity, project, _) = furnished(Furniture::KeyPair).await;
    admin.keystone.delete(&project).await.ok();
    rig.api().delete(&identity.path).await.ok();
    assert!(rig.holdings(&identity).await.iter().all(|(kind, _)| kind == "server_groups"));

    let (identity, project, user) = furnished(Furniture::KeyPair).await;
    admin.keystone.delete(&project).await.ok();
    admin.keystone.delete(&user).await.ok();
    rig.api().delete(&identity.path).await.ok();
    assert_eq!(rig.domain.census().await, (0, 0));
}

#[tokio::test]
async fn a_refused_deletion_is_not_taken_for_a_missing_project() {
    let rig = Rig::ready(&[]).await;
    let identity = rig.create(json!({})).await;
    rig.proxy.on("Keystone DELETE /v3/projects/_", |_| Action::fail(403));
    rig.api().delete(&identity.path).await.fails(502, "403");
    assert_eq!(rig.identities().await[0]["metadata"]["provisioningStatus"], "deprovisioning");
    rig.proxy.pass_all();
    rig.ends_clean().await;
}

#[tokio::test]
async fn records_outlive_a_region_that_is_removed_or_pointed_elsewhere() {
    let mut rig = Rig::ready(&[]).await;
    let identity = rig.create(json!({})).await;
    std::fs::remove_file(rig.daemon.path("config/region.json")).unwrap();
    rig.daemon.logs("a removed Region still has identities").await;
    assert_contains(&text(&rig.identities().await[0]["status"]["message"]), "was removed");
    rig.api().delete(&identity.path).await.fails(409, "restore it");
    assert_eq!(rig.daemon.metric("identities{region=\"demo\",state=\"unknown\"}").await, Some(1.0));

    rig.secret = Domain::new().await.secret("demo");
    rig.apply();
    rig.is("provisioned").await;
    rig.api().delete(&identity.path).await.fails(409, "point the Region back");

    rig.secret = rig.domain.secret("demo");
    rig.apply();
    eventually("it can go", || async { rig.api().delete(&identity.path).await.is_ok() }).await;
    rig.ends_clean().await;
}

#[tokio::test]
async fn a_failed_deletion_revives_nothing_that_an_operator_disabled() {
    let rig = Rig::ready(&[]).await;
    let identity = rig.create(json!({})).await;
    let (keystone, project) =
        (&rig.domain.admin.keystone, format!("/projects/{}", identity.project_id));
    keystone.patch(&project, json!({"project": {"enabled": false}})).await.ok();
    let gate = proxy::Gate::new();
    let hold = gate.clone();
    rig.proxy.on("Nova GET /v2.1/servers/detail", move |_| Action::HoldBefore(hold.clone()));
    let meanwhile = async {
        gate.reached().await;
        assert!(!identity.works().await);
        rig.proxy.on("Nova GET /v2.1/servers/detail", |_| Action::fail(500));
        gate.open();
    };
    let (api, path) = (rig.api(), format!("{}?force=true", identity.path));
    tokio::join!(api.delete(&path), meanwhile).0.fails(503, "answered 500");
    eventually("it is disabled again", || async {
        keystone.get(&project).await.json["project"]["enabled"] == false
    })
    .await;
    rig.proxy.pass_all();
    rig.ends_clean().await;
}

#[tokio::test]
async fn another_catalog_region_cannot_vouch_that_a_project_is_empty() {
    let mut rig = Rig::ready(&[]).await;
    let identity = rig.create(json!({})).await;
    rig.daemon.stop().await;
    rig.openstack()["regionName"] = "Two".into();
    for keeps_the_first in [true, false] {
        rig.proxy.on(LOGIN, move |_| {
            Action::alter(move |body| {
                let catalog = &mut body["token"]["catalog"];
                let mut all: Vec<Value> =
                    serde_json::from_str(&catalog.to_string().replace("RegionOne", "Two")).unwrap();
                all.extend(catalog.as_array().unwrap().iter().filter(|_| keeps_the_first).cloned());
                *catalog = all.into();
            })
        });
        rig.start().await;
        let reply = rig.api().delete(&identity.path).await;
        match keeps_the_first {
            true => reply.fails(409, "region RegionOne, but its Region now manages"),
            false => assert!(reply.is_ok(), "a region that was only renamed is the same"),
        }
        rig.daemon.stop().await;
    }
}
