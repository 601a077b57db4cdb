//! What people do when a credential has leaked: suspend, revoke and resume.

use crate::gitops::delivered;
use crate::support::hub::{Hub, leading_to, site};
use crate::support::proxy::Gate;
use crate::support::rig::log_in_with;
use crate::support::site::{merge, reaches, region};
use crate::support::*;

#[tokio::test]
async fn a_suspension_stops_all_access_and_resuming_revives_nothing_that_was_revoked() {
    let rig = Rig::ready(&[]).await;
    let (api, request) = (rig.api(), json!({"name": "leaky"}));
    let create = async || api.with_key("k").post("/identities", request.clone()).await;
    let leaked = Identity::from(create().await);
    let credentials = format!("{}/credentials", leaked.path);
    let kept = Identity::from(api.post(&credentials, json!({})).await);
    let session = leaked.session().await;

    assert_eq!(rig.act(&leaked, "suspend").await.ok()["status"]["suspended"], true);
    assert!(!leaked.works().await && !kept.works().await);
    assert_eq!(session.keystone.get("/auth/catalog").await.status, 401);
    assert_eq!(rig.daemon.metric("identities_suspended{region=\"demo\"}").await, Some(1.0));
    assert_eq!(api.get("/drift").await.ok()["damaged"], json!([]));
    api.post(&credentials, json!({})).await.fails(409, "resume it first");
    create().await.fails(409, "resume it first");
    api.delete(&format!("{credentials}/{}", leaked.credential_id)).await.ok();
    assert!(!kept.works().await);

    assert_eq!(rig.act(&leaked, "resume").await.ok()["status"], json!({}));
    assert!(!leaked.works().await);
    kept.session().await.keystone.get("/auth/catalog").await.ok();
    assert_eq!(rig.domain.server_groups(&kept.project_id).await.len(), 1);

    let shell = rig.shell();
    shell.regiond("identity suspend leaky").await.exits(0, "suspended");
    shell.regiond("identity revoke leaky").await.exits(2, "<CREDENTIAL>");
    shell.regiond("identity revoke leaky --all").await.exits(0, "Revoked every credential");
    shell.regiond("identity resume leaky").await.exits(0, "provisioned");
    assert!(!kept.works().await && rig.domain.credentials(&kept.user_id).await.is_empty());
    assert!(Identity::from(api.post(&credentials, json!({})).await).works().await);
    for action in ["suspend", "revoke", "revoke_all", "resume"] {
        assert_eq!(rig.audited(action)["outcome"], "success", "{action}");
    }

    rig.act(&leaked, "suspend").await.ok();
    api.delete(&leaked.path).await.ok();
    rig.ends_clean().await;
    rig.daemon.assert_keeps_none_of(rig.proxy.secrets()).await;
}

#[tokio::test]
async fn a_user_that_an_operator_disabled_says_so_and_its_credential_is_revoked_without_ever_working()
 {
    let rig = Rig::ready(UNDISTURBED).await;
    let identity = rig.create(json!({})).await;
    rig.domain.set_enabled("user", &identity.user_id, false).await;
    let gate = Gate::new();
    let hold = gate.clone();
    rig.proxy.on("Keystone DELETE /v3/users/_/application_credentials/_", move |_| {
        Action::HoldBefore(hold.clone())
    });
    let (api, path) =
        (rig.api(), format!("{}/credentials/{}", identity.path, identity.credential_id));
    let meanwhile = async {
        gate.reached().await;
        assert!(rig.domain.is_enabled("user", &identity.user_id).await && !identity.works().await);
        gate.open();
    };
    tokio::join!(api.delete(&path), meanwhile).0.ok();

    let read = api.get(&identity.path).await.ok();
    assert_eq!(read["metadata"]["provisioningStatus"], "error");
    assert_eq!(read["status"]["disabled"], json!(["user"]));
    assert!(rig.domain.is_enabled("project", &identity.project_id).await);
    rig.act(&identity, "suspend").await.ok();
    rig.act(&identity, "resume").await.ok();
    assert!(!rig.domain.is_enabled("user", &identity.user_id).await, "the operator is overruled");

    rig.domain.set_enabled("user", &identity.user_id, true).await;
    assert!(!identity.works().await);
    rig.domain.set_enabled("project", &identity.project_id, false).await;
    let damage = json!({"id": identity.id, "missing": [], "disabled": ["project"]});
    assert_eq!(api.get("/drift").await.ok()["damaged"], json!([damage]));
    assert_contains(&api.get(&identity.path).await.text(), "has its project disabled");
    rig.domain.set_enabled("project", &identity.project_id, true).await;
    assert_eq!(api.get("/drift").await.ok()["damaged"], json!([]));
    assert_eq!(api.get(&identity.path).await.ok()["status"], json!({}));
}

