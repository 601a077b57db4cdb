//! Deleting an identity with all that is in its project.

use std::sync::{Arc, Mutex};

use strum::IntoEnumIterator;

use crate::support::furnish::{Furniture, wire_up};
use crate::support::proxy::LOGIN;
use crate::support::*;

#[tokio::test]
async fn servers_block_deletion_until_it_is_forced_and_then_nothing_is_left() {
    let rig = Rig::ready(&[]).await;
    let (identity, neighbour) = tokio::join!(rig.create(json!({})), rig.create(json!({})));
    let (session, admin) = (identity.session().await, &rig.domain.admin);
    for furniture in Furniture::iter() {
        furniture.add(&session).await;
        assert!(!furniture.remains(admin, &identity).await.is_empty(), "{furniture:?}");
    }
    wire_up(&session, &identity.project_id).await;
    Furniture::Network.add(&neighbour.session().await).await;

    rig.api().delete(&identity.path).await.fails(409, "server \"gpu-worker-0\"");
    let status = rig.api().get(&identity.path).await.ok()["metadata"]["provisioningStatus"].take();
    assert_eq!(status, "provisioned");
    assert!(session.keystone.get("/auth/catalog").await.is_ok(), "its tokens are undisturbed");

    rig.api().delete(&format!("{}?force=true", identity.path)).await.ok();
    for furniture in Furniture::iter() {
        assert_eq!(furniture.remains(admin, &identity).await, [] as [Value; 0], "{furniture:?}");
    }
    assert_eq!(rig.domain.census().await, (1, 1));
    assert_eq!(Furniture::Network.remains(admin, &neighbour).await.len(), 1);
}

#[tokio::test]
async fn an_admin_service_account_still_deletes_only_the_projects_own() {
    let rig = Rig::ready(&[]).await;
    let (identity, neighbour) = tokio::join!(rig.create(json!({})), rig.create(json!({})));
    let Domain { admin, user_id, .. } = &rig.domain;
    let kinds = [Furniture::Network, Furniture::Image];
    for furniture in kinds {
        furniture.add(&neighbour.session().await).await;
    }
    let role = lab::role_id("admin").await;
    let grant = format!("/projects/{}/users/{user_id}/roles/{role}", identity.project_id);
    admin.keystone.put(&grant, Value::Null).await.ok();
    // Even where a service ignores the filter by owner. Other tests' resources are kept out of reach.
    let (own, theirs) = (identity.project_id.clone(), neighbour.project_id.clone());
    rig.proxy.rule(move |call| {
        if matches!(call.service, Service::Neutron | Service::Glance) {
            call.path = call.path.replace(&own, &theirs);
        }
        Action::Pass
    });
    rig.api().delete(&identity.path).await.ok();
    for furniture in kinds {
        assert_eq!(furniture.remains(admin, &neighbour).await.len(), 1, "{furniture:?}");
    }
}

#[tokio::test]
async fn volumes_and_load_balancers_block_deletion_even_by_force_until_they_go() {
    let rig = Rig::ready(&[]).await;
    let identity = rig.create(json!({})).await;
    let held = Arc::new(Mutex::new(json!([{"id": "1", "name": "data"}])));
    let entries = [("volumev3", Service::Cinder), ("load-balancer", Service::Octavia)].map(|(kind, service)| {
        let endpoint = json!({"interface": "public", "region_id": "RegionOne", "url": rig.proxy.endpoint(service)});
        json!({"type": kind, "endpoints": [endpoint]})
    });
    let listed = held.clone();
    rig.proxy.rule(move |call| match &*call.label() {
        "Cinder GET /v3/volumes" => {
            Action::Answer(200, json!({"volumes": *listed.lock().unwrap()}))
        }
        "Octavia GET /v2/lbaas/loadbalancers" => {
            Action::Answer(200, json!({"loadbalancers": *listed.lock().unwrap()}))
        }
        LOGIN => {
            let entries = entries.clone();
            Action::alter(|body| body["token"]["catalog"].as_array_mut().unwrap().extend(entries))
        }
        _ => Action::Pass,
    });
    let named = r#"volume "data" (1), load balancer "data" (1)"#;
    rig.api().delete(&identity.path).await.fails(409, named);
    rig.api().delete(&format!("{}?force=true", identity.path)).await.fails(409, named);
    assert_contains(&text(&rig.api().get(&identity.path).await.ok()["status"]["message"]), named);
    assert!(identity.works().await, "its owner needs it to delete them");

    *held.lock().unwrap() = json!([]);
    rig.ends_clean().await;
}

