//! The commands that go through the API.

use crate::support::proxy::IMAGES;
use crate::support::rig::{decode, log_in_with};
use crate::support::*;

/// A table with single spaces between its cells.
fn squeezed(table: String) -> String {
    table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[tokio::test]
async fn listings_are_tables_for_people_and_the_apis_own_data_for_programs() {
    let mut rig = Rig::new(&["--token-file=tokens.csv"]).await;
    rig.daemon.write("tokens.csv", "t,ann,1,regiond:admin");
    rig.token = Some("t");
    rig.start().await;
    let mut shell = rig.shell();
    shell.regiond("regions").await.exits(1, "set REGIOND_TOKEN");
    shell.write("token", "t\r\n");
    assert_contains(
        &squeezed(shell.regiond("regions --bearer-file token").await.ok()),
        "demo demo-gpu-cloud provisioned",
    );
    shell.export("REGIOND_TOKEN", "t");

    let flavors = squeezed(shell.regiond("flavors --gpu-vendor amd").await.ok());
    assert_eq!(
        flavors,
        "NAME CPUS MEMORY DISK GPUS VENDOR MODEL ID\nmi300x.x8 192 2048Gi 2000G 8 amd MI300X mi300x.x8\n"
    );
    assert_eq!(shell.regiond("flavors -o json").await.json(), rig.api().get("/flavors").await.ok());
    let images: Value =
        serde_saphyr::from_str(&shell.regiond("-o yaml images --kubernetes 1.31").await.ok())
            .unwrap();
    assert_eq!(images, rig.api().get("/images?kubernetes=1.31").await.ok());
    assert_contains(&shell.regiond("flavors --hidden").await.ok(), "excluded_extra_spec");

    let explained = squeezed(shell.regiond("explain flavor h100.x8").await.ok());
    assert_contains(&explained, "GPUs pass 8, from pci_passthrough:alias");
    let mut hidden = shell.regiond("explain image 00000000-0000-4000-8000-000000000009").await;
    hidden.out = squeezed(hidden.out);
    hidden.exits(1, "properties FAIL it lacks the property k8s; set that on the image, or remove it from image.propertiesInclude\nsignature pass its id is signed by");
    shell.regiond("explain flavor h100.8").await.exits(1, "the nearest listed is \"h100.x8\"");
    shell.regiond("flavors --region nowhere").await.exits(1, "no such region");
    shell.regiond("flavors --min-gpus many").await.exits(2, "--min-gpus");
    assert_contains(&shell.regiond("completions bash").await.ok(), "--min-gpus");
}

#[tokio::test]
async fn a_hostile_name_stays_text_in_tables_json_and_logs() {
    const NAME: &str = "<script>x</script>\u{1b}]0;owned\u{7}\u{9b}2J\u{202e}\nline";
    let mut rig = Rig::new(&[]).await;
    rig.proxy.on(IMAGES, |_| {
        Action::alter(|page| {
            page["images"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .for_each(|it| it["name"] = NAME.into())
        })
    });
    rig.start().await;
    let shell = rig.shell();
    let mut all = Vec::new();
    for command in
        ["images", "images --hidden", "explain image 00000000-0000-4000-8000-000000000001"]
    {
        let table = shell.regiond(command).await.ok();
        assert_contains(&table, r"<script>x</script>\u{1b}]0;owned\u{7}\u{9b}2J\u{202e}\nline");
        all.push(table);
    }
    let [json, yaml] =
        [shell.regiond("images -o json").await.ok(), shell.regiond("images -o yaml").await.ok()];
    assert_eq!(names(&serde_json::from_str(&json).unwrap())[0], NAME);
    assert_eq!(names(&serde_saphyr::from_str(&yaml).unwrap())[0], NAME);

    // A cloud's error is the one way for such text to reach a log.
    rig.proxy
        .on("Keystone GET /v3/roles", |_| Action::Answer(403, json!({"error": {"message": NAME}})));
    all.push(shell.regiond("identity create").await.err);
    assert_contains(&rig.daemon.log(), "<script>x</script> ]0;owned 2J line");
    for text in all.iter().chain([&json, &yaml, &rig.daemon.log()]) {
        assert!(!text.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']), "{text:?}");
    }
}

#[tokio::test]
async fn a_bad_name_for_a_secret_is_refused_before_anything_is_made() {
    let rig = Rig::ready(&[]).await;
    let shell = rig.shell();
    for name in ["Bad\u{a0}Name", "a..b", "a-", &"a".repeat(254)] {
        shell
            .regiond(&format!("identity create --secret {name}"))
            .await
            .exits(2, "lower-case letters");
    }
    assert!(rig.identities().await.is_empty());
}

#[tokio::test]
async fn an_identity_is_managed_by_name_and_its_credential_is_never_lost() {
    let mut rig = Rig::new(&[]).await;
    let ca = tls::certificate().0;
    rig.openstack()["caBundle"] = ca.clone().into();
    rig.start().await;
    let shell = rig.shell();
    shell.write("taken.yaml", "mine");
    shell.regiond("identity create --clouds-yaml taken.yaml").await.exits(1, "--overwrite");
    shell
        .regiond("identity create --clouds-yaml no/folder.yaml")
        .await
        .exits(1, "cannot be written");
    shell.regiond("identity create --clouds-yaml folder/").await.exits(1, "name a file");
    shell.regiond("identity create --overwrite").await.exits(2, "--clouds-yaml");
    shell.regiond("identity create --ttl soon").await.exits(2, "like 90s");
    assert_eq!((rig.domain.census().await, shell.read("taken.yaml")), ((0, 0), "mine".into()));

    let mut script = [Action::LoseReply].into_iter();
    rig.proxy
        .on("Nova POST /v2.1/os-server-groups", move |_| script.next().unwrap_or(Action::Pass));
    shell.regiond("identity create ci --tag team=a=b").await.exits(0, "trying again");
    assert_eq!((rig.domain.census().await, shell.mode("clouds.yaml")), ((1, 1), 0o600));
    let first = shell.read("clouds.yaml");
    assert!(log_in_with(&first).await.is_ok());
    assert_eq!(std::fs::read_to_string(text(&rig::cloud_of(&first)["cacert"])).unwrap(), ca);

    let secret: Value =
        serde_saphyr::from_str(&shell.regiond("identity rotate ci --secret out").await.ok())
            .unwrap();
    assert_eq!((&secret["kind"], decode(&secret["data"]["cacert"])), (&json!("Secret"), ca));
    assert!(log_in_with(&decode(&secret["data"]["clouds.yaml"])).await.is_ok());
    assert_contains(&squeezed(shell.regiond("identity show ci").await.ok()), "Tags team=a=b");
    let oldest =
        text(&shell.regiond("identity show ci -o json").await.json()["credentials"][0]["id"]);
    shell.regiond(&format!("identity revoke ci {oldest}")).await.ok();
    assert!(!log_in_with(&first).await.is_ok());

    let twin = shell.regiond("identity create ci -o json").await.json();
    assert!(log_in_with(&decode(&twin["spec"]["openstack"]["cloudConfig"])).await.is_ok());
    assert_eq!(shell.regiond("identity list").await.ok().lines().count(), 3);
    shell.regiond("identity delete ci").await.exits(1, "several identities are named");
    shell.regiond(&format!("identity delete {}", text(&twin["metadata"]["id"]))).await.ok();
    shell.regiond("identity delete ci").await.ok();
    rig.ends_clean().await;
}

#[tokio::test]
async fn the_audit_reports_an_orphan_and_deletes_it_on_request() {
    let mut rig = Rig::ready(&[]).await;
    let store = rig.daemon.path("state/regiond.redb");
    let backup = std::fs::read(&store).unwrap();
    let lost = rig.create(json!({})).await;
    rig.daemon.stop().await;
    std::fs::write(store, backup).unwrap();
    rig.start().await;
    let shell = rig.shell();
    shell.regiond("audit").await.exits(1, &lost.project_id);
    shell.regiond(&format!("audit --delete {} --dry-run", lost.id)).await.exits(0, "would go");
    assert!(lost.works().await);
    shell.regiond(&format!("audit --delete {}", lost.id)).await.exits(0, "Deleted");
    shell.regiond("audit").await.exits(1, "the store has lost its last");
    rig.daemon.stop().await;
    rig.start().await;
    rig.shell().regiond("audit").await.exits(0, "agree");
    rig.ends_clean().await;
}
