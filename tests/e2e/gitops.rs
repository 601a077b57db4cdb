//! Identities that are applied as manifests.

use crate::support::rig::{cloud_of, decode, log_in_with};
use crate::support::site::{merge, reaches};
use crate::support::tls::certificate;
use crate::support::*;

/// Waits until the Secret holds a clouds.yaml other than `before`.
pub async fn delivered(site: &Site, name: &str, before: &str) -> String {
    let read = async || {
        let secret = site.secrets.get(&format!("/{name}")).await.json;
        secret["data"].get("clouds.yaml").map(decode).filter(|yaml| yaml != before)
    };
    eventually("a credential is delivered", || async { read().await.is_some() }).await;
    read().await.unwrap()
}

#[tokio::test]
async fn an_applied_identity_gets_a_secret_of_its_own_and_goes_with_kubectl_delete() {
    let site = Site::install(Kube::shared(), json!({})).await;
    let ca = certificate().0;
    merge(&site.regions, "/demo", json!({"spec": {"openstack": {"caBundle": ca}}})).await.ok();
    let daemon = site.replica().await;
    let example = std::fs::read_to_string(repository("deploy/examples/identity.yaml")).unwrap();
    daemon.write("identity.yaml", example.replace("uk-north", "demo"));
    let apply_example = format!("apply -f {}", daemon.path("identity.yaml").display());
    site.kubectl(&apply_example).await;
    let object = reaches(&site.identities, "training", "Provisioned", "").await;
    let clouds_yaml =
        decode(&site.secrets.get("/training-cloud").await.ok()["data"]["clouds.yaml"]);
    let token = log_in_with(&clouds_yaml).await.ok();
    assert_eq!(token["token"]["project"]["id"], object["spec"]["openstack"]["projectID"]);

    let secret = site.secrets.get("/training-cloud").await.ok();
    assert_eq!(secret["metadata"]["ownerReferences"][0]["uid"], object["metadata"]["uid"]);
    assert_eq!(decode(&secret["data"]["cacert"]), ca);
    let auth = &cloud_of(&clouds_yaml)["auth"];
    let cloud_conf = format!(
        "[Global]\nauth-url={}\napplication-credential-id={}\napplication-credential-secret={}\n\
         region=\"RegionOne\"\nos-endpoint-type=\"public\"\nca-file=\"/etc/config/cacert\"\n\n\
         [LoadBalancer]\nenabled=false\n",
        auth["auth_url"], auth["application_credential_id"], auth["application_credential_secret"]
    );
    assert_eq!(decode(&secret["data"]["cloud.conf"]), cloud_conf);

    assert_contains(&site.kubectl(&apply_example).await, "unchanged");
    site.secrets.delete("/training-cloud").await.ok();
    let again = delivered(&site, "training-cloud", &clouds_yaml).await;
    log_in_with(&again).await.ok();

    merge(&site.regions, "/demo", json!({"spec": {"openstack": {"caBundle": null}}})).await.ok();
    delivered(&site, "training-cloud", &again).await;
    assert_eq!(site.secrets.get("/training-cloud").await.ok()["data"].get("cacert"), None);
    site::region(&daemon)
        .post("/identities/training/credentials", json!({}))
        .await
        .fails(409, "its Secret");
    let mut bare = site.identities.get("/training").await.ok();
    bare.as_object_mut().unwrap().remove("status");
    assert_contains(
        &site.identities.put("/training", bare).await.text(),
        "use apply rather than replace",
    );

    site.secrets.delete("/demo").await.ok();
    reaches(&site.regions, "demo", "Errored", "does not exist").await;
    site.kubectl("delete identity training --wait=false").await;
    reaches(&site.identities, "training", "Deprovisioning", "does not exist; create it").await;
    site.secrets.post("", site.domain.secret("demo")).await.ok();
    eventually("it is gone", || async { site.identities.get("/training").await.status == 404 })
        .await;
    assert_eq!(site.domain.census().await, (0, 0));
    daemon.assert_keeps_none_of(site.proxy.secrets()).await;
}

