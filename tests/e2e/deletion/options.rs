//! `force`, `purge`, `abandon` and `dryRun`, by every way in.

use super::{ids, refuses};
use crate::support::furnish::{self, Furniture};
use crate::support::hub::{Hub, leading_to, site};
use crate::support::site::{merge, reaches, region};
use crate::support::*;

#[tokio::test]
async fn a_dry_run_says_what_the_deletion_then_reports_and_audits() {
    let rig = Rig::ready(&[]).await;
    let identity = rig.create(json!({})).await;
    let server = rig.furnish(&identity, Furniture::Server).await;
    for furniture in [Furniture::FloatingIp, Furniture::SubnetPool] {
        rig.furnish(&identity, furniture).await;
    }
    let before = rig.holdings(&identity).await;
    let blocker = json!({
        "kind": "server", "id": server, "name": "gpu-worker-0", "region": "RegionOne",
        "reason": "delete these first, or pass ?force=true",
    });
    assert_eq!(rig.delete(&identity, "dryRun=true").await.ok()["blockers"], json!([blocker]));
    let preview = rig.delete(&identity, "dryRun=true&force=true").await.ok();
    assert!(identity.works().await && rig.holdings(&identity).await == before);
    assert!(before.iter().all(|(_, id)| ids(&preview["removes"]).contains(id)), "{preview}");

    assert_eq!(rig.delete(&identity, "force=true").await.ok(), preview);
    rig.has_nothing_of(&identity).await;
    let audited: Value = text(&rig.audited("force_delete")["removed"]).parse().unwrap();
    assert_eq!(audited, preview["removes"]);
    let series = r#"deletion_resources_total{kind="server",outcome="removed"}"#;
    assert_eq!(rig.daemon.metric(series).await, Some(1.0));
}

#[tokio::test]
async fn force_ends_access_but_removes_nothing_while_there_is_data() {
    let rig = Rig::ready_with(&[Part::Cinder]).await;
    let identity = rig.create(json!({})).await;
    let backup = rig.furnish(&identity, Furniture::Backup).await;
    refuses(&rig, &identity, "", 409, &[&backup, "pass ?purge=true"]).await;

    let server = rig.furnish(&identity, Furniture::ServerOnVolume).await;
    let before = rig.holdings(&identity).await;
    let preview = rig.delete(&identity, "force=true&abandon=true&dryRun=true").await.ok();
    assert!(ids(&preview["abandons"]).contains(&server), "it would take its volume along");
    rig.delete(&identity, "force=true").await.fails(409, "these hold data");
    assert!(!identity.works().await && rig.holdings(&identity).await == before);
    assert_contains(&text(&rig.identities().await[0]["status"]["message"]), &backup);

    rig.delete(&identity, "purge=true").await.ok();
    rig.has_nothing_of(&identity).await;
}

#[tokio::test]
async fn only_an_admin_abandons_and_what_is_left_keeps_what_it_needs() {
    let mut rig = Rig::with(&[], &["--token-file=tokens.csv"]).await;
    rig.daemon.write("tokens.csv", "a,ann,1,regiond:provisioner\nr,root,2,regiond:admin");
    rig.token = Some("a");
    rig.start().await;
    let identity = rig.create(json!({})).await;
    let server = rig.furnish(&identity, Furniture::WiredServer).await;
    let (idle, _) = furnish::subnet(&identity.session().await.neutron, json!({})).await;
    for query in ["abandon=true", "abandon=true&force=true", "abandon=true&dryRun=true"] {
        refuses(&rig, &identity, query, 403, &["only an admin"]).await;
    }

    rig.token = Some("r");
    let reply = rig.delete(&identity, "abandon=true&dryRun=true").await.ok();
    // What the admin agreed to outlasts an interruption.
    rig.proxy.on("Keystone DELETE /v3/users/_", |_| Action::fail(500));
    rig.delete(&identity, "abandon=true").await.fails(503, "answered 500");
    rig.proxy.pass_all();
    rig.ends_clean().await;
    let mut left: Vec<_> = rig.holdings(&identity).await.into_iter().map(|(_, id)| id).collect();
    let mut named = ids(&reply["abandons"]);
    assert!(named.contains(&server) && ids(&reply["removes"]).contains(&idle), "{reply}");
    left.sort();
    named.sort();
    assert_eq!(left, named);
    rig.daemon.logs("finish_deletion").await;
    for action in ["delete", "finish_deletion"] {
        let audited: Value = text(&rig.audited(action)["abandoned"]).parse().unwrap();
        assert_eq!(audited, reply["abandons"]);
    }
    rig.domain.admin.nova.delete(&format!("/servers/{server}")).await.ok();
}

