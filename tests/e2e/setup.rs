//! `init` and `check`.

use crate::support::rig::{demo_region, roomy_quotas};
use crate::support::*;

/// A clouds.yaml for a domain's manager, as Horizon writes them.
pub fn clouds_yaml(domain: &Domain) -> String {
    let Domain { id, project_id, password, .. } = domain;
    let url = lab::setting("AUTH_URL");
    format!(
        "clouds:\n  Lab_1:\n    auth:\n      auth_url: {url}\n      username: \"service\"\n      \
         password: {password}\n      project_id: {project_id}\n      user_domain_id: {id}\n    \
         region_name: \"RegionOne\"\n    interface: \"public\"\n    identity_api_version: 3\n"
    )
}

pub fn admin_shell() -> Shell {
    let mut shell = Shell::new();
    let (url, password) = (lab::setting("AUTH_URL"), lab::setting("ADMIN_PASSWORD"));
    for (name, value) in [
        ("AUTH_URL", &url[..]),
        ("USERNAME", "admin"),
        ("PASSWORD", &password),
        ("PROJECT_NAME", "admin"),
    ] {
        shell.export(&format!("OS_{name}"), value);
    }
    shell
}

#[tokio::test]
async fn init_proposes_descriptors_that_give_the_true_counts_and_marks_what_it_cannot_tell() {
    let (mut domain, shell) = (Domain::new().await, Shell::new());
    shell.write("clouds.yaml", clouds_yaml(&domain));
    let report = shell.regiond("init --os-cloud Lab_1 -o json").await.json();
    assert_eq!(shell.mode("regions/lab-1.secret.yaml"), 0o600);
    assert_contains(
        &shell.read("regions/lab-1.policy/nova.yaml"),
        "os_compute_api:os-quota-sets:update",
    );
    let region = shell.read("regions/lab-1.yaml");
    assert!(report["undecided"].as_array().unwrap().len() >= 3, "{report}");
    for name in report["undecided"].as_array().unwrap() {
        assert!(region.lines().any(|line| line.contains("DECIDE") && line.contains(&text(name))));
    }
    shell.regiond("check").await.exits(0, "All is fine");

    let mut daemon =
        Daemon::new(&[&format!("--config={}", shell.path("regions").display()), "--state=s"]);
    daemon.start().await;
    let flavors = shell
        .regiond(&format!("flavors --min-gpus 1 -o json --url {}", daemon.root.base))
        .await
        .json();
    let gpus = flavors.as_array().unwrap().iter().map(|it| {
        let gpu = &it["spec"]["gpu"];
        format!("{} {}", gpu["count"], gpu["model"].as_str().unwrap_or("-"))
    });
    assert_eq!(
        gpus.collect::<Vec<_>>().join(", "),
        "1 A100_MIG_1G_10GB, 1 -, 1 RTX4090, 1 A100, 2 -, 2 A100, 4 A100, 8 H100, 8 MI300X"
    );

    // Both are found again by name, wherever they have moved, and neither is harmed.
    let both = format!("{region}---\n{}", shell.read("regions/lab-1.secret.yaml"));
    std::fs::remove_dir_all(shell.path("regions")).unwrap();
    shell.write("regions/all.yaml", &both);
    shell.regiond("init --os-cloud Lab_1").await.exits(0, "is kept");
    shell.regiond("image keygen key").await.ok();
    shell
        .regiond("init --os-cloud Lab_1 --signing-key key.pub")
        .await
        .exits(1, "does not list that key");
    domain.change_password().await;
    shell.write("clouds.yaml", clouds_yaml(&domain));
    shell.regiond("init --os-cloud Lab_1").await.exits(1, "holds more than");
    assert_eq!(
        (shell.read("regions/all.yaml"), shell.path("regions").read_dir().unwrap().count()),
        (both, 1)
    );
}

