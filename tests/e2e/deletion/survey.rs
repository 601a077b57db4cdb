//! A survey looks everywhere, and never takes "I could not look" for "nothing is there".

use std::sync::{Arc, Mutex};

use strum::VariantArray;

use super::{ids, refuses};
use crate::support::furnish::Furniture;
use crate::support::proxy::LOGIN;
use crate::support::*;

#[tokio::test]
async fn a_server_in_another_region_blocks_even_once_it_is_soft_deleted() {
    let rig = Rig::ready_with(&[Part::Region2]).await;
    let identity = rig.create(json!({})).await;
    let id = rig.furnish(&identity, Furniture::ServerElsewhere).await;
    let named = format!("server \"gpu-worker-0\" ({id}) in RegionTwo");
    refuses(&rig, &identity, "", 409, &[&named]).await;

    let nova = identity.session().await.nova_two;
    nova.delete(&format!("/servers/{id}")).await.ok();
    eventually("it is not listed", || async { nova.list("/servers", "servers").await.is_empty() })
        .await;
    refuses(&rig, &identity, "", 409, &[&named]).await;

    rig.delete(&identity, "force=true").await.ok();
    rig.has_nothing_of(&identity).await;
}

#[tokio::test]
async fn a_cell_that_is_down_stops_the_deletion() {
    let rig = Rig::ready_with(&[Part::Region2]).await;
    let identity = rig.create(json!({})).await;
    let id = rig.furnish(&identity, Furniture::ServerElsewhere).await;
    let (lab, nova) = (identity.lab, identity.session().await.nova_two);

    // Nova takes a cell to be down when a query of its database fails. With a time that cannot be
    // read in this server's row, the queries of other tests still succeed.
    let set_time = async |time: &str| {
        let statement = format!("UPDATE instances SET terminated_at = {time} WHERE uuid = '{id}'");
        lab.execute("RegionTwo/nova.db", &statement).await;
    };
    set_time("'broken'").await;
    let as_members_see_it = nova.get("/servers").await;
    let replies =
        [rig.delete(&identity, "").await, rig.delete(&identity, "purge=true&abandon=true").await];
    set_time("NULL").await;

    assert_eq!(as_members_see_it.ok()["servers"], json!([]));
    for reply in replies {
        reply.fails(503, "the survey failed in RegionTwo");
        reply.fails(503, &format!("cannot reach the cell of the server {id}"));
    }
    assert!(identity.works().await);

    // Nova has no stub for a server that is soft-deleted.
    nova.delete(&format!("/servers/{id}")).await.ok();
    eventually("it is not listed", || async { nova.list("/servers", "servers").await.is_empty() })
        .await;
    set_time("'broken'").await;
    let reply = rig.delete(&identity, "").await;
    set_time("NULL").await;
    reply.fails(503, "a cell may be down");
    rig.delete(&identity, "force=true").await.ok();
    rig.has_nothing_of(&identity).await;
}

/// With no host to ask, Nova marks a server as soft-deleted, and yet deletes it for good.
#[tokio::test]
async fn a_shelved_server_is_data_until_it_is_deleted() {
    let rig = Rig::ready_with(&[Part::Region2]).await;
    let identity = rig.create(json!({})).await;
    let id = rig.furnish(&identity, Furniture::ServerElsewhere).await;
    let (nova, path) = (identity.session().await.nova_two, format!("/servers/{id}"));
    let shelve = format!(
        "UPDATE instances SET vm_state = 'shelved_offloaded', host = NULL WHERE uuid = '{id}'"
    );
    identity.lab.execute("RegionTwo/nova.db", &shelve).await;
    let preview = rig.delete(&identity, "force=true&dryRun=true").await.ok();
    assert_eq!(ids(&preview["blockers"]), [id]);
    nova.delete(&path).await.ok();
    let remains =
        nova.list("/servers/detail?status=SOFT_DELETED&changes-since=2000-01-01", "servers").await;
    assert_eq!(remains[0]["status"], "DELETED");
    rig.delete(&identity, "").await.ok();
}

#[tokio::test]
async fn key_pairs_that_cannot_be_listed_keep_the_user_until_an_admin_abandons_them() {
    let rig = Rig::ready(&[]).await;
    let identity = rig.create(json!({})).await;
    rig.proxy.on("Nova GET /v2.1/os-keypairs", |_| Action::fail(403));
    rig.delete(&identity, "").await.fails(409, "os-keypairs answered 403");
    assert!(!identity.works().await);
    assert_eq!(ids(&rig.delete(&identity, "abandon=true").await.ok()["abandons"]), ["nova"]);
    rig.ends_clean().await;
}