#[tokio::test]
async fn on_a_terminal_the_command_shows_what_would_go_and_asks() {
    let (rig, mut shell) = (Rig::ready(&[]).await, Shell::new());
    shell.export("REGIOND_URL", &rig.daemon.root.base);
    let identity = rig.create(json!({"name": "training"})).await;
    let server = rig.furnish(&identity, Furniture::Server).await;
    let image = rig.furnish(&identity, Furniture::Image).await;
    shell.regiond("identity delete training").await.exits(1, "or pass --purge");
    shell.regiond("identity delete training --force --dry-run").await.exits(1, &image);
    shell.regiond("audit --purge").await.exits(2, "--delete");

    shell.at_terminal("identity delete training --force", "n").await.exits(1, "End its access now");
    let declined = shell.at_terminal("identity delete training --purge", "no").await;
    for shown in [&server, &image, "would go", "Go ahead?", "nothing was changed"] {
        declined.exits(1, shown);
    }
    assert!(identity.works().await);
    shell.at_terminal("identity delete training --purge", "y").await.exits(0, "Deleted.");
    rig.has_nothing_of(&identity).await;

    let identity = rig.create(json!({"name": "next"})).await;
    let server = rig.furnish(&identity, Furniture::Server).await;
    let shown = shell.at_terminal("identity delete next --force --yes", "n").await.ok();
    assert!(shown.contains(&server) && !shown.contains("[y/N]"), "{shown}");
    rig.ends_clean().await;
}

#[tokio::test]
async fn a_hub_passes_on_every_option_but_abandon() {
    let (mut rig, hub) = tokio::join!(site("leeds", &[]), Hub::start());
    rig.start().await;
    hub.apply("leeds", "hub-token", leading_to(&rig.daemon));
    hub.serves("leeds").await;
    let api = hub.region("leeds");
    let identity =
        Identity::from(api.post("/identities", json!({"ttl": "1d", "purge": true})).await);
    assert_eq!(identity.json["spec"]["purge"], true);
    let image = rig.furnish(&identity, Furniture::Image).await;
    let delete = async |query: &str| api.delete(&format!("{}?{query}", identity.path)).await;

    delete("").await.fails(409, &image);
    delete("abandon=true").await.fails(403, "only an admin of the regiond that manages the cloud");
    assert_eq!(ids(&delete("dryRun=true").await.ok()["blockers"]), [image.as_str()]);
    assert!(ids(&delete("purge=true").await.ok()["removes"]).contains(&image));
    assert_contains(&text(&hub.0.events("change").pop().unwrap()["removed"]), &image);
    rig.has_nothing_of(&identity).await;
}

#[tokio::test]
async fn a_deleted_manifest_keeps_its_access_until_it_is_forced_and_its_data_until_it_is_purged() {
    let site = Site::install(Kube::shared(), json!({})).await;
    let daemon = site.replica().await;
    let identity = Identity::from(region(&daemon).post("/identities", json!({})).await);
    let admin = &site.domain.admin;
    let image = Furniture::Image.add(&identity.session().await, admin).await;
    let set = async |field: &str| {
        merge(&site.identities, &format!("/{}", identity.id), json!({"spec": {field: true}}))
            .await
            .ok();
    };

    site.kubectl(&format!("delete identity {} --wait=false", identity.id)).await;
    reaches(&site.identities, &identity.id, "Deprovisioning", "or set spec.purge").await;
    assert!(identity.works().await);
    set("forceDeletion").await;
    eventually("its access ends", || async { !identity.works().await }).await;
    assert!(admin.glance.get(&format!("/images/{image}")).await.is_ok());
    set("purge").await;
    eventually("it is gone", || async { site.identities.list("", "items").await.is_empty() }).await;
    assert_eq!(admin.glance.get(&format!("/images/{image}")).await.status, 404);
    assert_eq!(site.domain.census().await, (0, 0));
}
