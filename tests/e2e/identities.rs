//! An identity's ordinary life.

use std::path::Path;

use tokio::process::Command;

use crate::support::rig::{cloud_of, log_in_with};
use crate::support::*;

/// What any daemon must do with an identity. `api` is a region on `domain`.
pub async fn check_life(api: &Api, domain: &Domain) {
    let tags = json!([{"name": "team/gpu", "value": "a,b 😀"}, {"name": "Team", "value": ""}]);
    let request = json!({"name": "training", "tags": tags});
    let key = api.with_key(&unique("key"));
    let identity = Identity::from(key.post("/identities", request.clone()).await);
    assert!(identity.works().await);
    assert_eq!(identity.json["metadata"]["provisioningStatus"], "provisioned");
    assert_eq!(Identity::from(key.post("/identities", request).await).id, identity.id);
    let rotated =
        Identity::from(api.post(&format!("{}/credentials", identity.path), json!({})).await);

    let read = api.get(&identity.path).await.ok();
    assert_eq!((&read["metadata"]["name"], &read["spec"]["tags"]), (&json!("training"), &tags));
    assert_eq!(read["spec"]["openstack"].get("cloudConfig"), None);
    assert_eq!(api.get("/identities").await.ok(), json!([read]));
    assert!(rotated.works().await && identity.works().await);

    api.delete(&identity.path).await.ok();
    api.delete(&identity.path).await.fails(404, "no such identity");
    assert_eq!(domain.census().await, (0, 0));
    assert!(domain.server_groups(&identity.project_id).await.is_empty());
    assert!(!rotated.works().await);
}

async fn openstack(home: &Path, args: &str) -> Result<Value, String> {
    let mut client = Command::new(lab::setting("OPENSTACK"));
    client.env_clear().env("HOME", home).env("OS_CLOUD", "cloud").current_dir(home);
    let output = client.args(args.split(' ')).args(["-f", "json"]).output().await.unwrap();
    serde_json::from_slice(&output.stdout)
        .map_err(|_| String::from_utf8_lossy(&output.stderr).into())
}

#[tokio::test]
async fn an_identity_is_made_read_rotated_and_deleted() {
    let rig = Rig::ready(&[]).await;
    check_life(&rig.api(), &rig.domain).await;
}

#[tokio::test]
async fn the_openstack_client_logs_in_and_sees_only_its_own_project() {
    let rig = Rig::ready(&[]).await;
    let (identity, _neighbour) = tokio::join!(rig.create(json!({})), rig.create(json!({})));
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("clouds.yaml"), &identity.clouds_yaml).unwrap();

    let projects = openstack(home.path(), "project list").await.unwrap();
    assert_eq!(projects.as_array().unwrap().len(), 1);
    assert_eq!(projects[0]["ID"], identity.project_id);
    let groups = openstack(home.path(), "server group list").await.unwrap();
    assert_eq!(groups.as_array().unwrap().len(), 1);
    assert_eq!(groups[0]["ID"], identity.json["spec"]["openstack"]["serverGroupId"]);
    assert_eq!(groups[0]["Policy"], "soft-anti-affinity");

    rig.api().delete(&identity.path).await.ok();
    assert_contains(&openstack(home.path(), "token issue").await.unwrap_err(), "HTTP 404");
    assert_eq!(rig.domain.census().await, (1, 1));
    assert!(rig.domain.server_groups(&identity.project_id).await.is_empty());
}