#[tokio::test]
async fn a_login_is_found_however_it_was_saved_or_the_cause_is_named() {
    let domain = Domain::new().await;
    let (clean, password) = (clouds_yaml(&domain), &domain.password);
    let without_password = clean.replace(&format!("      password: {password}\n"), "");
    let secure = format!("clouds: {{Lab_1: {{auth: {{password: '{password}'}}}}}}");
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let as_json = serde_saphyr::from_str::<Value>(&clean).unwrap().to_string();
    let loose = clean
        .replace("auth_url", "auth-url")
        .replace("/v3", "/")
        .replace("\"public\"", "publicURL");
    let others =
        "    endpoint_type: public\n  other: {auth: {auth_methods: [v3password, v3totp]}}\n";
    let loose =
        loose.replace("region_name: \"RegionOne\"", "regions: [{name: RegionOne}]") + others;
    let cases: [&[(&str, &[u8])]; 6] = [
        &[("clouds.yaml", clean.as_bytes())],
        &[(
            ".config/openstack/clouds.yml",
            &format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        )],
        &[("clouds.yaml", &utf16)],
        &[("clouds.json", as_json.as_bytes())],
        &[("clouds.yaml", loose.as_bytes())],
        &[
            ("clouds.yaml", without_password.as_bytes()),
            (".config/openstack/secure.yaml", secure.as_bytes()),
        ],
    ];
    let mut secrets = std::collections::BTreeSet::new();
    for files in cases {
        let shell = Shell::new();
        files.iter().for_each(|(name, content)| shell.write(name, content));
        shell.regiond("init --os-cloud Lab_1").await.ok();
        secrets.insert(shell.read("regions/lab-1.secret.yaml"));
    }
    let mut openrc = Shell::new();
    for (name, value) in [
        ("AUTH_URL", &lab::setting("AUTH_URL")),
        ("USER_ID", &domain.user_id),
        ("PASSWORD", password),
        ("PROJECT_ID", &domain.project_id),
    ] {
        openrc.export(&format!("OS_{name}"), &format!("{value}\r"));
    }
    openrc.regiond("init --name lab-1").await.ok();
    secrets.insert(openrc.read("regions/lab-1.secret.yaml"));
    assert_eq!(secrets.len(), 1);

    let shell = Shell::new();
    shell.regiond("init").await.exits(1, "give --os-cloud");
    shell.regiond("init --os-cloud Lab_1").await.exits(1, "no clouds.yaml");
    for (content, cause) in [
        (clean.replace("Lab_1", "lab_1"), "it has: lab_1"),
        (without_password, "has no auth.password"),
        (
            clean.replace("region_name: \"RegionOne\"", "regions: [Two]"),
            "the catalog has no region \"Two\"",
        ),
        (clean.replace("password: ", "password:\u{a0}"), "line 6 has a no-break space"),
        (clean.replace("password: ", "password: *"), "clouds.yaml: line 6"),
        (clean.replace("password: ", "password: x"), "check the user, the password"),
    ] {
        shell.write("clouds.yaml", content);
        let run = shell.regiond("init --os-cloud Lab_1").await;
        run.exits(1, cause);
        assert!(!run.err.contains(password));
    }
}

#[tokio::test]
async fn bootstrap_has_a_dry_run_can_be_repeated_and_resets_no_password_unasked() {
    let (shell, name) = (admin_shell(), unique("boot"));
    let outcomes = async |extra: &str| {
        let report =
            shell.regiond(&format!("init --bootstrap --domain {name} -o json{extra}")).await.json();
        report["steps"]
            .as_array()
            .unwrap()
            .iter()
            .map(|step| text(&step["outcome"]))
            .collect::<Vec<_>>()
    };
    shell.regiond("init").await.exits(1, "run this as an admin with --bootstrap");
    assert_eq!(outcomes(" --dry-run --config dry").await[..5], ["would be created"; 5]);
    assert!(!shell.path("dry").exists());
    // The lab has the role for capacity already.
    assert_eq!(
        outcomes("").await,
        [&["created"; 5][..], &["exists", "created"], &["written"; 4]].concat()
    );
    // The lab has these very overrides, so its counts show that they are enough.
    for service in ["nova", "placement"] {
        let ours: Value =
            serde_saphyr::from_str(&shell.read(&format!("regions/cloud.policy/{service}.yaml")))
                .unwrap();
        let labs = std::fs::read(format!("{}/{service}-policy.yaml", lab::setting("RUN_DIR")));
        assert_eq!(ours, serde_json::from_slice::<Value>(&labs.unwrap()).unwrap());
    }
    let secret = shell.read("regions/cloud.secret.yaml");
    assert!(outcomes("").await.iter().all(|outcome| outcome.starts_with("exists")));
    assert_eq!(shell.read("regions/cloud.secret.yaml"), secret);

    shell
        .regiond(&format!("init --bootstrap --domain {name} --config other"))
        .await
        .exits(1, "--reset-password");
    shell.regiond(&format!("init --bootstrap --domain {name}-2")).await.exits(1, "another user's");
    assert_eq!(outcomes(" --name two").await[7..9], ["exists, and is kept", "written"]);
    assert_eq!(shell.read("regions/cloud.secret.yaml"), secret);
    assert!(!shell.path("regions/two.secret.yaml").exists());
    shell.regiond("check").await.exits(0, "can be counted");
    outcomes(" --reset-password").await;
    assert_ne!(shell.read("regions/cloud.secret.yaml"), secret);
    shell.regiond("check").await.ok();
}

