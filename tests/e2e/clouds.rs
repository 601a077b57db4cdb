//! Endpoints, tokens and passwords.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::support::proxy::{FLAVORS, Gate, LOGIN};
use crate::support::rig::{cloud_of, decode};
use crate::support::tls::{acceptor, certificate};
use crate::support::*;

/// Edits every endpoint in the catalog of every token.
fn edit_catalog(proxy: &Proxy, edit: fn(&str, &mut Vec<Value>)) {
    proxy.on(LOGIN, move |_| {
        Action::alter(move |body| {
            let catalog = body.pointer_mut("/token/catalog").and_then(Value::as_array_mut);
            for entry in catalog.into_iter().flatten() {
                edit(&text(&entry["type"]), entry["endpoints"].as_array_mut().unwrap());
            }
        })
    });
}

#[tokio::test]
async fn a_private_ca_is_trusted_once_given_and_goes_out_beside_the_credential() {
    let (ca, certificate, key) = certificate();
    let proxy = Proxy::start(Some(acceptor(&certificate, &key))).await;
    let mut rig = Rig::on(Domain::new().await, proxy, &[]);
    rig.launch().await;
    rig.reports("give it as spec.openstack.caBundle").await;
    assert!(rig.proxy.take_calls().is_empty());

    rig.openstack()["caBundle"] = STANDARD.encode(&ca).into();
    rig.apply();
    rig.is("provisioned").await;
    assert_eq!(decode(&rig.create(json!({})).await.json["spec"]["openstack"]["caBundle"]), ca);
}

#[tokio::test]
async fn a_private_ca_replaces_the_systems_roots_neither_for_us_nor_for_a_workload() {
    let (system_ca, certificate, key) = certificate();
    let proxy = Proxy::start(Some(acceptor(&certificate, &key))).await;
    let mut rig = Rig::on(Domain::new().await, proxy, &[]);
    rig.daemon.write("system.pem", &system_ca);
    rig.daemon.env.push(("SSL_CERT_FILE".into(), "system.pem".into()));
    let private_ca = tls::certificate().0;
    rig.openstack()["caBundle"] = private_ca.clone().into();
    rig.start().await;

    // A workload trusts its bundle and nothing else.
    let bundle = decode(&rig.create(json!({})).await.json["spec"]["openstack"]["caBundle"]);
    assert!(bundle.starts_with(&private_ca) && bundle.contains(&system_ca), "{bundle}");
}

#[tokio::test]
async fn the_region_and_the_two_interfaces_choose_from_the_catalog() {
    let mut rig = Rig::new(&[]).await;
    edit_catalog(&rig.proxy, |kind, endpoints| {
        for endpoint in endpoints.iter_mut() {
            match (kind, &*text(&endpoint["interface"])) {
                (_, "public") => endpoint["url"] = "https://public.invalid/identity".into(),
                ("image", _) => endpoint["url"] = format!("{}/v2/", text(&endpoint["url"])).into(),
                _ => {}
            }
        }
        endpoints.insert(
            0,
            json!({"region_id": "Other", "interface": "internal", "url": "https://other.invalid"}),
        );
    });
    rig.openstack()["interface"] = "internal".into();
    rig.launch().await;
    rig.reports("set spec.openstack.regionName to one of: Other, RegionOne").await;

    rig.openstack()["regionName"] = "RegionOne".into();
    rig.apply();
    rig.is("provisioned").await;
    let cloud = cloud_of(&rig.create(json!({})).await.clouds_yaml);
    assert_eq!(cloud["auth"]["auth_url"], "https://public.invalid/identity/v3");
    assert_eq!(
        (&cloud["interface"], &cloud["region_name"]),
        (&json!("public"), &json!("RegionOne"))
    );
    let is_version_document = |call: &proxy::Call| call.path.matches('/').count() < 2;
    assert!(!rig.proxy.take_calls().iter().any(is_version_document));
}

#[tokio::test]
async fn a_cloud_with_no_neutron_still_gives_identities() {
    let mut rig = Rig::new(&[]).await;
    edit_catalog(&rig.proxy, |kind, endpoints| endpoints.retain(|_| kind != "network"));
    rig.start().await;
    assert_eq!(rig.api().get("/externalnetworks").await.ok(), json!([]));
    let identity = rig.create(json!({})).await;
    assert!(identity.works().await);
    assert_eq!(identity.json["spec"]["openstack"].get("externalNetworkID"), None);
    rig.api().delete(&identity.path).await.ok();
    rig.ends_clean().await;
}

#[tokio::test]
async fn a_token_that_is_always_refused_costs_one_shared_login_and_one_retry() {
    let mut rig = Rig::new(&[]).await;
    let gate = proxy::Gate::new();
    let (hold, mut flavor_calls) = (gate.clone(), 0);
    rig.proxy.rule(move |call| match call.service {
        Service::Keystone => Action::Pass,
        // Capacity is measured on its own schedule, and would replace the token.
        _ if call.path.ends_with("/os-availability-zone") => Action::Pass,
        _ if flavor_calls == 2 && call.is(FLAVORS) => Action::HoldBefore(hold.clone()),
        _ => {
            flavor_calls += usize::from(call.is(FLAVORS));
            Action::fail(401)
        }
    });
    rig.launch().await;
    gate.reached().await;
    rig.reports("answered 401").await;
    let calls = rig.proxy.take_calls();
    let first_refresh = calls.split_inclusive(|call| call.is(FLAVORS)).take(2).flatten();
    assert_eq!(first_refresh.filter(|call| call.is(LOGIN)).count(), 3, "domain, project, project");
}

