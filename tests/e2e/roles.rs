//! What the roles of a cluster and of the service account allow, and what regiond makes of them.

use crate::setup::clouds_yaml;
use crate::support::*;

/// Every door refuses, for this cause, and nothing is left.
async fn assert_refused(rig: &Rig, cause: &str) {
    let status = rig.reports(cause).await;
    rig.api().get("/flavors").await.ok();
    let (creation, check) =
        (rig.api().post("/identities", json!({})).await, rig.shell().regiond("check").await);
    creation.fails(502, cause);
    check.exits(1, cause);
    for said in [status, creation.text(), check.out] {
        assert!(!said.contains("domain_managed_target_role"), "{said}");
    }
    assert!(rig.identities().await.is_empty());
}

#[tokio::test]
async fn no_identity_gets_a_role_that_would_let_it_out_of_its_limits() {
    let mut rig = Rig::ready(UNDISTURBED).await;
    let earlier = rig.create(json!({})).await;
    rig.openstack()["identity"] = json!({"clusterRoles": ["member", "admin"]});
    rig.apply();
    rig.reports("has admin").await;
    rig.api().delete(&earlier.path).await.ok();
    for role in ["admin", "manager", "Service"] {
        rig.openstack()["identity"] = json!({"clusterRoles": ["member", role]});
        rig.apply();
        assert_refused(&rig, &format!("has {role}, which would let a cluster out of its limits"))
            .await;
    }

    let (lab, keystone) = (Lab::plain(), rig.domain.admin.keystone.clone());
    let mut chain = Vec::new();
    for name in ["lab-extra", "lab-step", "manager"] {
        chain.push(lab.ensure_role(name).await);
    }
    for pair in chain.windows(2) {
        keystone.put(&format!("/roles/{}/implies/{}", pair[0], pair[1]), Value::Null).await;
    }
    rig.openstack()["identity"] = json!({"clusterRoles": ["member", "lab-extra"]});
    rig.apply();
    assert_refused(&rig, "lab-extra implies the role manager").await;
    rig.ends_clean().await;
    rig.daemon.stop().await;
    let held = format!("/domains/{}/users/{}/roles", rig.domain.id, rig.domain.user_id);
    assert_eq!(keystone.list(&held, "roles").await.len(), 1, "a borrowed role is kept");
}

#[tokio::test]
async fn an_account_of_another_domain_is_refused_before_it_makes_what_it_could_not_delete() {
    let (mut rig, other) = tokio::join!(Rig::new(UNDISTURBED), Domain::new());
    let grant = format!(
        "/domains/{}/users/{}/roles/{}",
        rig.domain.id,
        other.user_id,
        lab::role_id("manager").await
    );
    other.admin.keystone.put(&grant, Value::Null).await.ok();
    rig.secret = Domain { id: rig.domain.id.clone(), ..other.clone() }.secret("demo");
    rig.launch().await;
    assert_refused(&rig, "a user of another domain").await;
    assert_eq!(rig.proxy.count("Keystone POST /v3/projects"), 0);

    let shell = Shell::new();
    shell.write("clouds.yaml", clouds_yaml(&other));
    let init = format!("init --os-cloud Lab_1 --domain {}", rig.domain.id);
    shell.regiond(&init).await.exits(1, "a user of another domain");
    assert_eq!(shell.path("regions").read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn an_account_with_roles_only_on_its_domain_is_told_the_step() {
    let mut rig = Rig::new(&[]).await;
    let Domain { admin, project_id, user_id, .. } = rig.domain.clone();
    admin.keystone.delete(&format!("/projects/{project_id}")).await.ok();
    rig.secret["stringData"].as_object_mut().unwrap().remove("project-id");
    let step = format!("openstack role add --project PROJECT --user {user_id} member");
    rig.shell().regiond("check").await.exits(1, &step);
}

#[tokio::test]
async fn an_identity_gets_only_an_external_network_that_it_can_use() {
    let mut rig = Rig::new(UNDISTURBED).await;
    rig.domain.grant("service").await;
    let neutron = rig.domain.admin.neutron.clone();
    let mut reserved = Vec::new();
    for (name, tenant) in [
        ("a-theirs", uuid::Uuid::new_v4().simple().to_string()),
        ("b-ours", rig.domain.project_id.clone()),
    ] {
        let id = neutron.create("/networks", "network", json!({"name": name})).await;
        let policy = json!({"object_type": "network", "object_id": id, "action": "access_as_external", "target_tenant": tenant});
        neutron.create("/rbac-policies", "rbac_policy", policy).await;
        reserved.push(id);
    }
    let public = lab::setting("EXTERNAL_NETWORK_ID");
    let ids = [&reserved[0], &reserved[1], &public];
    rig.openstack()["network"] = json!({"externalNetworks": {"selector": {"ids": ids}}});
    rig.start().await;
    assert!(!rig.api().get("/externalnetworks").await.text().contains(&reserved[0]));
    let identity = rig.create(json!({})).await;
    assert_eq!(identity.json["spec"]["openstack"]["externalNetworkID"], public);

    rig.daemon.stop().await;
    rig.start().await;
    assert_eq!(rig.proxy.count("Keystone POST /v3/OS-TRUST/trusts"), 1);
    for id in reserved {
        neutron.delete(&format!("/networks/{id}")).await.ok();
    }
}
