//! No state of the store, however old or damaged, costs a project in use or a delivered credential.

use std::fs;

use crate::support::furnish::Furniture;
use crate::support::proxy::Gate;
use crate::support::site::{merge, reaches, region};
use crate::support::*;

const STORE: &str = "state/regiond.redb";
const ISSUE: &str = "Keystone POST /v3/users/_/application_credentials";
const SOON: &[&str] = &["--abandon-after=1s"];

/// Copies the store while a call of `request` waits at `label`, and lets the request finish.
async fn backup_during(
    rig: &Rig,
    label: &'static str,
    request: impl Future<Output = Reply>,
) -> (Identity, Vec<u8>) {
    let gate = Gate::new();
    let hold = gate.clone();
    rig.proxy.on(label, move |_| Action::HoldBefore(hold.clone()));
    let copy = async {
        gate.reached().await;
        let bytes = fs::read(rig.daemon.path(STORE)).unwrap();
        gate.open();
        bytes
    };
    let (reply, backup) = tokio::join!(request, copy);
    (Identity::from(reply), backup)
}

async fn restore(rig: &mut Rig, backup: &[u8]) {
    rig.daemon.stop().await;
    fs::write(rig.daemon.path(STORE), backup).unwrap();
    rig.start().await;
}

async fn lists_credential(rig: &Rig, identity: &Identity) {
    let path = format!("/regions/demo{}", identity.path);
    rig.daemon.says(&format!("{path}/credentials"), &identity.credential_id).await;
    rig.daemon.says(&path, "\"provisioned\"").await;
}

#[tokio::test]
async fn a_copy_from_during_a_creation_deletes_nothing_and_the_identity_is_recovered() {
    let mut rig = Rig::ready(SOON).await;
    for label in ["Keystone POST /v3/projects", ISSUE] {
        let api = rig.api();
        let (identity, backup) =
            backup_during(&rig, label, api.post("/identities", json!({}))).await;
        rig.furnish(&identity, Furniture::Server).await;
        let before = rig.holdings(&identity).await;
        restore(&mut rig, &backup).await;
        lists_credential(&rig, &identity).await;
        assert!(identity.works().await && rig.holdings(&identity).await == before, "{label}");
        let recovered = rig.api().get(&identity.path).await.ok()["spec"]["openstack"].take();
        for field in ["projectId", "userId", "serverGroupId", "roles"] {
            assert_eq!(recovered[field], identity.json["spec"]["openstack"][field]);
        }
    }
}

#[tokio::test]
async fn a_project_in_use_is_kept_even_with_no_credential_left() {
    let mut rig = Rig::ready(SOON).await;
    let api = rig.api();
    let create = api.post("/identities", json!({}));
    let (identity, backup) = backup_during(&rig, "Keystone POST /v3/projects", create).await;
    rig.furnish(&identity, Furniture::Network).await;
    api.delete(&format!("{}/credentials/{}", identity.path, identity.credential_id)).await.ok();
    let before = rig.holdings(&identity).await;
    restore(&mut rig, &backup).await;
    rig.daemon.says(&format!("/regions/demo{}", identity.path), "\"provisioned\"").await;
    assert_eq!(rig.holdings(&identity).await, before);
}

#[tokio::test]
async fn a_copy_from_during_a_rotation_revokes_nothing_whatever_comes_next() {
    for abandon_after in ["--abandon-after=1s", "--abandon-after=1h"] {
        let mut rig = Rig::ready(&[abandon_after]).await;
        let (first, api) = (rig.create(json!({})).await, rig.api());
        let path = format!("{}/credentials", first.path);
        let (delivered, backup) = backup_during(&rig, ISSUE, api.post(&path, json!({}))).await;
        restore(&mut rig, &backup).await;
        if abandon_after.ends_with("1h") {
            rig.api().post(&path, json!({})).await.ok();
        }
        lists_credential(&rig, &delivered).await;
        assert!(first.works().await && delivered.works().await);
    }
}

#[tokio::test]
async fn a_store_that_falls_back_a_commit_says_so_and_deletes_nothing() {
    let mut rig = Rig::ready(SOON).await;
    assert_eq!(rig.daemon.metric("store_lost_writes").await, Some(0.0));
    let identity = rig.create(json!({})).await;
    rig.daemon.kill().await;
    // redb's header has two commit slots of 128 bytes, and a flag for which is the newer.
    let mut bytes = fs::read(rig.daemon.path(STORE)).unwrap();
    let newest = 64 + 128 * usize::from(bytes[9] & 1);
    bytes[newest + 20] ^= 1;
    fs::write(rig.daemon.path(STORE), bytes).unwrap();

    rig.start().await;
    assert_contains(&rig.daemon.log(), "the store has lost its last 1 writes");
    assert_eq!(rig.daemon.metric("store_lost_writes").await, Some(1.0));
    assert_contains(&text(&rig.api().get("/drift").await.ok()["storeWarning"]), "fell back");
    lists_credential(&rig, &identity).await;
    assert!(identity.works().await);

    rig.daemon.kill().await;
    rig.start().await;
    assert_eq!(
        rig.daemon.metric("store_lost_writes").await,
        Some(0.0),
        "a crash alone loses nothing"
    );
}