#[tokio::test]
async fn a_short_lived_token_is_renewed_before_it_is_refused() {
    let mut rig = Rig::new(&["--refresh-interval=200ms"]).await;
    rig.proxy.on(LOGIN, |_| {
        Action::alter(|body| {
            let issued: jiff::Timestamp = text(&body["token"]["issued_at"]).parse().unwrap();
            body["token"]["expires_at"] = json!(issued + std::time::Duration::from_secs(5));
        })
    });
    rig.start().await;
    rig.proxy.take_calls();
    eventually("the project's token is renewed", || async {
        rig.proxy.take_calls().iter().any(|call| call.body["auth"]["scope"]["project"].is_object())
    })
    .await;
    assert_eq!(
        rig.daemon.metric("cloud_calls_total{service=\"nova\",outcome=\"refused\"}").await,
        None
    );
    assert!(rig.daemon.events("refresh failed").is_empty());
}

#[tokio::test]
async fn fifty_callers_on_a_cold_start_share_one_login_for_each_scope() {
    let mut rig = Rig::new(&[]).await;
    let gate = proxy::Gate::new();
    let hold = gate.clone();
    rig.proxy.on(LOGIN, move |_| Action::HoldBefore(hold.clone()));
    rig.launch().await;
    gate.reached().await;
    let api = rig.api();
    let callers = futures::future::join_all((0..50).map(|_| api.get("/drift")));
    let release = async {
        rig.daemon.has_started(50, "/drift").await;
        gate.open();
    };
    assert!(tokio::join!(callers, release).0.iter().all(Reply::is_ok));
    rig.is("provisioned").await;
    assert_eq!(rig.proxy.count(LOGIN), 2);
}

#[tokio::test]
async fn a_wrong_password_is_tried_once_however_many_regions_and_edits_use_it() {
    let mut rig = Rig::new(&["--refresh-interval=50ms"]).await;
    rig.secret["stringData"]["password"] = "Wrong-passw0rd".into();
    for name in ["second", "third"] {
        let mut twin = rig.region.clone();
        twin["metadata"]["name"] = name.into();
        rig.daemon.write(&format!("config/{name}.json"), twin);
    }
    rig.launch().await;
    let message = rig.reports("so as not to lock the account").await;
    assert!(!message.contains("Wrong-passw0rd"));
    rig.openstack()["interface"] = "internal".into();
    rig.apply();
    eventually("the edit applies", || async { rig.daemon.events("region configured").len() == 4 })
        .await;
    rig.api().get("/drift").await.fails(502, "so as not to lock the account");
    assert_eq!(rig.proxy.count(LOGIN), 1);

    // The lab locks an account at the third failure, so this also shows that it is not locked.
    rig.secret["stringData"]["password"] = format!("{}\n", rig.domain.password).into();
    rig.apply();
    rig.is("provisioned").await;
}

#[tokio::test]
async fn a_changed_password_takes_effect_without_a_restart() {
    let mut rig = Rig::ready(&[]).await;
    rig.domain.change_password().await;
    rig.api().post("/identities", json!({})).await.fails(502, "check the Secret");
    assert_eq!(rig.api().get("/flavors").await.status, 200);
    rig.secret = rig.domain.secret("demo");
    rig.apply();
    eventually("the edit applies", || async { rig.daemon.events("region configured").len() == 2 })
        .await;
    assert!(rig.create(json!({})).await.works().await);
}

#[tokio::test]
async fn a_password_that_changes_just_before_a_login_to_an_identitys_project_is_tried_once() {
    let rig = Rig::quiet(&[]).await;
    let identity = rig.create(json!({})).await;
    let gate = Gate::new();
    let hold = gate.clone();
    rig.proxy.take_calls();
    rig.proxy.on(LOGIN, move |_| Action::HoldBefore(hold.clone()));
    let (api, path) = (rig.api(), format!("/identities/{}?dryRun=true", identity.id));
    let change = async {
        gate.reached().await;
        rig.domain.clone().change_password().await;
        gate.open();
    };
    let (survey, ()) = tokio::join!(api.delete(&path), change);
    assert!(survey.text().contains("so as not to lock the account"), "{}", survey.text());
    assert_eq!(rig.proxy.count(LOGIN), 1);
}

#[tokio::test]
async fn a_missing_project_role_is_named_and_mends_without_touching_the_secret() {
    let mut rig = Rig::new(&["--refresh-interval=200ms"]).await;
    let Domain { admin, project_id, user_id, .. } = rig.domain.clone();
    let grant =
        format!("/projects/{project_id}/users/{user_id}/roles/{}", lab::role_id("member").await);
    admin.keystone.delete(&grant).await.ok();
    rig.launch().await;
    rig.reports("has no role on the project").await;

    rig.secret["stringData"].as_object_mut().unwrap().remove("project-id");
    rig.apply();
    rig.reports("add that project's ID to the Secret as project-id").await;
    admin.keystone.put(&grant, Value::Null).await.ok();
    rig.is("provisioned").await;
}

#[tokio::test]
async fn passing_failures_are_retried_a_bounded_number_of_times() {
    let mut rig = Rig::new(&[]).await;
    let mut script = [Action::fail(429), Action::LoseReply].into_iter();
    rig.proxy.on(FLAVORS, move |_| script.next().unwrap_or(Action::Pass));
    rig.start().await;
    assert!(rig.daemon.events("refresh failed").is_empty());

    rig.proxy.take_calls();
    rig.proxy.on("Keystone GET /v3/roles", |_| Action::fail(503));
    rig.api().post("/identities", json!({})).await.fails(503, "Keystone GET /roles answered 503");
    assert_eq!(rig.proxy.count("Keystone GET /v3/roles"), 3);
    rig.proxy.on("Keystone GET /v3/roles", |_| Action::Answer(200, "<html>".into()));
    rig.api().post("/identities", json!({})).await.fails(503, "is not JSON");
}
