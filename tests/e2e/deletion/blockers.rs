//! What stops a deletion, whatever its options.

use super::{ids, refuses};
use crate::support::furnish::{self, Furniture};
use crate::support::*;

#[tokio::test]
async fn protected_and_shared_images_block_even_a_purge() {
    let rig = Rig::ready_with(&[]).await;
    let (identity, other) = tokio::join!(rig.create(json!({})), rig.create(json!({})));
    let (ours, theirs) = (identity.session().await.glance, other.session().await);
    let protected = furnish::image(&ours, json!({"protected": true})).await;
    let community = furnish::image(&ours, json!({"visibility": "community"})).await;
    let shared = furnish::image(&ours, json!({"visibility": "shared"})).await;
    let members = format!("/images/{shared}/members");
    ours.post(&members, json!({"member": other.project_id})).await.ok();
    let member = format!("{members}/{}", other.project_id);
    theirs.glance.put(&member, json!({"status": "accepted"})).await.ok();
    furnish::boot(&theirs.nova, json!({"imageRef": shared})).await;

    let accepted = format!("the project {} accepted it", other.project_id);
    let named =
        [&protected, "must unprotect it", &shared, &accepted, &community, "make it private"];
    for query in ["", "purge=true"] {
        refuses(&rig, &identity, query, 409, &named).await;
    }

    theirs.glance.put(&member, json!({"status": "rejected"})).await.ok();
    let patch = ours.with("content-type", "application/openstack-images-v2.1-json-patch");
    for (id, path, value) in
        [(&protected, "/protected", json!(false)), (&community, "/visibility", json!("private"))]
    {
        let change = json!([{"op": "replace", "path": path, "value": value}]);
        patch.patch(&format!("/images/{id}"), change).await.ok();
    }
    refuses(&rig, &identity, "", 409, &["these hold data"]).await;
    rig.delete(&identity, "purge=true").await.ok();
    rig.has_nothing_of(&identity).await;
    rig.delete(&other, "force=true").await.ok();
}

#[tokio::test]
async fn what_another_project_has_on_our_network_blocks_until_it_is_removed() {
    let rig = Rig::ready(&[]).await;
    let (identity, other) = tokio::join!(rig.create(json!({})), rig.create(json!({})));
    let (ours, theirs) = (identity.session().await.neutron, other.session().await.neutron);
    rig.furnish(&identity, Furniture::Image).await;
    let (network, _) = furnish::subnet(&ours, json!({})).await;
    furnish::share(&ours, "network", &network, &other.project_id).await;
    let (port, interface) =
        (furnish::port(&theirs, &network).await, furnish::port(&theirs, &network).await);
    let router = format!("/routers/{}", theirs.create("/routers", "router", json!({})).await);
    let (admin, by_port) = (&rig.domain.admin.neutron, json!({"port_id": interface}));
    admin.put(&format!("{router}/add_router_interface"), by_port.clone()).await.ok();
    let group = ours.create("/security-groups", "security_group", json!({"name": "open"})).await;
    let policy = furnish::share(&ours, "security_group", &group, &other.project_id).await;

    let who = format!("the project {} has it on this project's network", other.project_id);
    refuses(&rig, &identity, "purge=true", 409, &[&port, &interface, &who, &policy]).await;

    theirs.delete(&format!("/ports/{port}")).await.ok();
    admin.put(&format!("{router}/remove_router_interface"), by_port).await.ok();
    ours.delete(&format!("/rbac-policies/{policy}")).await.ok();
    rig.delete(&identity, "purge=true").await.ok();
    rig.has_nothing_of(&identity).await;
    assert!(theirs.get(&router).await.is_ok());
}

