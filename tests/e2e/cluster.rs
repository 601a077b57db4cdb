//! Regions and Secrets in Kubernetes.

use crate::kubernetes::{add_edge_on, gpu_node};
use crate::support::furnish::Furniture;
use crate::support::kube::OwnLab;
use crate::support::proxy::FLAVORS;
use crate::support::rig::demo_region;
use crate::support::site::{merge, reaches, region};
use crate::support::*;

#[tokio::test]
async fn status_and_events_follow_the_region_and_are_written_only_on_change() {
    let site = Site::install(Kube::shared(), json!({"refreshInterval": "300ms"})).await;
    let daemon = site.replica().await;
    let settled = reaches(&site.regions, "demo", "Provisioned", "").await;
    assert_eq!(settled["status"]["observedGeneration"], 1);
    let table = site.kubectl("get unikorn --no-headers").await;
    let columns: Vec<&str> = table.split_whitespace().collect();
    assert_eq!(
        [&columns[1..4], &columns[5..]].concat(),
        ["demo-gpu-cloud", "openstack", "Provisioned", "12", "5", "0", "Ready"]
    );

    let refreshes = site.proxy.count(FLAVORS);
    eventually("it has refreshed again", || async { site.proxy.count(FLAVORS) > refreshes + 4 })
        .await;
    assert_eq!(site.regions.get("/demo").await.ok()["metadata"], settled["metadata"]);

    site.proxy.on(FLAVORS, |_| Action::fail(500));
    reaches(&site.regions, "demo", "Errored", "Nova GET /flavors/detail answered 500").await;
    assert!(daemon.admin.get("/readyz").await.is_ok());
    site.proxy.pass_all();
    reaches(&site.regions, "demo", "Provisioned", "").await;

    let slip =
        json!({"spec": {"openstack": {"image": {"signingKeys": null, "signingkeys": ["k"]}}}});
    merge(&site.regions, "/demo", slip).await.ok();
    let refused = reaches(&site.regions, "demo", "Errored", "the nearest is signingKeys").await;
    assert_eq!(refused["status"]["observedGeneration"], 2);
    region(&daemon).get("/images").await.fails(503, "signingkeys");
    eventually("each change has one Event", || async {
        let mut events = site.events("demo").await;
        events.retain(|reason| reason != "Provisioning");
        events == ["Provisioned", "Errored", "Provisioned", "Errored"]
    })
    .await;
}

#[tokio::test]
async fn a_region_reads_secrets_only_where_the_operator_allows() {
    let (kube, allowed, closed) = (Kube::shared(), unique("allowed"), unique("closed"));
    kube.namespace(&allowed).await;
    kube.namespace(&closed).await;
    let mut site = Site::install(kube.clone(), json!({"secretNamespaces": [allowed]})).await;
    let daemon = site.replica().await;
    let thief = Proxy::start(None).await;
    for (name, namespace, proxy) in
        [("allowed", &allowed, &site.proxy), ("closed", &closed, &thief)]
    {
        let mut manifest = demo_region(&proxy.endpoint(Service::Keystone));
        manifest["metadata"]["name"] = name.into();
        manifest["spec"]["openstack"]["serviceAccountSecret"]["namespace"] = namespace[..].into();
        site.regions.post("", manifest).await.ok();
    }
    reaches(&site.regions, "allowed", "Errored", "does not exist; create it").await;
    for namespace in [&allowed, &closed] {
        kube.api
            .post(&format!("/api/v1/namespaces/{namespace}/secrets"), site.domain.secret("demo"))
            .await
            .ok();
    }
    reaches(&site.regions, "allowed", "Provisioned", "").await;
    reaches(&site.regions, "closed", "Errored", "--secret-namespaces").await;
    assert!(thief.take_calls().is_empty());

    site.domain.change_password().await;
    merge(&site.secrets, "/demo", json!({"stringData": {"password": site.domain.password}}))
        .await
        .ok();
    eventually("the new password works", || async { region(&daemon).get("/drift").await.is_ok() })
        .await;
}

#[tokio::test]
async fn finalizers_clean_the_cloud_and_hold_a_region_that_has_identities() {
    let site = Site::install(Kube::shared(), json!({})).await;
    let daemon = site.replica().await;
    let identity =
        Identity::from(region(&daemon).with_key("k").post("/identities", json!({})).await);
    Furniture::Server.add(&identity.session().await, &site.domain.admin).await;
    let object = site.identities.get(&format!("/{}", identity.id)).await;
    let parts = json!({"projectID": identity.project_id, "userID": identity.user_id});
    assert_eq!(
        (&object.json["spec"]["provider"], &object.json["spec"]["openstack"]),
        (&json!("openstack"), &parts)
    );
    assert!(!site.proxy.secrets().iter().any(|secret| object.text().contains(secret)));

    eventually("it is counted", || async {
        site.regions.get("/demo").await.json["status"]["identities"] == 1
    })
    .await;
    site.kubectl("delete region demo --wait=false").await;
    reaches(&site.regions, "demo", "Provisioned", "its deletion waits for 1 identities").await;
    region(&daemon).post("/identities", json!({})).await.fails(409, "takes no new identities");

    site.kubectl(&format!("delete identity {} --wait=false", identity.id)).await;
    reaches(&site.identities, &identity.id, "Deprovisioning", "gpu-worker-0").await;
    merge(&site.identities, &format!("/{}", identity.id), json!({"spec": {"forceDeletion": true}}))
        .await
        .ok();
    eventually("both are gone", || async { site.regions.get("/demo").await.status == 404 }).await;
    assert_eq!(site.domain.census().await, (0, 0));
    assert_eq!(site.identities.list("", "items").await, [] as [Value; 0]);
    let leases = || site.kubectl("get leases -o name");
    eventually("no lock or key is left", || async {
        leases()
            .await
            .lines()
            .all(|name| name.ends_with("/regiond-leader") || name.contains("/regiond-replica-"))
    })
    .await;
}

