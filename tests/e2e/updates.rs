//! Changing an identity's name, tags, `ttl` and quotas.

use std::time::Duration;

use jiff::Timestamp;

use crate::support::site::{merge, reaches, region};
use crate::support::*;

fn expiry(identity: &Value) -> Timestamp {
    text(&identity["spec"]["expiryTime"]).parse().unwrap()
}

async fn cores(domain: &Domain, project_id: &str) -> Value {
    domain.admin.nova.get(&format!("/os-quota-sets/{project_id}")).await.ok()["quota_set"]["cores"]
        .take()
}

/// The project's tags, but for regiond's marks.
async fn tags(domain: &Domain, project_id: &str) -> Vec<String> {
    let all = domain.admin.keystone.list(&format!("/projects/{project_id}/tags"), "tags").await;
    let mut tags: Vec<String> =
        all.iter().map(text).filter(|tag| !tag.starts_with("regiond")).collect();
    tags.sort();
    tags
}

#[tokio::test]
async fn a_patch_changes_what_it_names_and_a_refused_one_changes_nothing() {
    let mut rig = Rig::new(UNDISTURBED).await;
    rig.openstack()["identity"] = json!({"quotas": {"ceiling": {"cores": 64, "instances": 9}}});
    rig.start().await;
    let identity = rig
        .create(json!({"name": "old", "ttl": "1h", "tags": [{"name": "team", "value": "ml"}]}))
        .await;
    let (one, project) = (rig.api().under(&identity.path), &identity.project_id);
    rig.domain
        .admin
        .keystone
        .put(&format!("/projects/{project}/tags/billing"), Value::Null)
        .await
        .ok();

    let patch =
        json!({"name": "new", "tags": [{"name": "team", "value": "web"}], "quotas": {"cores": 64}});
    let patched = one.patch("", patch).await.ok();
    assert_eq!(
        (&patched["metadata"]["name"], expiry(&patched)),
        (&json!("new"), expiry(&identity.json))
    );
    assert_eq!(tags(&rig.domain, project).await, ["billing", "team=web"]);
    assert_eq!(cores(&rig.domain, project).await, 64);

    for (patch, cause) in [
        (json!({"name": "x", "quotas": {"cores": 65}}), "ceiling of 64"),
        (json!({"name": ""}), "1 to 255 characters"),
        (json!({"ttl": "soon"}), "ttl: "),
        (json!({"owner": "eve"}), "unknown field"),
    ] {
        one.patch("", patch).await.fails(400, cause);
    }
    rig.proxy.on("Nova PUT /v2.1/os-quota-sets/_", |_| Action::Answer(200, json!({})));
    let ignored = one.patch("", json!({"name": "x", "quotas": {"cores": 8}})).await;
    ignored.fails(502, "cores is 64 rather than 8");
    assert_eq!(one.get("").await.ok(), patched);

    rig.proxy.rule(|_| Action::fail(503));
    let extended = one.patch("", json!({"ttl": "30d"})).await.ok();
    assert!(expiry(&extended) > Timestamp::now() + Duration::from_hours(29 * 24));
    rig.proxy.pass_all();

    let shell = rig.shell();
    shell.regiond("identity update new").await.exits(2, "--name");
    let spec =
        shell.regiond("identity update new --no-ttl --no-tags --instances 9 -o json").await.json()
            ["spec"]
            .take();
    assert_eq!((spec.get("expiryTime"), spec.get("tags")), (None, None));
    assert_eq!(spec["quotas"], json!({"cores": 64, "instances": 9}));
    assert_eq!(tags(&rig.domain, project).await, ["billing"]);
    assert!(identity.works().await);

    let resets = || rig.proxy.count("Nova DELETE /v2.1/os-quota-sets/_");
    let before = resets();
    one.patch("", json!({"ttl": "1s"})).await.ok();
    rig.ends_clean().await;
    assert_eq!(resets(), before + 1);
}

