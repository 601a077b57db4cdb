//! The chart, the definitions and the image.

use tokio::process::Command;

use crate::catalog::check_listings;
use crate::identities::check_life;
use crate::support::kube::OwnLab;
use crate::support::site::{
    arguments, helm_install, merge, pod, published_ca, region, trust_own_ca,
};
use crate::support::*;

/// Helm installs the CRDs too. The daemon runs unprivileged, in a root that holds only what the
/// image holds, with the pod's arguments as they are and its service account's files.
#[tokio::test]
async fn the_charts_own_pod_does_the_whole_job_from_the_images_root() {
    let (_lab, kube) = OwnLab::start(1).await;
    let site =
        Site::install(kube, json!({"listen": {"api": free_address(), "admin": free_address()}}))
            .await;
    let (pod, mut files) = pod(&site.kube, &site.namespace).await;
    let token =
        site.kube.token(&site.namespace, &text(&pod["spec"]["serviceAccountName"]), &[]).await;
    for (name, content) in
        [("token", &token), ("ca.crt", &site.kube.ca), ("namespace", &site.namespace)]
    {
        files.push((
            format!("/var/run/secrets/kubernetes.io/serviceaccount/{name}"),
            content.clone(),
        ));
    }

    let mut daemon = Daemon::new(&[]);
    let root = daemon.path("root");
    output(Command::new(repository("deploy/image/assemble-root")).arg(daemon::binary()).arg(&root))
        .await;
    for (path, content) in files {
        daemon.write(&format!("root{path}"), content);
    }
    daemon.program =
        [repository("deploy/image/run-in-root"), root].map(|it| it.display().to_string()).into();
    daemon.args = arguments(&pod);
    let port = site.kube.api.base.rsplit(':').next().unwrap();
    daemon.env.push(("KUBERNETES_SERVICE_HOST".into(), "127.0.0.1".into()));
    daemon.env.push(("KUBERNETES_SERVICE_PORT".into(), port.into()));
    site.serves(&mut daemon).await;

    check_listings(&region(&daemon)).await;
    check_life(&region(&daemon), &site.domain).await;
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        let path = text(&pod["spec"]["containers"][0][probe]["httpGet"]["path"]);
        assert!(daemon.admin.get(&path).await.is_ok(), "{probe}");
    }
    daemon
        .assert_keeps_none_of(site.proxy.secrets().into_iter().chain([token, site.token.clone()]))
        .await;
    daemon.stop().await;
    assert!(!daemon.log().contains("answered 403"), "a right is missing: {}", daemon.log());
}

#[tokio::test]
async fn with_no_values_it_is_restricted_and_closed() {
    let (kube, namespace) = (Kube::shared(), unique("bare"));
    kube.namespace(&namespace).await;
    helm_install(&kube, &namespace, &json!({})).await;
    let (mut pod, _) = pod(&kube, &namespace).await;
    pod["metadata"]["name"] = "trial".into();
    kube.api.post(&format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), pod).await.ok();

    let mut daemon = site::replica(&kube, &namespace).await;
    daemon.start().await;
    assert_eq!(daemon.api.get("/regions").await.status, 0, "it answers without TLS");
    trust_own_ca(&kube, &namespace, &mut daemon).await;
    eventually("it is ready", || async { daemon.admin.get("/readyz").await.is_ok() }).await;
    daemon.api.get("/regions").await.fails(401, "send a token");
    let for_us = kube.token(&namespace, "anyone", &["regiond"]).await;
    daemon.api.with_token(&for_us).get("/regions").await.fails(403, "viewer role");
    let for_the_cluster = kube.token(&namespace, "anyone", &[]).await;
    daemon
        .api
        .with_token(&for_the_cluster)
        .get("/regions")
        .await
        .fails(401, "the audience regiond");

    let own = kube.api.with_token(&kube.token(&namespace, "regiond", &[]).await);
    for forbidden in ["/api/v1/secrets", "/api/v1/namespaces/default/secrets"] {
        assert_eq!(own.get(forbidden).await.status, 403);
    }
}