#[tokio::test]
async fn a_store_whose_file_is_removed_takes_no_change_and_says_so() {
    let mut rig = Rig::ready(&[]).await;
    let identity = rig.create(json!({})).await;
    fs::remove_file(rig.daemon.path(STORE)).unwrap();
    rig.api().post("/identities", json!({})).await.fails(503, "was removed or replaced");
    rig.api().get("/identities").await.fails(503, "was removed or replaced");
    assert_eq!(rig.daemon.metric("store_up").await, Some(0.0));
    assert_eq!(rig.domain.census().await, (1, 1));

    rig.daemon.stop().await;
    rig.start().await;
    let installation = text(&rig.daemon.events("listening")[0]["installation"]);
    assert_contains(&rig.daemon.log(), &format!("--installation-id {installation}"));
    assert!(identity.works().await);
}

#[tokio::test]
async fn an_old_record_never_deletes_a_later_identity_of_the_same_name() {
    let site = Site::install(Kube::shared(), json!({})).await;
    let _daemon = site.replica().await;
    let provision = async || {
        site.declare("a", json!({"region": "demo", "secretName": unique("out")})).await;
        reaches(&site.identities, "a", "Provisioned", "").await
    };
    let mut backup = provision().await;
    site.kubectl("delete identity a").await;
    let later = provision().await;

    let mut old = backup["status"]["record"].take();
    (old["phase"], old["force"]) = ("deprovisioning".into(), true.into());
    let spec = json!({"openstack": backup["spec"]["openstack"]});
    merge(&site.identities, "/a", json!({"spec": spec, "status": {"record": old}})).await.ok();
    eventually("the old one is done", || async { site.identities.get("/a").await.status == 404 })
        .await;
    let parts = &later["spec"]["openstack"];
    assert_eq!(site.domain.made("projects").await, [text(&parts["projectID"])]);
    assert_eq!(site.domain.made("users").await, [text(&parts["userID"])]);
}

#[tokio::test]
async fn a_record_that_cannot_be_read_is_an_error_and_holds_its_region() {
    let site = Site::install(Kube::shared(), json!({})).await;
    let daemon = site.replica().await;
    let api = region(&daemon);
    let identity = Identity::from(api.post("/identities", json!({})).await);
    let set_cores = async |cores: u64| {
        let patch = json!({"status": {"record": {"quotas": {"cores": cores}}}});
        merge(&site.identities, &format!("/{}", identity.id), patch).await.ok();
    };
    eventually("it is counted", || async {
        site.regions.get("/demo").await.json["status"]["identities"] == 1
    })
    .await;
    set_cores(u64::from(u32::MAX) + 1).await;
    eventually("it is noticed", || async { daemon.metric("store_up").await == Some(0.0) }).await;
    for path in [&identity.path, "/identities", "/identities?limit=5", "/drift"] {
        api.get(path).await.fails(503, "cannot be read");
    }
    site.kubectl("delete region demo --wait=false").await;
    reaches(&site.regions, "demo", "Provisioned", "waits for an Identity that cannot be read")
        .await;

    set_cores(1).await;
    api.delete(&identity.path).await.ok();
    eventually("it goes too", || async { site.regions.get("/demo").await.status == 404 }).await;
}

#[tokio::test]
async fn no_identity_is_made_through_a_peer_until_the_peer_is_on_the_disk() {
    let (mut rig, hub) = tokio::join!(hub::site("leeds", &[]), hub::Hub::start());
    rig.start().await;
    let file = hub.0.path("state/peers.json");
    fs::create_dir(&file).unwrap();
    hub.apply("leeds", "hub-token", hub::leading_to(&rig.daemon));
    hub.serves("leeds").await;
    hub.0.logs("held Peers not stored").await;
    hub.region("leeds").post("/identities", json!({})).await.fails(503, "not recorded yet");
    assert_eq!(rig.domain.census().await, (0, 0));

    fs::remove_dir(&file).unwrap();
    hub.region("leeds").post("/identities", json!({})).await.ok();
    assert_contains(&fs::read_to_string(file).unwrap(), "leeds");
}
