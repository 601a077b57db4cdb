//! Teams' claims, on a real API server with its controller manager, and with only the chart's rights.

use crate::support::furnish::server;
use crate::support::kube::OwnLab;
use crate::support::rig::{cloud_of, log_in_with};
use crate::support::site::{merge, reaches, region};
use crate::support::team::{GROUP, Team};
use crate::support::*;

#[tokio::test]
async fn three_teams_get_their_own_projects_and_none_can_reach_anothers() {
    let (_lab, kube) = OwnLab::start(5).await;
    let team = |name| Team::new(&kube, name);
    let (red, green, blue, stray) =
        tokio::join!(team("red"), team("green"), team("blue"), team("stray"));
    let listed =
        |name: &str| json!({"name": name, "spec": {"namespaces": [name], "limits": {"gpus": 4}}});
    let site = Site::install(
        kube.clone(),
        json!({"organizations": [listed("red"), listed("green"), listed("blue")]}),
    )
    .await;
    let _manager = kube.controller_manager();
    let daemon = site.replica().await;

    for team in [&red, &green, &blue, &stray] {
        team.claim("train", json!({"quotas": {"gpus": 4}})).await;
    }
    let projects =
        [red.project("train").await, green.project("train").await, blue.project("train").await];
    assert_eq!(std::collections::BTreeSet::from_iter(&projects).len(), 3);
    reaches(
        &stray.claims,
        "train",
        "NoOrganization",
        "the namespace stray belongs to no organization",
    )
    .await;
    assert_contains(
        &output(kube.tool("kubectl").args(["-n", "stray", "events"])).await,
        "NoOrganization",
    );
    assert_eq!(site.domain.census().await, (3, 3));

    nothing_that_a_team_writes_leads_elsewhere(&site, &red, &green, &projects).await;
    a_retained_identity_waits_for_its_own_organization(&site, &green, &stray, &projects[1]).await;

    // A server holds the deletion up, and the Secret that can delete it stays meanwhile.
    let login = log_in_with(&blue.clouds_yaml("train").await).await;
    let nova = Lab::plain().session(login.header("x-subject-token")).nova;
    let id = nova.create("/servers", "server", server(json!({}))).await;
    kube.api.delete("/api/v1/namespaces/blue").await.ok();
    let claims = kube.api.under(&format!("{GROUP}/namespaces/blue/identityclaims"));
    reaches(&claims, "train", "Deprovisioning", &id).await;
    let is_gone = async |path: &str| kube.api.get(path).await.status == 404;
    assert!(!is_gone("/api/v1/namespaces/blue/secrets/train").await);
    assert!(nova.delete(&format!("/servers/{id}")).await.is_ok());
    eventually("the namespace is gone", || is_gone("/api/v1/namespaces/blue")).await;
    assert!(!site.domain.made("projects").await.contains(&projects[2]));
    assert_eq!(site.domain.census().await, (2, 2));
    assert_eq!(region(&daemon).get("/identities").await.ok().as_array().unwrap().len(), 2);
}