#[tokio::test]
async fn the_cloud_gets_what_the_region_and_the_request_say() {
    let mut rig = Rig::new(&[]).await;
    rig.openstack()["compute"]["serverGroupPolicy"] = "anti-affinity".into();
    rig.start().await;
    let identity = rig.create(json!({"tags": [{"name": "org/unit", "value": "a,b"}]})).await;
    let openstack = &identity.json["spec"]["openstack"];
    assert_eq!(openstack["externalNetworkID"], lab::setting("EXTERNAL_NETWORK_ID"));

    let mut cloud = cloud_of(&identity.clouds_yaml);
    assert!(cloud["auth"]["application_credential_secret"].take().is_string());
    let expected = json!({
        "auth_type": "v3applicationcredential", "region_name": "RegionOne",
        "interface": "public", "endpoint_type": "public", "identity_api_version": "3",
        "auth": {
            "auth_url": format!("{}/v3", rig.proxy.endpoint(Service::Keystone)),
            "application_credential_id": identity.credential_id, "application_credential_secret": null,
        },
    });
    assert_eq!(cloud, expected);

    let project =
        rig.domain.admin.keystone.get(&format!("/projects/{}", identity.project_id)).await;
    assert_contains(&project.text(), "org%2Funit=a%2Cb");
    assert_contains(&project.text(), &format!("regiond:identity={}", identity.id));
    assert_eq!(
        rig.domain.server_groups(&identity.project_id).await[0]["policies"][0],
        "anti-affinity"
    );
    let token = log_in_with(&identity.clouds_yaml).await.ok();
    let mut roles: Vec<_> =
        token["token"]["roles"].as_array().unwrap().iter().map(|it| text(&it["name"])).collect();
    roles.sort();
    assert_eq!(roles, ["load-balancer_member", "member", "reader"]);

    let calls = rig.proxy.take_calls();
    let issue = calls.iter().find(|it| it.is("Keystone POST /v3/users/_/application_credentials"));
    let named = &issue.unwrap().body["application_credential"]["roles"];
    assert_contains(&named.to_string(), &lab::role_id("reader").await);
}

#[tokio::test]
async fn a_role_that_is_unknown_or_ungrantable_leaves_nothing_behind() {
    let mut rig = Rig::new(&[]).await;
    rig.openstack()["identity"] = json!({"clusterRoles": ["membr"]});
    rig.launch().await;
    rig.reports("the nearest is").await;
    rig.api().post("/identities", json!({})).await.fails(502, "the nearest is \"member\"");
    assert!(
        !rig.proxy.take_calls().iter().any(|call| call.method != "GET" && !call.is(proxy::LOGIN))
    );

    rig.daemon.stop().await;
    rig.openstack()["identity"] = json!({"clusterRoles": ["member", "ungrantable"]});
    Lab::plain().ensure_role("ungrantable").await;
    rig.launch().await;
    rig.reports("domain_managed_target_role").await;
    rig.api().post("/identities", json!({})).await.fails(502, "domain_managed_target_role");
    assert!(rig.identities().await.is_empty());
    rig.ends_clean().await;
}

#[tokio::test]
async fn the_default_load_balancer_role_is_skipped_where_it_cannot_be_granted() {
    let rig = Rig::ready(&[]).await;
    // The stock policy refuses that role exactly as this one refuses admin.
    let (optional, refused) =
        (lab::role_id("load-balancer_member").await, lab::role_id("admin").await);
    rig.proxy.rule(move |call| {
        call.path = call.path.replace(&optional, &refused);
        Action::Pass
    });
    let identity = rig.create(json!({})).await;
    assert_eq!(identity.json["spec"]["openstack"]["roles"], json!(["member"]));
    assert!(identity.works().await);
}

#[tokio::test]
async fn a_password_rule_that_ours_fail_is_named() {
    let rig = Rig::ready(&[]).await;
    rig.proxy.on("Keystone POST /v3/users", |call| {
        call.body["user"]["password"] = "weak".into();
        Action::Pass
    });
    rig.api().post("/identities", json!({})).await.fails(502, "password_regex must allow");
    rig.ends_clean().await;
}