#[tokio::test]
async fn check_names_each_fault_with_its_mend_and_changes_nothing() {
    let (domain, proxy, shell) = (Domain::new().await, Proxy::start(None).await, Shell::new());
    let mut region = demo_region(&proxy.endpoint(Service::Keystone));
    region["spec"]["openstack"]["identity"] = json!({"quotas": roomy_quotas()});
    shell.write("regions/region.json", region.to_string());
    shell.regiond("check --offline").await.exits(0, "All is fine");
    shell.regiond("check").await.exits(1, "is not in the folder");
    shell.write("regions/secret.json", domain.secret("demo").to_string());
    shell.write("regions/broken.yaml", "kind: [");
    shell.regiond("check --offline").await.exits(1, "broken.yaml: line ");
    assert!(proxy.take_calls().is_empty());
    std::fs::remove_file(shell.path("regions/broken.yaml")).unwrap();
    shell.regiond("check").await.exits(0, "load-balancer_member can be granted");

    shell.regiond("image keygen unused").await.ok();
    let openstack = &mut region["spec"]["openstack"];
    openstack["image"]["signingKey"] = shell.read("unused.pub").into();
    openstack["identity"] = json!({"clusterRoles": ["member", "admin", "raeder"]});
    openstack["workloadInterface"] = "admin".into();
    openstack["compute"]["gpuDescriptors"][0]["expression"] = r"^A100:(\d+)$".into();
    openstack["compute"]["gpuDescriptors"][4]["property"] = "resources:VPGU".into();
    shell.write("regions/region.json", region.to_string());
    let run = shell.regiond("check --provision").await;
    for finding in [
        "identity.clusterRoles has admin",
        "the nearest is \"reader\"",
        "Nova has no admin endpoint for clusters",
        "the values of pci_passthrough:alias are: ",
        "the nearest key is resources:VGPU",
        "verifies no image",
    ] {
        run.exits(1, finding);
    }
    let is_harmless = |call: &proxy::Call| {
        let is_borrowing = call.path.contains(&format!("/users/{}/roles/", domain.user_id));
        call.method == "GET"
            || call.is(proxy::LOGIN)
            || is_borrowing
            || call.body == json!({"quota_set": {}})
    };
    assert!(proxy.take_calls().iter().all(is_harmless));
    let held = format!("/role_assignments?user.id={}", domain.user_id);
    assert_eq!(domain.admin.keystone.list(&held, "role_assignments").await.len(), 2);
}

#[tokio::test]
async fn check_provision_passes_a_taint_and_leaves_nothing_even_when_the_cloud_fails() {
    let (domain, proxy, shell) = (Domain::new().await, Proxy::start(None).await, Shell::new());
    let mut region = demo_region(&proxy.endpoint(Service::Keystone));
    region["spec"]["openstack"]["identity"] = json!({"quotas": roomy_quotas()});
    region["spec"]["taints"] = json!([{"key": "maintenance", "effect": "NoExecute"}]);
    shell.write("regions/region.json", region.to_string());
    shell.write("regions/secret.json", domain.secret("demo").to_string());
    shell.regiond("check --provision").await.exits(0, "an identity was made and removed");
    proxy.on("Nova POST /v2.1/os-server-groups", |_| Action::fail(500));
    shell.regiond("check --provision").await.exits(1, "an identity cannot be made: Nova POST");
    assert_eq!((proxy.count("Keystone POST /v3/users"), domain.census().await), (2, (0, 0)));
}

#[tokio::test]
async fn init_writes_no_rule_that_would_hide_a_gpu_flavor() {
    let (domain, proxy, shell) = (Domain::new().await, Proxy::start(None).await, Shell::new());
    proxy.on(proxy::FLAVORS, |_| {
        Action::alter(|reply| {
            reply["flavors"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .for_each(|it| it["swap"] = 512.into())
        })
    });
    let through_proxy =
        clouds_yaml(&domain).replace(&lab::setting("AUTH_URL"), &proxy.endpoint(Service::Keystone));
    shell.write("clouds.yaml", through_proxy);
    shell.regiond("init --os-cloud Lab_1").await.ok();
    assert_contains(&shell.read("regions/lab-1.yaml"), "#excludeSwap: true");
    shell.regiond("check").await.exits(0, "13 advertised, 0 hidden");
}