#[tokio::test]
async fn a_restored_backup_undoes_neither_a_longer_ttl_nor_the_end_of_a_suspension() {
    let mut rig = Rig::ready(UNDISTURBED).await;
    let identity = rig.create(json!({"ttl": "1h"})).await;
    rig.act(&identity, "suspend").await.ok();
    let (one, store) = (rig.api().under(&identity.path), rig.daemon.path("state/regiond.redb"));
    let brief = expiry(&one.patch("", json!({"ttl": "12s"})).await.ok());
    rig.daemon.stop().await;
    let backup = std::fs::read(&store).unwrap();

    rig.start().await;
    rig.api().patch(&identity.path, json!({"ttl": null})).await.ok();
    rig.act(&identity, "resume").await.ok();
    eventually("the cloud knows, and the old ttl has passed", || async {
        let user = rig.domain.admin.keystone.get(&format!("/users/{}", identity.user_id)).await;
        user.text().contains("expires=never") && Timestamp::now() > brief + Duration::from_secs(1)
    })
    .await;
    rig.daemon.stop().await;
    std::fs::write(&store, backup).unwrap();

    rig.start().await;
    let read = async || rig.api().get(&identity.path).await.ok();
    eventually("it learns", || async { read().await["spec"].get("expiryTime").is_none() }).await;
    rig.api().get("/drift").await.ok();
    assert_eq!(read().await["status"], json!({}));
    assert!(identity.works().await);
}

#[tokio::test]
async fn an_edited_manifest_changes_its_identity_and_its_ttl_even_while_its_quotas_are_refused() {
    let site = Site::install(Kube::shared(), json!({})).await;
    let quotas = json!({"identity": {"quotas": {"ceiling": {"cores": 64}}}});
    merge(&site.regions, "/demo", json!({"spec": {"openstack": quotas}})).await.ok();
    let daemon = site.replica().await;
    site.declare("a", json!({"region": "demo", "secretName": "out", "ttl": "1h"})).await;
    let project = text(
        &reaches(&site.identities, "a", "Provisioned", "").await["spec"]["openstack"]["projectID"],
    );
    let one = region(&daemon).under("/identities/a");
    one.patch("", json!({"name": "x"})).await.fails(409, "change it there");

    merge(&site.identities, "/a", json!({"spec": {"ttl": "30d", "quotas": {"cores": 65}}}))
        .await
        .ok();
    reaches(&site.identities, "a", "Errored", "ceiling of 64").await;
    let next_month = Timestamp::now() + Duration::from_hours(29 * 24);
    eventually("it lasts", || async { expiry(&one.get("").await.ok()) > next_month }).await;

    let spec =
        json!({"ttl": null, "quotas": {"cores": 64}, "tags": [{"name": "team", "value": "ml"}]});
    let labels = json!({"unikorn-cloud.org/name": "renamed"});
    merge(&site.identities, "/a", json!({"metadata": {"labels": labels}, "spec": spec})).await.ok();
    eventually("it is changed", || async {
        let read = one.get("").await.ok();
        read["metadata"]["name"] == "renamed" && read["spec"].get("expiryTime").is_none()
    })
    .await;
    reaches(&site.identities, "a", "Provisioned", "").await;
    assert_eq!(cores(&site.domain, &project).await, 64);
    assert_eq!(tags(&site.domain, &project).await, ["team=ml"]);

    // One that the API made is changed through the API, and its resource follows.
    let made = Identity::from(region(&daemon).post("/identities", json!({})).await);
    let (object, tags) = (format!("/{}", made.id), json!([{"name": "a", "value": "b"}]));
    let refused = merge(&site.identities, &object, json!({"spec": {"tags": tags}})).await;
    assert_contains(&refused.text(), "through the API");
    region(&daemon).patch(&made.path, json!({"tags": tags})).await.ok();
    assert_eq!(site.identities.get(&object).await.ok()["spec"]["tags"], tags);
    let elsewhere = json!({"spec": {"openstack": {"projectID": project}}});
    assert_contains(
        &merge(&site.identities, &object, elsewhere).await.text(),
        "takes over no existing project",
    );
}
