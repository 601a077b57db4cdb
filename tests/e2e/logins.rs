//! The clouds.yaml files and certificates that people really have. The `openstack` client is the oracle.

use crate::setup::clouds_yaml;
use crate::support::*;

const INIT: &str = "init --os-cloud Lab_1 --name lab";

/// A cloud's entry, to change.
fn entry(domain: &Domain) -> Value {
    serde_saphyr::from_str::<Value>(&clouds_yaml(domain)).unwrap()["clouds"]["Lab_1"].take()
}

fn shell_with(entry: &Value) -> Shell {
    let shell = Shell::new();
    shell.write("clouds.yaml", json!({"clouds": {"Lab_1": entry}}).to_string());
    shell
}

/// Asserts that both log in as the same user of the same project, and that `check` can do so again.
async fn agree(shell: &Shell) {
    let (client, issue) = (lab::setting("OPENSTACK"), "--os-cloud Lab_1 token issue -f json");
    let (token, ours) = tokio::join!(shell.run(&client, issue), shell.regiond(INIT));
    let (token, _) = (token.json(), ours.ok());
    let secret: Value = serde_saphyr::from_str(&shell.read("regions/lab.secret.yaml")).unwrap();
    let ours = &secret["stringData"];
    assert_eq!([&ours["user-id"], &ours["project-id"]], [&token["user_id"], &token["project_id"]]);
    shell.regiond("check").await.exits(0, "manages the domain");
}

#[tokio::test]
async fn a_regions_values_a_profile_and_the_variables_give_the_clients_own_login() {
    let (domain, decoy) = (Domain::new().await, Proxy::start(None).await);
    let url = lab::setting("AUTH_URL");

    let mut by_region = entry(&domain);
    by_region["auth"]["auth_url"] = decoy.endpoint(Service::Keystone).into();
    by_region["regions"] =
        json!([{"name": "RegionOne", "values": {"auth": {"auth_url": url}}}, "Other"]);
    agree(&shell_with(&by_region)).await;
    assert!(decoy.take_calls().is_empty());

    let named = Proxy::start(None).await;
    named.rule(|call| {
        call.path = call.path.replace("/RegionOne", "");
        Action::Pass
    });
    let mut by_profile = entry(&domain);
    by_profile["auth"].as_object_mut().unwrap().remove("auth_url");
    by_profile["profile"] = "host".into();
    by_profile["auth_type"] = "v3password".into();
    let shell = shell_with(&by_profile);
    shell.regiond(INIT).await.exits(1, "no clouds-public.yaml defines");
    let template =
        format!("{}/{{region_name}}/v3", named.endpoint(Service::Keystone).trim_end_matches("/v3"));
    shell.write(
        "clouds-public.yaml",
        json!({"public-clouds": {"host": {"auth": {"auth_url": template}}}}).to_string(),
    );
    agree(&shell).await;

    let mut overridden = entry(&domain);
    overridden["auth"]["project_id"] = "another".into();
    overridden["auth"]["password"] = "another".into();
    overridden["auth"]["auth_url"] = decoy.endpoint(Service::Keystone).into();
    let mut shell = shell_with(&overridden);
    shell.export("OS_TENANT_ID", &domain.project_id);
    shell.export("OS_AUTH_URL", &url);
    shell.export("OS_PASSWORD", &domain.password);
    shell.export("OS_APPLICATION_CREDENTIAL_SECRET", "left-over");
    agree(&shell).await;
    assert!(decoy.take_calls().is_empty());
}

#[tokio::test]
async fn a_pinned_certificate_is_accepted_and_a_client_certificate_is_shown() {
    let (domain, shell) = (Domain::new().await, Shell::new());
    let plain =
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1";
    shell.run("openssl", &format!("{plain} -keyout server.key -out server.crt")).await.ok();
    let (ca, certificate, key) = tls::certificate();
    let acceptor =
        tls::demanding_acceptor(&shell.read("server.crt"), &shell.read("server.key"), &ca);
    let proxy = Proxy::start(Some(acceptor)).await;
    shell.write("own.crt", certificate);
    shell.write("own.key", &key);

    let mut entry = entry(&domain);
    entry["auth"]["auth_url"] = proxy.endpoint(Service::Keystone).into();
    entry["auth_type"] = "v3password".into();
    for (setting, value, cause) in [
        ("cacert", "server.crt", "give it as cacert in clouds.yaml"),
        ("cert", "own.crt", "cert and key in clouds.yaml"),
        ("key", "own.key", "cert and key in clouds.yaml"),
    ] {
        shell.write("clouds.yaml", json!({"clouds": {"Lab_1": entry}}).to_string());
        shell.regiond(INIT).await.exits(1, cause);
        entry[setting] = value.into();
    }
    shell.write("clouds.yaml", json!({"clouds": {"Lab_1": entry}}).to_string());
    agree(&shell).await;
    assert!(!shell.read("regions/lab.yaml").contains("PRIVATE KEY"));
}

#[tokio::test]
async fn a_setting_that_is_not_supported_or_wrong_is_named_with_its_file() {
    let (domain, proxy) = (Domain::new().await, Proxy::start(None).await);
    for (setting, value, cause) in [
        (
            "image_endpoint_override",
            json!("http://127.0.0.1:1"),
            "image_endpoint_override of the cloud \"Lab_1\" in clouds.yaml is not supported",
        ),
        ("compute_interface", json!("internal"), "compute_interface of the cloud"),
        ("trust_id", json!("1"), "trust_id of the cloud"),
        ("auth_type", json!("v3oidcpassword"), "auth_type of the cloud"),
        ("region_name", json!("Two"), "set region_name in clouds.yaml to one of: RegionOne"),
        ("interface", json!("admin"), "set interface in clouds.yaml"),
        ("cacert", json!("absent.pem"), "names absent.pem"),
    ] {
        let mut entry = entry(&domain);
        entry[setting] = value;
        shell_with(&entry).regiond(INIT).await.exits(1, cause);
    }
    let mut entry = entry(&domain);
    entry["verify"] = false.into();
    entry["auth"]["auth_url"] = "https://127.0.0.1:1".into();
    shell_with(&entry).regiond(INIT).await.exits(1, "verify of the cloud");

    entry["auth"]["auth_url"] = proxy.endpoint(Service::Keystone).into();
    proxy.on(proxy::LOGIN, |_| {
        Action::alter(|reply| *reply = reply.to_string().replace("/v2.1", "/v2").parse().unwrap())
    });
    shell_with(&entry).regiond(INIT).await.exits(1, "/Nova/v2, the old API");
}