#[tokio::test]
async fn replicas_share_one_ca_which_is_published_renewed_and_replaced() {
    let (kube, namespace, clients) = (Kube::shared(), unique("tls"), unique("clients"));
    tokio::join!(kube.namespace(&namespace), kube.namespace(&clients));
    helm_install(&kube, &namespace, &json!({"tls": {"caNamespaces": [clients]}})).await;
    let (mut a, mut b) =
        tokio::join!(site::replica(&kube, &namespace), site::replica(&kube, &namespace));
    tokio::join!(a.start(), b.start());
    let both_trust = async |ca: &str| {
        let answers = async |daemon: &Daemon| {
            let api = Api::new(daemon.api.base.replace("http://127.0.0.1", "https://localhost"));
            api.trusting(ca).get("/regions").await.status == 401
        };
        answers(&a).await && answers(&b).await
    };
    let mounted = async || published_ca(&kube, &clients, &format!("regiond-ca-{namespace}")).await;
    let first = mounted().await;
    assert!(both_trust(&first).await);

    let secret = kube.api.under(&format!("/api/v1/namespaces/{namespace}/secrets/regiond-ca"));
    let due = json!({"region.unikorn-cloud.org/renew-at": jiff::Timestamp::now()});
    let key = rig::decode(
        &merge(&secret, "", json!({"metadata": {"annotations": due}})).await.ok()["data"]["tls.key"],
    );
    eventually("it is renewed", || async { mounted().await != first }).await;
    assert!(both_trust(&first).await && both_trust(&mounted().await).await);

    secret.delete("").await.ok();
    eventually("it is replaced", || async {
        !both_trust(&first).await && both_trust(&mounted().await).await
    })
    .await;
    a.assert_keeps_none_of([key.lines().nth(1).unwrap().to_owned()]).await;
    assert!(!a.log().contains("answered 403"), "a right is missing: {}", a.log());
}

#[tokio::test]
async fn one_value_turns_tls_off_for_a_service_mesh() {
    let (kube, namespace) = (Kube::shared(), unique("mesh"));
    kube.namespace(&namespace).await;
    helm_install(&kube, &namespace, &json!({"tls": {"enabled": false}})).await;
    let mut daemon = site::replica(&kube, &namespace).await;
    daemon.start().await;
    daemon.api.get("/regions").await.fails(401, "send a token");
}

#[tokio::test]
async fn the_plain_manifests_are_current_and_the_api_server_takes_them() {
    let kube = Kube::shared();
    output(Command::new(repository("deploy/render")).arg("--check")).await;
    output(kube.tool("helm").args(["lint", "--strict"]).arg(repository("deploy/chart"))).await;
    kube.api.post("/api/v1/namespaces", json!({"metadata": {"name": "regiond"}})).await;
    output(kube.tool("kubectl").args(["apply", "-f"]).arg(repository("deploy/manifests.yaml")))
        .await;
    let explained =
        output(kube.tool("kubectl").args(["explain", "region.spec.openstack.image.signingKey"]))
            .await;
    assert_contains(&explained, "ECDSA public key");
}

#[tokio::test]
async fn the_api_server_refuses_what_the_rules_forbid() {
    let site = Site::install(Kube::shared(), json!({})).await;
    let identity = |name: &str, spec| json!({"apiVersion": "region.unikorn-cloud.org/v1alpha1", "kind": "Identity", "metadata": {"name": name}, "spec": spec});
    site.identities.post("", identity("a", json!({"region": "demo", "ttl": "1h30m"}))).await.ok();
    let openstack = |fields| json!({"spec": {"openstack": fields}});
    for (reply, cause) in [
        (merge(&site.regions, "/demo", openstack(Value::Null)).await, "spec.openstack is required"),
        (
            merge(&site.regions, "/demo", openstack(json!({"endpoint": "https://u:p@k"}))).await,
            "no user",
        ),
        (
            merge(&site.regions, "/demo", openstack(json!({"image": {"signingKey": ""}}))).await,
            "public key",
        ),
        (merge(&site.identities, "/a", json!({"spec": {"region": "other"}})).await, "cannot move"),
        (merge(&site.identities, "/a", json!({"spec": {"ttl": null}})).await, "through the API"),
        (
            merge(&site.identities, "/a", json!({"spec": {"rotation": {"interval": "1h"}}})).await,
            "secretName",
        ),
        (
            site.identities.post("", identity("b", json!({"region": "demo", "ttl": "soon"}))).await,
            "like 90s",
        ),
        (
            site.identities
                .post("", identity("d", json!({"region": "demo", "secretName": "d", "openstack": {"projectID": "p"}})))
                .await,
            "takes over no existing project",
        ),
        (
            site.identities.post("", identity(&"c".repeat(64), json!({"region": "demo"}))).await,
            "63 characters",
        ),
    ] {
        assert_eq!(reply.status, 422, "{cause}");
        assert_contains(&reply.text(), cause);
    }
}

#[tokio::test]
async fn it_installs_as_a_conditional_subchart_behind_a_proxy() {
    let (kube, namespace) = (Kube::shared(), unique("sub"));
    kube.namespace(&namespace).await;
    let env = json!([{"name": "HTTPS_PROXY", "value": "http://proxy.example:3128"}]);
    helm_install(&kube, &namespace, &json!({"enabled": true, "env": env})).await;
    let (pod, _) = pod(&kube, &namespace).await;
    assert_eq!(pod["spec"]["containers"][0]["env"], env);
    assert_eq!(pod["metadata"]["labels"]["app.kubernetes.io/managed-by"], "Helm");
}