#[tokio::test]
async fn deletion_works_after_someone_removed_renamed_or_disabled_a_part() {
    let rig = Rig::ready(&[]).await;
    let Domain { admin, .. } = &rig.domain;
    let furnished = async |furniture: Furniture| {
        let identity = rig.create(json!({})).await;
        furniture.add(&identity.session().await).await;
        let (project, user) =
            (format!("/projects/{}", identity.project_id), format!("/users/{}", identity.user_id));
        (identity, project, user)
    };

    let (identity, _, user) = furnished(Furniture::Image).await;
    admin.keystone.delete(&user).await.ok();
    rig.api().delete(&identity.path).await.ok();
    assert!(Furniture::Image.remains(admin, &identity).await.is_empty());

    let (identity, project, _) = furnished(Furniture::KeyPair).await;
    admin
        .keystone
        .patch(&project, json!({"project": {"name": "mine", "tags": [], "enabled": false}}))
        .await
        .ok();
    rig.api().delete(&identity.path).await.fails(409, "project is disabled");
    rig.api().delete(&format!("{}?force=true", identity.path)).await.ok();
    rig.ends_clean().await;

    let (identity, project, _) = furnished(Furniture::KeyPair).await;
    admin.keystone.delete(&project).await.ok();
    rig.api().delete(&identity.path).await.ok();
    assert!(Furniture::KeyPair.remains(admin, &identity).await.is_empty());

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
async fn an_identity_with_a_ttl_is_deleted_with_its_servers() {
    let mut rig = Rig::ready(&[]).await;
    let identity = rig.create(json!({"ttl": "25s"})).await;
    rig.daemon.stop().await;
    Furniture::Server.add(&identity.session().await).await;
    rig.start().await;
    rig.ends_clean().await;
    assert!(Furniture::Server.remains(&rig.domain.admin, &identity).await.is_empty());
    let expiry = text(&identity.json["spec"]["expiryTime"]).parse::<jiff::Timestamp>().unwrap();
    assert!(jiff::Timestamp::now() >= expiry);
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
    rig.proxy.on("Nova GET /v2.1/servers", move |_| Action::HoldBefore(hold.clone()));
    let meanwhile = async {
        gate.reached().await;
        assert!(!identity.works().await);
        rig.proxy.on("Nova GET /v2.1/servers", |_| Action::fail(500));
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

#[tokio::test]
async fn a_service_that_refuses_to_list_blocks_deletion_unless_it_refused_the_identity_too() {
    let rig = Rig::ready(&[]).await;
    let identity = rig.create(json!({})).await;
    let endpoint = json!({"interface": "public", "url": rig.proxy.endpoint(Service::Octavia)});
    let role = lab::role_id("load-balancer_member").await;
    for is_grantable in [false, true] {
        let (entry, role) =
            (json!({"type": "load-balancer", "endpoints": [endpoint]}), role.clone());
        rig.proxy.rule(move |call| match entry.clone() {
            _ if call.service == Service::Octavia
                || !is_grantable && call.path.ends_with(&role) =>
            {
                Action::fail(403)
            }
            entry if call.is(LOGIN) => {
                Action::alter(|body| body["token"]["catalog"].as_array_mut().unwrap().push(entry))
            }
            _ => Action::Pass,
        });
        assert_eq!(
            rig.api().delete(&identity.path).await.status,
            if is_grantable { 200 } else { 502 }
        );
    }
}