#[tokio::test]
async fn a_service_that_refuses_to_list_blocks_and_so_does_its_port() {
    let rig = Rig::ready_with(&[Part::Octavia]).await;
    let identity = rig.create(json!({})).await;
    let answer = |status| {
        rig.proxy.on("Octavia GET /v2/lbaas/loadbalancers", move |_| Action::fail(status));
    };
    answer(403);
    refuses(&rig, &identity, "purge=true", 409, &["service \"Octavia\"", "answered 403"]).await;
    answer(404);
    refuses(&rig, &identity, "abandon=true", 502, &["answered 404"]).await;

    let balancer = rig.furnish(&identity, Furniture::LoadBalancer).await;
    answer(403);
    refuses(&rig, &identity, "", 409, &["in use by \"Octavia\""]).await;
    rig.proxy.pass_all();
    let preview = rig.delete(&identity, "dryRun=true").await.ok();
    assert_eq!(ids(&preview["blockers"]), [balancer]);
    rig.delete(&identity, "force=true").await.ok();
    rig.has_nothing_of(&identity).await;
}

#[tokio::test]
async fn any_one_list_that_fails_stops_the_deletion() {
    let rig = Rig::ready_with(Part::VARIANTS).await;
    let identity = rig.create(json!({})).await;
    rig.is_measured().await;
    rig.proxy.take_calls();
    rig.delete(&identity, "dryRun=true").await.ok();
    let mut lists = rig.proxy.take_calls();
    lists.retain(|call| call.service != Service::Keystone);
    assert!(lists.len() > 25 && lists.iter().all(|call| call.method == "GET"), "{lists:?}");
    for list in lists {
        let label = list.label();
        let broken = (list.service, list.path);
        rig.proxy.rule(move |call| match (call.service, call.path.clone()) {
            asked if asked == broken => Action::fail(500),
            _ => Action::Pass,
        });
        let reply = rig.delete(&identity, "purge=true&abandon=true").await;
        assert_eq!(reply.status, 503, "{label}: {}", reply.text());
    }
    assert!(identity.works().await);
}

#[tokio::test]
async fn what_appears_while_a_deletion_runs_is_found_before_anything_goes() {
    let rig = Rig::ready(&[]).await;
    let identity = rig.create(json!({})).await;
    let router = rig.furnish(&identity, Furniture::Router).await;
    let (gate, session) = (proxy::Gate::new(), identity.session().await);
    let hold = gate.clone();
    rig.proxy.on("Keystone PATCH /v3/users/_", move |_| Action::HoldBefore(hold.clone()));
    let meanwhile = async {
        gate.reached().await;
        let id = Furniture::Server.add(&session, &rig.domain.admin).await;
        gate.open();
        id
    };
    let (reply, server) = tokio::join!(rig.delete(&identity, ""), meanwhile);
    reply.fails(409, &server);
    assert!(rig.holdings(&identity).await.contains(&("routers".into(), router)));
    rig.delete(&identity, "force=true").await.ok();
    rig.has_nothing_of(&identity).await;
}

/// Each list's path under the canned service, with a reply in that service's own shape.
fn canned(path: &str, project_id: &str) -> Value {
    let one = |key: &str| json!({key: [{"id": format!("{key}-1"), "name": "kept"}]});
    let secret =
        |id| json!([{"secret_ref": format!("https://kms.example/v1/secrets/{id}"), "name": null}]);
    match path {
        "/swift/v1/AUTH_p?format=json" => json!([{"name": "checkpoints", "count": 3}]),
        "/swift/v1/AUTH_p?format=json&marker=checkpoints" => json!([]),
        "/manila/v2/shares" => one("shares"),
        "/manila/v2/shares?is_soft_deleted=true" => json!({"shares": [{"id": "binned"}]}),
        "/manila/v2/share-groups" => one("share_groups"),
        "/manila/v2/share-networks" => one("share_networks"),
        "/barbican/v1/secrets?limit=100" => {
            json!({"secrets": secret("s1"), "next": "https://kms.example/v1/secrets?limit=1&offset=1"})
        }
        "/barbican/v1/secrets?limit=100&offset=1" => json!({"secrets": secret("s2")}),
        "/barbican/v1/containers?limit=100" => {
            json!({"containers": [{"container_ref": "https://kms.example/v1/containers/c1"}]})
        }
        "/designate/v2/zones" => json!({"links": {}, "zones": [
            {"id": "own", "name": "a.example.", "project_id": project_id},
            {"id": "only-shared", "name": "b.example.", "project_id": "another"},
        ]}),
        "/heat/v1/p/stacks?show_hidden=true" => {
            json!({"stacks": [{"id": "st", "stack_name": "infra"}]})
        }
        other => panic!("no reply for {other}"),
    }
}