#[tokio::test]
async fn quotas_come_from_the_region_and_the_request_within_the_ceiling() {
    let mut rig = Rig::new(&[]).await;
    let quotas = json!({"defaults": {"instances": 3, "cores": 7}, "ceiling": {"cores": 64}});
    rig.openstack()["identity"] = json!({"quotas": quotas});
    rig.start().await;
    let ask = async |quotas: Value| rig.api().post("/identities", json!({"quotas": quotas})).await;
    ask(json!({"cores": 65})).await.fails(400, "ceiling of 64");
    ask(json!({"ram": 1})).await.fails(400, "identity.quotas.ceiling.ram");

    let identity = Identity::from(ask(json!({"cores": 64})).await);
    let (admin, path) = (&rig.domain.admin, format!("/os-quota-sets/{}", identity.project_id));
    let set = admin.nova.get(&path).await.ok()["quota_set"].take();
    assert_eq!((&set["instances"], &set["cores"]), (&json!(3), &json!(64)));
    let raise = identity.session().await.nova.put(&path, json!({"quota_set": {"cores": 99}})).await;
    assert_eq!(raise.status, 403);
    let visiting = format!(
        "/role_assignments?user.id={}&scope.project.id={}",
        rig.domain.user_id, identity.project_id
    );
    assert!(admin.keystone.list(&visiting, "role_assignments").await.is_empty());

    rig.api().delete(&identity.path).await.ok();
    assert_eq!(rig.proxy.count("Nova DELETE /v2.1/os-quota-sets/_"), 1);
    assert!(rig.daemon.events("quotas left behind").is_empty());

    // Aimed at another project, the call meets the same rule that the stock policy applies.
    let other = format!("/v2.1/os-quota-sets/{}", rig.domain.project_id);
    rig.proxy.on("Nova PUT /v2.1/os-quota-sets/_", move |call| {
        call.path.clone_from(&other);
        Action::Pass
    });
    ask(json!({})).await.fails(502, "os_compute_api:os-quota-sets:update");
    assert!(rig.identities().await.is_empty());
    rig.ends_clean().await;
}

#[tokio::test]
async fn bad_requests_are_refused_before_the_cloud_is_touched() {
    let rig = Rig::quiet(&[]).await;
    let api = rig.api();
    rig.proxy.take_calls();
    for (body, cause) in [
        (json!({"nmae": "x"}), "unknown field `nmae`"),
        (json!({"name": ""}), "name must have 1 to 255"),
        (json!({"tags": [{"name": "a"}]}), "tags[0]: missing field `value`"),
        (json!({"tags": vec![json!({"name": "a", "value": ""}); 65]}), "at most 64 tags"),
        (json!({"ttl": "soon"}), "write it like 90s"),
        (json!([]), "must be a JSON object"),
    ] {
        api.post("/identities", body).await.fails(400, cause);
    }
    let post = || api.request(reqwest::Method::POST, "/identities");
    Reply::to(post().body("{}")).await.fails(415, "application/json");
    Reply::to(post().json(&"x".repeat(512 << 10))).await.fails(413, "512 KiB");
    api.with_key(&"k".repeat(256))
        .post("/identities", json!({}))
        .await
        .fails(400, "Idempotency-Key");
    api.put("/identities", json!({})).await.fails(405, "Allow");
    api.get("/nothing").await.fails(404, "no such route");
    assert!(rig.proxy.take_calls().is_empty());
    assert_eq!(Reply::to(post()).await.status, 201, "no body at all is fine");
}

#[tokio::test]
async fn a_list_can_be_paged_even_while_it_changes() {
    let rig = Rig::ready(&[]).await;
    let (api, mut made) = (rig.api(), Vec::new());
    for name in ["a", "b", "c"] {
        made.push(rig.create(json!({"name": name})).await);
    }
    let first = api.get("/identities?limit=2").await;
    assert_eq!(names(&first.json), ["a", "b"]);
    api.delete(&made[1].path).await.ok();
    let next =
        first.header("link").strip_suffix(">; rel=\"next\"").unwrap().trim_start_matches('<');
    let last = api.get(&format!("/identities{next}")).await;
    assert_eq!((names(&last.json), last.headers.get("link")), (vec!["c".to_owned()], None));
    assert_eq!(api.get("/identities?limit=2").await.headers.get("link"), None);
    api.get("/identities?limit=0").await.fails(400, "limit");
    api.get("/identities?after=b").await.fails(400, "take it from the page before");
}