async fn nothing_that_a_team_writes_leads_elsewhere(
    site: &Site,
    red: &Team,
    green: &Team,
    projects: &[String],
) {
    let (kube, own) = (&site.kube, &site.namespace);
    for path in [
        format!("/api/v1/namespaces/{own}/secrets/demo"),
        "/api/v1/namespaces/green/secrets/train".to_owned(),
        format!("{GROUP}/namespaces/{own}/identities"),
        format!("{GROUP}/namespaces/{own}/organizations"),
        format!("{GROUP}/namespaces/green/identityclaims"),
    ] {
        assert_eq!(red.root.get(&path).await.status, 403, "{path}");
    }
    let regiond = Api::new(&kube.api.base)
        .trusting(&kube.ca)
        .with_token(&kube.token(own, "regiond", &[]).await);
    for path in [
        "/api/v1/secrets",
        "/api/v1/namespaces/red/secrets",
        "/api/v1/namespaces/stray/secrets/any",
    ] {
        assert_eq!(regiond.get(path).await.status, 403, "{path}");
    }

    // Even a team that is given its claims' status gains nothing by it.
    let theirs = green.claims.get("/train").await.ok();
    assert_eq!(
        merge(&red.claims, "/train/status", json!({"status": theirs["status"]})).await.status,
        403
    );
    let as_admin = kube.api.under(&format!("{GROUP}/namespaces/red/identityclaims"));
    merge(&as_admin, "/train/status", json!({"status": theirs["status"]})).await.ok();
    let victim = text(&theirs["status"]["identity"]);
    let tags = json!([{"name": "regiond:identity", "value": victim}]);
    let spec = json!({"organization": "green", "claimRef": {"namespace": "green"}, "openstack": {"projectID": projects[1]}, "tags": tags});
    merge(
        &red.claims,
        "/train",
        json!({"metadata": {"labels": {"unikorn-cloud.org/name": victim}}, "spec": spec}),
    )
    .await
    .ok();
    eventually("the status is its own again", || async {
        red.claims.get("/train").await.ok()["status"]["projectID"] == projects[0]
    })
    .await;

    // A Secret that names another's credential gets a new one of the team's own.
    let credential =
        cloud_of(&green.clouds_yaml("train").await)["auth"]["application_credential_id"].take();
    let before = red.clouds_yaml("train").await;
    merge(&red.secrets, "/train", json!({"metadata": {"annotations": {"region.unikorn-cloud.org/credential-id": credential}}})).await.ok();
    merge(&red.claims, "/train", json!({"metadata": {"annotations": {"look": "now"}}})).await.ok();
    eventually("it is replaced", || async { red.clouds_yaml("train").await != before }).await;
    assert_eq!([red.project("train").await, green.project("train").await], projects[..2]);

    let mut hidden = site.regions.get("/demo").await.ok();
    hidden["metadata"] = json!({"name": "hidden"});
    hidden["spec"]["security"] = json!({"organizations": [{"id": "green"}]});
    site.regions.post("", hidden).await.ok();
    red.secrets
        .post("", json!({"metadata": {"name": "mine"}, "stringData": {"a": "b"}}))
        .await
        .ok();
    for (name, spec, cause) in [
        (
            "path",
            json!({"secretName": format!("../../{own}/secrets/demo")}),
            "spec.secretName must be",
        ),
        ("taken", json!({"secretName": "mine"}), "not owned by this IdentityClaim"),
        ("hidden", json!({"region": "hidden"}), "has no region \"hidden\""),
        (
            "more",
            json!({"quotas": {"gpus": 1}}),
            "limit of 4 GPUs, and 4 are in use (4 by train in demo)",
        ),
        ("cores", json!({"quotas": {"cores": 9999}}), "no ceiling"),
    ] {
        red.claim(name, spec).await;
        reaches(&red.claims, name, "Errored", cause).await;
        red.claims.delete(&format!("/{name}")).await.ok();
    }
    eventually("they are gone", || async { red.claims.list("", "items").await.len() == 1 }).await;
    assert_eq!(site.domain.census().await, (3, 3));
}

async fn a_retained_identity_waits_for_its_own_organization(
    site: &Site,
    green: &Team,
    stray: &Team,
    project: &str,
) {
    let clouds_yaml = green.clouds_yaml("train").await;
    let bound =
        merge(&green.claims, "/train", json!({"spec": {"reclaimPolicy": "Retain"}})).await.ok();
    green.claims.delete("/train").await.ok();
    reaches(
        &site.identities,
        &text(&bound["status"]["identity"]),
        "Released",
        "make one of that name",
    )
    .await;
    eventually("the Secret is gone", || async { green.secrets.get("/train").await.status == 404 })
        .await;
    log_in_with(&clouds_yaml).await.ok();

    let organizations =
        site.kube.api.under(&format!("{GROUP}/namespaces/{}/organizations", site.namespace));
    let list = async |name: &str, namespaces: Value| {
        merge(&organizations, &format!("/{name}"), json!({"spec": {"namespaces": namespaces}}))
            .await
            .ok()
    };
    list("red", json!(["red", "green"])).await;
    green.claim("train", json!({})).await;
    reaches(&green.claims, "train", "Errored", "several Organizations list").await;
    list("green", json!([])).await;
    reaches(&green.claims, "train", "Errored", "another organization").await;
    assert_eq!(green.secrets.get("/train").await.status, 404);

    list("red", json!(["red"])).await;
    list("green", json!(["green", "stray"])).await;
    assert_eq!(green.project("train").await, project);
    // The chart has given regiond no right in this namespace.
    reaches(&stray.claims, "train", "Errored", "kubectl -n stray create rolebinding").await;
    let own = &site.namespace;
    let bind = format!(
        "-n stray create rolebinding other --clusterrole regiond-{own}-delivery --serviceaccount {own}:regiond"
    );
    output(site.kube.tool("kubectl").args(bind.split(' '))).await;
    reaches(&stray.claims, "train", "Errored", "has another name").await;
}