#[tokio::test]
async fn what_other_services_hold_blocks_and_is_named_until_an_admin_abandons_it() {
    let rig = Rig::ready(&[]).await;
    let identity = rig.create(json!({})).await;
    let entries = [
        ("object-store", "swift/v1/AUTH_p"),
        ("sharev2", "manila/v2"),
        ("key-manager", "barbican"),
        ("dns", "designate/"),
        ("orchestration", "heat/v1/p"),
    ]
    .map(|(kind, path)| {
        let url = format!("{}/{path}", rig.proxy.endpoint(Service::Canned));
        json!({"type": kind, "endpoints": [{"interface": "public", "region_id": "Far", "url": url}]})
    });
    let (down, project_id) = (Arc::new(Mutex::new("/heat")), identity.project_id.clone());
    let failing = down.clone();
    rig.proxy.rule(move |call| match (call.service, entries.clone()) {
        (Service::Canned, _) if call.path.starts_with(*failing.lock().unwrap()) => {
            Action::fail(503)
        }
        (Service::Canned, _) => Action::Answer(200, canned(&call.path, &project_id)),
        (_, entries) if call.is(LOGIN) => Action::alter(|body| {
            body["token"]["catalog"].as_array_mut().unwrap().extend(entries);
        }),
        _ => Action::Pass,
    });
    refuses(&rig, &identity, "abandon=true", 503, &["the survey failed in Far: Heat GET /stacks"])
        .await;

    *down.lock().unwrap() = "none";
    let named =
        ["container \"checkpoints\"", "stack \"infra\" (st) in Far", "must delete them first"];
    refuses(&rig, &identity, "purge=true", 409, &named).await;
    let held = "checkpoints shares-1 binned share_groups-1 share_networks-1 s1 s2 c1 own st";
    let preview = rig.delete(&identity, "dryRun=true").await.ok();
    assert_eq!(ids(&preview["blockers"]).join(" "), held);

    let reply = rig.delete(&identity, "abandon=true").await.ok();
    assert_eq!(ids(&reply["abandons"]).join(" "), held);
    rig.ends_clean().await;
}

#[tokio::test]
async fn what_a_neutron_plug_in_holds_blocks() {
    let rig = Rig::ready(&[]).await;
    let identity = rig.create(json!({})).await;
    let owned = json!([{"id": "v1", "name": "office", "project_id": identity.project_id}]);
    rig.proxy.rule(move |call| match call.label().strip_prefix("Neutron GET /v2.0/") {
        Some("extensions") => Action::alter(|body| {
            body["extensions"].as_array_mut().unwrap().push(json!({"alias": "vpnaas"}));
        }),
        Some("vpn/vpnservices") => Action::Answer(200, json!({"vpnservices": owned})),
        Some(path) if path.starts_with("vpn/") => Action::Answer(200, json!({&path[4..]: []})),
        _ => Action::Pass,
    });
    refuses(&rig, &identity, "purge=true", 409, &["vpn service \"office\" (v1)"]).await;
}

#[tokio::test]
async fn an_admin_service_account_still_deletes_only_the_projects_own() {
    let rig = Rig::ready(&[]).await;
    let (identity, neighbour) = tokio::join!(rig.create(json!({})), rig.create(json!({})));
    let Domain { admin, user_id, .. } = &rig.domain;
    for furniture in [Furniture::Network, Furniture::Image, Furniture::SecurityGroup] {
        rig.furnish(&neighbour, furniture).await;
    }
    let before = rig.holdings(&neighbour).await;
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
    rig.delete(&identity, "purge=true").await.ok();
    assert_eq!(rig.holdings(&neighbour).await, before);
}