#[tokio::test]
async fn a_leak_is_stopped_through_a_hub_while_a_deletion_waits_for_nova() {
    let (mut rig, hub) = tokio::join!(site("leeds", UNDISTURBED), Hub::start());
    rig.start().await;
    hub.apply("leeds", "hub-token", leading_to(&rig.daemon));
    hub.serves("leeds").await;
    let api = hub.region("leeds").with_token("ann");
    let identity = Identity::from(api.post("/identities", json!({})).await);
    let one = api.under(&identity.path);
    let renamed = one.patch("", json!({"name": "renamed", "ttl": "9d"})).await.ok();
    assert_eq!(
        (&renamed["metadata"]["name"], &renamed["spec"]["regionId"]),
        (&json!("renamed"), &json!("leeds.demo"))
    );
    assert_eq!(one.patch("", json!({"ttl": null})).await.ok()["spec"].get("expiryTime"), None);
    one.with_token("bob").post("/suspend", Value::Null).await.fails(404, "no such identity");

    let gate = Gate::new();
    let hold = gate.clone();
    rig.proxy.rule(move |call| match call.service {
        Service::Keystone => Action::Pass,
        _ => Action::HoldBefore(hold.clone()),
    });
    let meanwhile = async {
        gate.reached().await;
        one.post("/suspend", Value::Null).await.ok();
        assert!(!identity.works().await);
        one.delete("/credentials").await.ok();
        one.post("/resume", Value::Null).await.ok();
        assert!(rig.domain.is_enabled("user", &identity.user_id).await && !identity.works().await);
    };
    tokio::select! {
        reply = one.delete("?dryRun=true") => panic!("Nova answered: {}", reply.text()),
        () = meanwhile => gate.open(),
    }
    let actions = hub.0.events("change").into_iter().map(|line| text(&line["action"]));
    assert_eq!(actions.collect::<Vec<_>>()[4..], ["suspend", "revoke_all", "resume"]);
}

#[tokio::test]
async fn a_manifest_suspends_and_revokes_and_a_replaced_secrets_credential_goes_after_its_grace() {
    let site = Site::install(Kube::shared(), json!({})).await;
    let daemon = site.replica().await;
    let edit = async |spec: Value| merge(&site.identities, "/a", json!({"spec": spec})).await.ok();
    let works = async |clouds_yaml: &str| log_in_with(clouds_yaml).await.is_ok();
    site.declare("a", json!({"region": "demo", "secretName": "out"})).await;
    let first = delivered(&site, "out", "").await;

    site.secrets.delete("/out").await.ok();
    let second = delivered(&site, "out", &first).await;
    let replaced = "/status/record/credentials/0/replaced";
    eventually("its grace period begins", || async {
        site.identities.get("/a").await.json.pointer(replaced).is_some()
    })
    .await;
    assert!(works(&first).await);
    let yesterday = jiff::Timestamp::now() - std::time::Duration::from_hours(24);
    let age = json!([{"op": "replace", "path": replaced, "value": yesterday}]);
    site.identities.with("content-type", "application/json-patch+json").patch("/a", age).await.ok();
    eventually("the first is revoked", || async { !works(&first).await }).await;
    assert!(works(&second).await);

    edit(json!({"suspend": true})).await;
    reaches(&site.identities, "a", "Suspended", "none of its credentials works").await;
    assert!(!works(&second).await);
    let one = region(&daemon).under("/identities/a");
    one.post("/resume", Value::Null).await.fails(409, "remove spec.suspend");
    edit(json!({"suspend": null, "credentialGeneration": 1})).await;
    let third = delivered(&site, "out", &second).await;
    assert!(works(&third).await && !works(&second).await);

    // A tool that applies the manifest again must not end a suspension that a person asked for.
    edit(json!({"suspend": true})).await;
    one.post("/suspend", Value::Null).await.ok();
    edit(json!({"suspend": false, "credentialGeneration": 2})).await;
    eventually("all are revoked", || async { one.get("/credentials").await.json == json!([]) })
        .await;
    assert_eq!(one.get("").await.ok()["status"]["suspended"], true);
    one.post("/resume", Value::Null).await.ok();
    assert!(works(&delivered(&site, "out", &third).await).await);
}
