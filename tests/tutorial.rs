//! Runs the commands of `docs/tutorial.md` as a new user would, with only an admin's clouds.yaml.
//!
//! It publishes an image, which every listing would show, so it runs apart from the other tests.

#![allow(clippy::unwrap_used)]

#[path = "e2e/support/ports.rs"]
mod ports;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

/// The second lab, started afresh with one region and its compute hosts. Returns its settings.
fn start_lab() -> BTreeMap<String, String> {
    let plain = std::env::var("LAB_AUTH_URL").expect("run the tests with `make test`");
    let port = reqwest::Url::parse(&plain).unwrap().port().unwrap() + 50;
    let run = |verb| {
        let program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/labs/openstack/openstack-lab");
        let mut lab = Command::new(program);
        let output = lab
            .arg(verb)
            .env("LAB_PORT", port.to_string())
            .env("LAB_WITH", "compute")
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let [_, _, exports] = ["down", "up", "env"].map(run);
    let settings =
        exports.lines().filter_map(|line| line.strip_prefix("export LAB_")?.split_once('='));
    settings.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

#[test]
fn the_tutorials_commands_work() {
    let settings = start_lab();
    let lab = |name: &str| settings[name].clone();
    let home = tempfile::tempdir().unwrap();
    let auth = serde_json::json!({
        "auth_url": lab("AUTH_URL"), "username": "admin", "password": lab("ADMIN_PASSWORD"),
        "project_name": "admin", "user_domain_name": "Default", "project_domain_name": "Default",
    });
    let clouds = serde_json::json!({"clouds": {"mycloud": {"auth": auth}}});
    let folder = home.path().join(".config/openstack");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("clouds.yaml"), serde_saphyr::to_string(&clouds).unwrap()).unwrap();

    let tutorial =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/tutorial.md")).unwrap();
    let blocks = tutorial.split("```sh\n").skip(1).map(|block| block.split_once("```").unwrap().0);
    let script =
        format!("trap 'kill $! 2> /dev/null || true' EXIT\n{}", blocks.collect::<String>());
    let regiond = std::env::var("REGIOND_BIN").unwrap_or(env!("CARGO_BIN_EXE_regiond").into());
    let [regiond, openstack] = [regiond, lab("OPENSTACK")]
        .map(|it| Path::new(&it).parent().unwrap().display().to_string());
    let address = ports::free_address();

    let mut shell = Command::new("bash");
    shell.args(["-exc", &script]).current_dir(&home).env_clear().env("HOME", home.path());
    shell.env("PATH", format!("{regiond}:{openstack}:/usr/bin:/bin"));
    shell.env("REGIOND_LISTEN", &address).env("REGIOND_ADMIN_LISTEN", "127.0.0.1:0");
    let run = shell.env("REGIOND_URL", format!("http://{address}")).output().unwrap();
    let [printed, errors] = [&run.stdout, &run.stderr].map(|it| String::from_utf8_lossy(it));
    println!("{printed}\n{errors}");
    assert!(run.status.success());
    for expected in [
        "an identity was made and removed",
        "os-quota-sets:update",
        "h100.x8",
        "its content is signed by",
        "CUSTOM_PCI_10DE_2330",
        "2 placed, 0 left over",
        "ACTIVE",
        "Deleted.",
    ] {
        assert!(printed.contains(expected), "{expected}");
    }
    let secret = std::fs::read_to_string(home.path().join("regions/mycloud.secret.yaml")).unwrap();
    assert!(![&secret[..], &printed, &errors].iter().any(|it| it.contains(&lab("ADMIN_PASSWORD"))));
}