#[tokio::test]
async fn a_stale_server_port_blocks_and_a_stale_router_port_goes() {
    let rig = Rig::ready(&[]).await;
    let identity = rig.create(json!({})).await;
    let neutron = identity.session().await.neutron;
    let (network, _) = furnish::subnet(&neutron, json!({})).await;
    let stale = |owner| {
        let port = json!({"network_id": network, "device_owner": owner, "device_id": uuid::Uuid::new_v4()});
        neutron.create("/ports", "port", port)
    };
    stale("network:router_interface").await;
    let port = stale("compute:nova").await;
    assert_eq!(neutron.delete(&format!("/ports/{port}")).await.status, 403);
    refuses(&rig, &identity, "purge=true", 409, &[&port, "clear the port's device owner"]).await;

    neutron.put(&format!("/ports/{port}"), json!({"port": {"device_owner": ""}})).await.ok();
    rig.delete(&identity, "").await.ok();
    rig.has_nothing_of(&identity).await;
}

#[tokio::test]
async fn a_server_that_its_owner_locked_goes_by_force_and_one_that_an_admin_locked_blocks() {
    let rig = Rig::ready_with(&[]).await;
    let identity = rig.create(json!({})).await;
    let (nova, admin) = (identity.session().await.nova, &rig.domain.admin.nova);
    let mut servers = Vec::new();
    for _ in 0..3 {
        servers.push(furnish::boot(&nova, json!({})).await);
    }
    let action = |index: usize| format!("/servers/{}/action", servers[index]);
    nova.post(&action(2), json!({"lock": null})).await.ok();
    admin.post(&action(0), json!({"lock": null})).await.ok();
    let preview = rig.delete(&identity, "force=true&dryRun=true").await.ok();
    assert_eq!(ids(&preview["blockers"]), servers[..1]);
    refuses(&rig, &identity, "purge=true", 409, &["a cloud admin locked it"]).await;

    admin.post(&action(0), json!({"unlock": null})).await.ok();
    let removed = ids(&rig.delete(&identity, "force=true").await.ok()["removes"]);
    assert!(servers.iter().all(|id| removed.contains(id)), "{removed:?}");
    rig.has_nothing_of(&identity).await;
}

#[tokio::test]
async fn a_volume_that_a_member_cannot_delete_blocks_even_a_purge() {
    let rig = Rig::ready_with(&[Part::Cinder]).await;
    let identity = rig.create(json!({})).await;
    let id = furnish::volume(&identity.session().await.cinder, json!({})).await;
    let reset = async |status: &str| {
        let body = json!({"os-reset_status": {"status": status}});
        rig.domain.admin.cinder.post(&format!("/volumes/{id}/action"), body).await.ok();
    };
    for (status, reason) in [("maintenance", "must reset"), ("reserved", "must detach it")] {
        reset(status).await;
        refuses(&rig, &identity, "purge=true", 409, &[&id, reason]).await;
    }
    reset("creating").await;
    let age =
        format!("UPDATE volumes SET updated_at = '2020-01-01 00:00:00.000000' WHERE id = '{id}'");
    identity.lab.execute("cinder.db", &age).await;
    refuses(&rig, &identity, "purge=true", 409, &[&id, "has been busy"]).await;
    reset("error").await;
    rig.delete(&identity, "purge=true").await.ok();
    rig.has_nothing_of(&identity).await;
}

/// The lab's Octavia has no amphorae, so an admin makes the port that one would have.
#[tokio::test]
async fn an_amphoras_port_blocks_only_without_a_balancer_to_take_it_along() {
    let rig = Rig::ready_with(&[Part::Octavia]).await;
    let identity = rig.create(json!({})).await;
    let (network, _) = furnish::subnet(&identity.session().await.neutron, json!({})).await;
    let port =
        json!({"network_id": network, "name": "octavia-lb-vrrp-1", "device_owner": "compute:nova"});
    let port = rig.domain.admin.neutron.create("/ports", "port", port).await;
    let preview = async || rig.delete(&identity, "force=true&dryRun=true").await.ok();
    assert_eq!(ids(&preview().await["blockers"]), [port.as_str()]);
    rig.furnish(&identity, Furniture::LoadBalancer).await;
    let preview = preview().await;
    assert!(ids(&preview["blockers"]).is_empty() && !ids(&preview["removes"]).contains(&port));
}
