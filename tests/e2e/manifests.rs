//! The folder of manifests, as it is edited under a running daemon.

use std::fs;
use std::os::unix::fs::symlink;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::catalog::numbers;
use crate::support::*;

async fn region_ids(rig: &Rig) -> String {
    let regions = rig.daemon.api.get("/regions").await.ok();
    let ids = regions.as_array().unwrap().iter().map(|it| text(&it["metadata"]["id"]));
    ids.collect::<Vec<_>>().join(" ")
}

fn renamed(region: &Value, name: &str) -> Value {
    let mut region = region.clone();
    region["metadata"]["name"] = name.into();
    region
}

#[tokio::test]
async fn a_region_and_secret_written_for_the_predecessor_work_unchanged() {
    let mut rig = Rig::new(&[]).await;
    let key = STANDARD.encode(text(&rig.openstack()["image"]["signingKeys"][1]));
    let Domain { id, user_id, password, .. } = &rig.domain;
    let [domain_id, user_id, password] = [id, user_id, password].map(|it| STANDARD.encode(it));
    let endpoint = Lab::plain().origin(Service::Keystone);
    let manifests = format!(
        r#"apiVersion: region.unikorn-cloud.org/v1alpha1
kind: Region
metadata:
  name: demo
  namespace: unikorn-region
  labels:
    unikorn-cloud.org/name: uk-manchester
spec:
  provider: openstack
  openstack:
    endpoint: {endpoint}
    serviceAccountSecret:
      namespace: unikorn-region
      name: credentials
    identity:
      clusterRoles:
      - member
      - load-balancer_member
    compute:
      serverGroupPolicy: soft-anti-affinity
      flavorExtraSpecsExclude:
      - resources:CUSTOM_BAREMETAL
      gpuDescriptors:
      - property: resources:VGPU
        expression: ^(\d+)$
      - property: pci_passthrough:alias
        expression: ^[\w-.]+100:(\d+)$
    image:
      propertiesInclude:
      - k8s
      signingKey: {key}
---
apiVersion: v1
kind: Secret
type: Opaque
metadata:
  name: credentials
  namespace: unikorn-region
data:
  domain-id: {domain_id}
  user-id: {user_id}
  password: {password}
"#
    );
    rig.daemon.write("config/all.yml", manifests);
    rig.daemon.start().await;
    rig.is("provisioned").await;
    let warnings = rig.api().get("").await.ok()["status"]["warnings"].take();
    assert_eq!(warnings.as_array().unwrap().len(), 1, "{warnings}");
    assert_contains(&text(&warnings[0]), "a new identity cannot boot a100.x1");
    let flavors = rig.api().get("/flavors?minGpus=8").await.ok();
    assert_eq!(
        (names(&flavors), &flavors[0]["spec"]["gpu"]),
        (vec!["h100.x8".into()], &json!({"count": 8}))
    );
    let images = numbers(&rig.api().get("/images").await.ok());
    assert!(images.contains('2') && !images.contains(['1', '3']), "{images}");
    assert!(rig.create(json!({})).await.works().await);
}