#[tokio::test]
async fn scheduled_rotation_keeps_the_old_credential_for_the_grace_period() {
    let site = Site::install(Kube::shared(), json!({})).await;
    let _daemon = site.replica().await;
    let schedule = |interval, grace| json!({"spec": {"rotation": {"interval": interval, "gracePeriod": grace}}});
    site.declare("a", json!({"region": "demo", "secretName": "out"})).await;
    let old = delivered(&site, "out", "").await;
    merge(&site.identities, "/a", schedule("1m", "1s")).await.ok();
    reaches(&site.identities, "a", "Errored", "under an hour").await;
    merge(&site.identities, "/a", schedule("1h", "2h")).await.ok();
    reaches(&site.identities, "a", "Errored", "longer than the interval").await;
    merge(&site.identities, "/a", schedule("1d", "1h")).await.ok();
    reaches(&site.identities, "a", "Provisioned", "").await;

    let yesterday = jiff::Timestamp::now() - std::time::Duration::from_hours(24);
    let age = json!([{"op": "replace", "path": "/status/record/credentials/0/created", "value": yesterday}]);
    site.identities.with("content-type", "application/json-patch+json").patch("/a", age).await.ok();
    let new = delivered(&site, "out", &old).await;
    assert!(log_in_with(&old).await.is_ok() && log_in_with(&new).await.is_ok());
    merge(&site.identities, "/a", schedule("1d", "1s")).await.ok();
    eventually("the old one is revoked", || async { !log_in_with(&old).await.is_ok() }).await;
    assert!(log_in_with(&new).await.is_ok());
    reaches(&site.identities, "a", "Provisioned", "").await;
}

#[tokio::test]
async fn what_stands_in_the_way_is_named_and_a_foreign_secret_is_never_overwritten() {
    let site = Site::install(Kube::shared(), json!({"abandonAfter": "1s"})).await;
    let _daemon = site.replica().await;
    let foreign = site.secrets.get("/demo").await.ok();
    site.declare("greedy", json!({"region": "demo", "secretName": "demo"})).await;
    site.declare("lost", json!({"region": "nowhere", "secretName": "lost"})).await;
    site.declare("vague", json!({"region": "demo"})).await;
    reaches(&site.identities, "greedy", "Errored", "is not owned by this Identity").await;
    reaches(&site.identities, "lost", "Errored", "there is no Region nowhere").await;
    reaches(&site.identities, "vague", "Errored", "set spec.secretName").await;
    assert_eq!(site.secrets.get("/demo").await.ok(), foreign);
    assert_eq!(site.domain.census().await, (0, 0));
    eventually("it has an Event", || async { site.events("lost").await == ["Errored"] }).await;
    site.kubectl("delete identity lost vague").await;

    // A refusal neither removes the manifest nor ends the attempts.
    site.proxy.on("Nova POST /v2.1/os-server-groups", |_| Action::fail(403));
    merge(&site.identities, "/greedy", json!({"spec": {"secretName": "own"}})).await.ok();
    eventually("it is tried again", || async {
        site.proxy.count("Nova POST /v2.1/os-server-groups") >= 2
    })
    .await;
    reaches(&site.identities, "greedy", "Errored", "403").await;
    site.proxy.pass_all();
    assert!(log_in_with(&delivered(&site, "own", "").await).await.is_ok());
    assert_eq!(site.domain.census().await, (1, 1));
}

#[tokio::test]
async fn a_restored_identity_needs_its_installation_and_takes_back_its_secret() {
    let site = Site::install(Kube::shared(), json!({})).await;
    let mut daemon = site.replica().await;
    site.declare("a", json!({"region": "demo", "secretName": "out"})).await;
    let mut backup = reaches(&site.identities, "a", "Provisioned", "").await;
    let clouds_yaml = delivered(&site, "out", "").await;
    daemon.stop().await;

    merge(&site.identities, "/a", json!({"metadata": {"finalizers": null}})).await.ok();
    site.kubectl("delete identity/a configmap/regiond-installation").await;
    backup["metadata"]
        .as_object_mut()
        .unwrap()
        .retain(|key, _| key != "uid" && key != "resourceVersion");
    let restored = site.identities.post("", backup).await.ok();
    assert_contains(&daemon.refusal().await, "give --installation-id");

    let installation = text(&daemon.events("listening")[0]["installation"]);
    daemon.args.push(format!("--installation-id={installation}"));
    site.serves(&mut daemon).await;
    let owner = async || {
        site.secrets.get("/out").await.ok()["metadata"]["ownerReferences"][0]["uid"].take()
    };
    eventually("it owns the Secret again", || async {
        owner().await == restored["metadata"]["uid"]
    })
    .await;
    assert_eq!(delivered(&site, "out", "").await, clouds_yaml);
    site.kubectl("delete identity a").await;
    assert_eq!(site.domain.census().await, (0, 0));
}