#[tokio::test]
async fn it_rides_out_malformed_objects_an_api_server_restart_and_an_expired_watch() {
    let (lab, kube) = OwnLab::start(2).await;
    let site = Site::install(kube, json!({})).await;
    // Both pass the API server's schema, and fit none of our types.
    let mut bad = demo_region("https://keystone.invalid");
    bad["metadata"]["name"] = "bad".into();
    bad["spec"]["openstack"]["compute"]["minCpus"] = (1u64 << 40).into();
    site.regions.post("", bad).await.ok();
    let spec = json!({"region": "demo", "quotas": {"cores": 1u64 << 40}});
    let bad = json!({"apiVersion": "region.unikorn-cloud.org/v1alpha1", "kind": "Identity", "metadata": {"name": "bad"}, "spec": spec});
    site.identities.post("", bad).await.ok();

    let mut daemon = site::replica(&site.kube, &site.namespace).await;
    daemon.write("tokens.csv", "static,ann,1,regiond:admin");
    daemon.args.push("--token-file=tokens.csv".into());
    site.serves(&mut daemon).await;
    reaches(&site.regions, "bad", "Errored", "compute.minCpus").await;
    daemon.logs("the Identity bad cannot be read").await;
    let api = region(&daemon).with_token("static");
    let identity = Identity::from(api.post("/identities", json!({})).await);
    let unseen = site.kube.token(&site.namespace, "operator", &["regiond", "new"]).await;
    // Another daemon has the same cluster as a region.
    let (mut observer, nodes) = (Daemon::standalone(&[]), site.kube.api.under("/api/v1/nodes"));
    nodes.post("", gpu_node("old", "a")).await.ok();
    site.kubectl("create clusterrolebinding observer --clusterrole=cluster-admin --serviceaccount=default:observer").await;
    add_edge_on(&observer, &site.kube, &site.kube.token("default", "observer", &[]).await);
    observer.start().await;
    observer.says("/regions/edge/capacity", r#""zones":["a"]"#).await;
    observer.signal("STOP").await;

    lab.run("stop-api").await;
    daemon.logs("watch failed").await;
    assert!(api.get("/flavors").await.is_ok() && daemon.admin.get("/readyz").await.is_ok());
    api.post("/identities", json!({})).await.fails(503, "Kubernetes API");
    api.with_token(&unseen).get("/flavors").await.fails(503, "cannot be checked");
    assert_eq!(site.domain.census().await, (1, 1));

    // Frozen across a change and a second restart, its watches are older than the server remembers.
    lab.run("start-api").await;
    eventually("it watches again", || async { daemon.metric("store_up").await == Some(1.0) }).await;
    daemon.signal("STOP").await;
    lab.run("stop-api").await;
    lab.run("start-api").await;
    eventually("the CRDs are served", || async { site.regions.delete("/bad").await.is_ok() }).await;
    merge(&site.regions, "/demo", json!({"spec": {"openstack": {"compute": {"minCpus": 100}}}}))
        .await
        .ok();
    nodes.delete("/old").await.ok();
    nodes.post("", gpu_node("new", "b")).await.ok();
    lab.run("stop-api").await;
    lab.run("start-api").await;
    tokio::join!(daemon.signal("CONT"), observer.signal("CONT"));
    let capacity = observer.says("/regions/edge/capacity", r#""zones":["b"]"#).await;
    assert_eq!(capacity["nodes"], json!({"total": 1, "ready": 1, "uncounted": 0}));
    eventually("it catches up", || async { names(&api.get("/flavors").await.ok()).len() < 12 })
        .await;
    assert_eq!(
        names(&daemon.api.with_token("static").get("/regions").await.ok()),
        ["demo-gpu-cloud"]
    );
    api.delete(&identity.path).await.ok();
    assert_eq!(site.domain.census().await, (0, 0));
}

#[tokio::test]
async fn records_of_a_newer_format_are_refused() {
    let site = Site::install(Kube::shared(), json!({})).await;
    site.kubectl(
        "create configmap regiond-installation --from-literal=id=x --from-literal=format=2",
    )
    .await;
    let refusal = site::replica(&site.kube, &site.namespace).await.refusal().await;
    assert_contains(&refusal, "the records have format 2");
}