#[tokio::test]
async fn the_examples_work_once_their_placeholders_are_filled() {
    let mut rig = Rig::new(&[]).await;
    let Domain { id, user_id, project_id, password, .. } = &rig.domain;
    let endpoint = Lab::plain().origin(Service::Keystone);
    let placeholders = [
        ("https://keystone.example:5000", &endpoint),
        ("DOMAIN_ID", id),
        ("USER_ID", user_id),
        ("PROJECT_ID", project_id),
        ("PASSWORD", password),
    ];
    let example = |name: &str| {
        let text = fs::read_to_string(repository("config").join(name)).unwrap();
        placeholders.iter().fold(text, |text, (from, to)| text.replace(from, to))
    };
    rig.daemon.write("config/secret.yaml", example("secret.yaml"));
    rig.daemon.write(
        "config/region.yaml",
        example("region.yaml").replace("name: uk-north\n  labels", "name: demo\n  labels"),
    );
    // Options are commented out with `#` and no space. All of them together must be valid too.
    let options = regex::Regex::new(r"(?m)^( *)#([a-z-]|  )").unwrap();
    let everything = options.replace_all(&example("region.yaml"), "$1$2").into_owned();
    assert_contains(&everything, "\n      signingKeys:");
    rig.daemon.write("config/everything.yaml", everything);
    rig.daemon.write("tokens.csv", example("tokens.csv").replace("#ADMIN_TOKEN", "t"));
    rig.daemon.args.push("--token-file=tokens.csv".into());
    rig.token = Some("t");
    rig.daemon.start().await;
    rig.is("provisioned").await;
    assert!(!names(&rig.api().get("/flavors?minGpus=1").await.ok()).is_empty());
    eventually("both apply", || async { rig.daemon.events("region configured").len() == 2 }).await;
    assert!(rig.daemon.events("region has a doubtful setting").is_empty());
}

#[tokio::test]
async fn regions_come_and_go_and_a_bad_one_stops_no_other() {
    let rig = Rig::ready(&[]).await;
    let mut bad = renamed(&rig.region, "bad");
    bad["spec"]["openstack"]["compute"]["gpuDescriptors"][0]["expression"] = "a100".into();
    rig.daemon.write("config/bad.json", bad);
    rig.daemon.write("config/broken.yaml", "kind: Region\nmetadata: [\n");
    rig.daemon.write("config/new.YML", renamed(&rig.region, "new"));
    for ignored in ["new.yaml~", "new.yaml.bak", ".new.yaml", "#new.yaml#", "README.md"] {
        rig.daemon.write(&format!("config/{ignored}"), renamed(&rig.region, "ignored"));
    }
    eventually("they appear", || async { region_ids(&rig).await == "bad demo new" }).await;
    eventually("one works", || async { rig.daemon.api.get("/regions/new/flavors").await.is_ok() })
        .await;
    let cause =
        "bad.json: line 1: spec.openstack.compute.gpuDescriptors[0].expression has 0 capture";
    rig.daemon.api.get("/regions/bad/flavors").await.fails(503, cause);
    rig.daemon.logs("broken.yaml: line ").await;

    fs::remove_file(rig.daemon.path("config/new.YML")).unwrap();
    eventually("one goes", || async { region_ids(&rig).await == "bad demo" }).await;
    rig.daemon.api.get("/regions/new/flavors").await.fails(404, "no such region");
    assert_eq!(rig.daemon.metric("region_available{region=\"new\"}").await, None);
    assert_eq!(rig.daemon.metric("region_available{region=\"demo\"}").await, Some(1.0));
}

#[tokio::test]
async fn a_file_that_turns_bad_is_reported_and_its_regions_keep_running() {
    let rig = Rig::ready(&[]).await;
    let whole = format!("{:#}", rig.region);
    for (content, cause) in [(&whole[..whole.len() / 2], "region.json: line "), ("", "it is empty")]
    {
        rig.daemon.write("config/region.json", content);
        eventually(cause, || async { rig.api().get("").await.text().contains(cause) }).await;
        assert_eq!(numbers(&rig.api().get("/images").await.ok()), "54321");
    }
}

#[tokio::test]
async fn a_slip_keeps_the_last_settings_unless_it_touches_trust() {
    let mut rig = Rig::ready(&[]).await;
    rig.openstack()["compute"]["minCpus"] = "two".into();
    rig.apply();
    rig.reports("the last valid settings stay in force").await;
    assert_eq!(numbers(&rig.api().get("/images").await.ok()), "54321");
    rig.domain.change_password().await;
    rig.secret = rig.domain.secret("demo");
    rig.apply();
    eventually("a new password still applies", || async { rig.api().get("/drift").await.is_ok() })
        .await;

    rig.openstack()["compute"]["minCpus"] = 2.into();
    rig.openstack()["image"] =
        json!({"signingKyes": rig.openstack()["image"]["signingKeys"].take()});
    rig.apply();
    rig.reports("signingKyes is not a known field; the nearest is signingKeys").await;
    rig.api().get("/images").await.fails(503, "signingKyes");
}

#[tokio::test]
async fn a_stray_copy_of_a_region_never_wins() {
    let rig = Rig::ready(&[]).await;
    let mut copy = rig.region.clone();
    copy["spec"]["openstack"]["image"] = json!({});
    rig.daemon.write("config/a-copy.json", copy);
    rig.reports("defined twice, at a-copy.json: line 1 and region.json: line 1").await;
    rig.api().get("/images").await.fails(503, "defined twice");
}

#[tokio::test]
async fn a_secret_is_matched_by_namespace_where_both_sides_give_one() {
    let mut rig = Rig::new(&[]).await;
    rig.openstack()["serviceAccountSecret"]["namespace"] = "here".into();
    rig.secret["metadata"]["namespace"] = "there".into();
    rig.launch().await;
    rig.reports("Secret \"demo\" of namespace \"here\" is not in the folder").await;
    rig.secret["metadata"]["namespace"] = Value::Null;
    rig.apply();
    rig.is("provisioned").await;
}

#[tokio::test]
async fn a_config_map_mount_is_followed_through_its_links() {
    let mut rig = Rig::new(&[]).await;
    let config = rig.daemon.path("config");
    let mount = |version: &str, region: &Value, secret: &Value| {
        fs::create_dir(config.join(version)).unwrap();
        fs::write(config.join(version).join("all.yaml"), format!("{region}\n---\n{secret}"))
            .unwrap();
        symlink(version, config.join("..data_tmp")).unwrap();
        fs::rename(config.join("..data_tmp"), config.join("..data")).unwrap();
    };
    mount("..2026_01", &rig.region, &rig.secret);
    symlink("..data/all.yaml", config.join("all.yaml")).unwrap();
    rig.daemon.start().await;
    rig.is("provisioned").await;
    mount("..2026_02", &renamed(&rig.region, "moved"), &rig.secret);
    eventually("the swap applies", || async { region_ids(&rig).await == "moved" }).await;
}

#[tokio::test]
async fn an_error_names_the_line_of_its_field() {
    let shell = Shell::new();
    let clean = std::fs::read_to_string(repository("fixtures/gpu-cloud/region.yaml")).unwrap();
    for (from, to, cause) in [
        (r"'^h100:(\d+)$'", "'^h100:(+)$'", "spec.openstack.compute.gpuDescriptors[1].expression"),
        (
            "      gpuDescriptors:",
            "      minCpus: \"2\"\n      gpuDescriptors:",
            "spec.openstack.compute.minCpus",
        ),
        ("provider: openstack", "provider: opnestack", "spec.provider: unknown variant"),
        (
            "baremetal: true",
            "barmetal: true",
            "spec.openstack.compute.flavors.metadata[0].barmetal",
        ),
    ] {
        let line = clean.lines().position(|line| line.contains(from)).unwrap() + 1;
        shell.write("regions/a.yaml", clean.replace(from, to));
        shell.regiond("check --offline").await.exits(1, &format!("a.yaml: line {line}: {cause}"));
    }
}

#[tokio::test]
async fn a_descriptor_that_matches_nothing_is_a_warning_in_the_status() {
    let mut rig = Rig::new(&[]).await;
    rig.openstack()["compute"]["gpuDescriptors"][0]["expression"] = r"^a10O:(\d+)$".into();
    rig.start().await;
    let warnings = rig.api().get("").await.ok()["status"]["warnings"].to_string();
    assert_contains(&warnings, "compute.gpuDescriptors[0] matches no flavor");
    rig.api().get("/flavors?fields=x").await.fails(400, "unknown parameter `fields`");
    let images = rig.api().get("/images?flavor=mi300x.x8").await.ok();
    assert_eq!(names(&images), ["ubuntu-24.04-k8s-1.31-amd", "ubuntu-22.04-k8s-1.30"]);
}
