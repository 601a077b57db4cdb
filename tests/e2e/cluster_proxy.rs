//! The cluster proxy, with the real kubectl and the real API server's RBAC.

use std::process::Stdio;

use axum::http::HeaderMap;
use futures::StreamExt;
use reqwest::Method;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::kubernetes::{apply, reader_token, write_secret};
use crate::support::hub::{Hub, SyncMode};
use crate::support::*;

const TOKENS: &str = "root,root,1,regiond:admin\nanns-token,ann,2,\"ml-team,system:masters\"\n\
    hub-token,hub,3,regiond:peer\nsystem,system:kube-scheduler,4,ml-team";
const WHO_AM_I: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

type Events = WebSocketStream<reqwest::Upgraded>;

/// Lets the group `ml-team` use the proxy of one region.
fn admit_team(daemon: &mut Daemon, region: &str) {
    daemon.args.push("--bindings=bindings.yaml".into());
    daemon.write("tokens.csv", TOKENS);
    let binding = json!({"groups": ["ml-team"], "proxyRegions": [region]});
    daemon.write("bindings.yaml", json!({"bindings": [binding]}));
}

/// A daemon, not yet started, whose region `edge` is at `endpoint`.
fn before(endpoint: &str, secret: Value, impersonator: &str) -> Daemon {
    let mut daemon = Daemon::standalone(&["--token-file=tokens.csv"]);
    admit_team(&mut daemon, "edge");
    let section = json!({"apiEndpoint": endpoint, "impersonatorSecret": {"name": "impersonator"}});
    apply(&daemon, section, secret);
    write_secret(&daemon, "impersonator", json!({"token": impersonator}));
    daemon
}

/// The same before the lab, with a namespace in which `group` may work with ConfigMaps.
async fn before_the_lab(group: &str) -> (Daemon, String) {
    static APPLIED: OnceCell<()> = OnceCell::const_new();
    let (kube, namespace) = (Kube::shared(), unique("proxy"));
    APPLIED.get_or_init(|| kube.apply_example("cluster-impersonator")).await;
    kube.namespace(&namespace).await;
    let rbac =
        kube.api.under(&format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}"));
    let (metadata, rule) = (
        json!({"name": "r"}),
        json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}),
    );
    rbac.post("/roles", json!({"metadata": metadata, "rules": [rule]})).await.ok();
    let binding = json!({"metadata": metadata, "roleRef": {"kind": "Role", "name": "r"}, "subjects": [{"kind": "Group", "name": group}]});
    rbac.post("/rolebindings", binding).await.ok();
    let secret = json!({"token": reader_token(&kube).await, "caBundle": kube.ca});
    let impersonator = kube.token("kube-system", "regiond-impersonator", &[]).await;
    (before(&kube.api.base, secret, &impersonator), namespace)
}

/// Watches over a WebSocket, which is how `kubectl exec` upgrades too, until it hears of `name`.
/// With no `resourceVersion`, the lab would end the watch whenever its cache is behind.
async fn hears_over_websocket(proxy: &Api, collection: &str, name: &str) -> Events {
    let upgrade = (proxy
        .request(Method::GET, &format!("{collection}?watch=true&resourceVersion=0")))
    .header("connection", "Upgrade")
    .header("upgrade", "websocket")
    .header("origin", "http://client.test")
    .header("sec-websocket-version", "13")
    .header("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA==");
    let socket = upgrade.send().await.unwrap().upgrade().await.unwrap();
    let mut events = WebSocketStream::from_raw_socket(socket, Role::Client, None).await;
    proxy.post(collection, json!({"metadata": {"name": name}})).await.ok();
    while !events.next().await.unwrap().unwrap().to_text().unwrap().contains(name) {}
    events
}

#[tokio::test]
async fn kubectl_gets_applies_and_watches_as_the_caller_and_no_more() {
    let ((mut daemon, namespace), mut shell) = (before_the_lab("ml-team").await, Shell::new());
    let (ca, certificate, key) = tls::certificate();
    daemon.write("tls.crt", certificate);
    daemon.write("tls.key", key);
    daemon.args.extend(["--tls-cert=tls.crt", "--tls-key=tls.key"].map(String::from));
    daemon.start().await;
    shell.write("ca.crt", &ca);
    shell.write("token", "anns-token\n");
    shell.export("REGIOND_CA_FILE", "ca.crt");
    shell.export("REGIOND_TOKEN", "root");
    let clear = format!("kubeconfig --region edge --url {}", daemon.root.base);
    shell.regiond(&clear).await.exits(1, "only over HTTPS");
    daemon.root = Api::new(daemon.root.base.replace("http:", "https:")).trusting(&ca);
    daemon.api = daemon.root.under("/api/v1").with_token("root");
    daemon.says("/regions/edge", "\"provisioned\"").await;
    shell.export("REGIOND_URL", &daemon.root.base);
    shell.regiond("kubeconfig").await.exits(1, "must list edge in its proxyRegions");
    shell.regiond("kubeconfig -r edge --bearer-file token --file from-file").await.ok();
    assert!(shell.mode("from-file") == 0o600 && !shell.read("from-file").contains("anns-token"));
    shell.export("REGIOND_TOKEN", "anns-token");
    shell.write("config", shell.regiond("kubeconfig --region edge").await.ok());
    shell.export("KUBECONFIG", "config");
    let kubectl = async |args: &str| shell.run("kubectl", &format!("-n {namespace} {args}")).await;

    for args in ["--kubeconfig from-file", "--as admin --as-group system:masters"] {
        let user = kubectl(&format!("auth whoami -o json {args}")).await.json()["status"].take();
        let expected = json!({"username": "ann", "groups": ["ml-team", "system:authenticated"]});
        assert_eq!(user["userInfo"], expected);
    }
    kubectl("get secrets").await.exits(1, "User \"ann\" cannot list resource \"secrets\"");
    kubectl("get configmaps --token root").await.exits(1, "no binding lets you use");
    kubectl("get configmaps --token system").await.exits(1, "cannot be used at a cluster");

    let mut watch = tokio::process::Command::new("kubectl");
    watch.env("HOME", shell.path("")).env("KUBECONFIG", shell.path("config"));
    watch.args(["-n", &namespace, "get", "configmaps", "--watch", "-o", "name"]);
    let mut watch = watch.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    for (name, verb) in [("a", "apply"), ("b", "apply --server-side"), ("c", "create")] {
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
        shell.write("map.json", map.to_string());
        kubectl(&format!("{verb} -f map.json")).await.ok();
        assert_eq!(lines.next_line().await.unwrap().unwrap(), format!("configmap/{name}"));
    }
    kubectl("replace -f map.json").await.ok();
    kubectl("delete configmap c").await.ok();
    assert_eq!(kubectl("get configmaps -o name").await.ok(), "configmap/a\nconfigmap/b\n");
    kubectl("create secret generic s").await.exits(1, "forbidden");
    let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
    let proxy = daemon.api.under("/regions/edge/proxy").with_token("anns-token");
    let mut events = hears_over_websocket(&proxy, &maps, "upgraded").await;

    let audited = |method: &str, path: &str| {
        let mut lines = daemon.events("change").into_iter();
        let line = lines.find(|it| it["method"] == method && it["path"] == path).unwrap();
        ["actor", "action", "region", "outcome"].map(|field| text(&line[field])).join(" ")
    };
    assert_eq!(audited("DELETE", &format!("{maps}/c")), "ann proxy edge success");
    assert_eq!(audited("POST", &maps.replace("configmaps", "secrets")), "ann proxy edge refused");

    write_secret(&daemon, "impersonator", json!({"token": "expired"}));
    eventually("it is in use", || async { !proxy.get("/version").await.is_ok() }).await;
    proxy.get("/version").await.fails(502, "refuses the token in the Region's impersonatorSecret");
    std::fs::remove_file(daemon.path("config/impersonator.json")).unwrap();
    daemon.says("/regions/edge", "waits for its impersonatorSecret").await;
    proxy.get("/version").await.fails(503, "is not in the folder");
    daemon.api.get("/regions/edge/flavors").await.ok();
    assert!(watch.try_wait().unwrap().is_none());
    watch.kill().await.unwrap();

    // An upgraded connection gets its grace, and does not hold up the stop.
    daemon.signal("TERM").await;
    daemon.logs("draining").await;
    Kube::shared().api.post(&maps, json!({"metadata": {"name": "last-words"}})).await.ok();
    while !events.next().await.unwrap().unwrap().to_text().unwrap().contains("last-words") {}
    assert!(daemon.exited().await.success());
}

#[tokio::test]
async fn a_hub_reaches_a_sites_cluster_in_a_name_of_its_own_whichever_end_dials() {
    let (mut site, namespace) = before_the_lab("peer:hub:ml-team").await;
    site.start().await;
    let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
    let mut proxies = Vec::new();
    for (mode, name) in [(SyncMode::Push, "pushed"), (SyncMode::Pull, "pulled")] {
        let mut hub = Hub::new(mode);
        admit_team(&mut hub.0, "leeds.edge");
        hub.restart().await;
        hub.peer("leeds", "hub", &site, json!({}));
        hub.0.says("/regions/leeds.edge", "\"provisioned\"").await;
        let as_admin = hub.0.api.under("/regions/leeds.edge/proxy");
        as_admin.get("/version").await.fails(403, "must list leeds.edge");
        let proxy = as_admin.with_token("anns-token");

        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let user = proxy.post(WHO_AM_I, review).await.ok()["status"]["userInfo"].take();
        let groups = ["peer:hub:ml-team", "system:authenticated"];
        assert_eq!(user, json!({"username": "peer:hub:ann", "groups": groups}));
        assert_eq!(proxy.get("/api/v1/secrets").await.status, 403);
        let mut watch = proxy
            .request(Method::GET, &format!("{maps}?watch=1&resourceVersion=0"))
            .send()
            .await
            .unwrap();
        hears_over_websocket(&proxy, &maps, name).await;
        let mut heard = String::new();
        while !heard.contains(name) {
            heard += &String::from_utf8_lossy(&watch.chunk().await.unwrap().unwrap());
        }
        let large =
            json!({"metadata": {"generateName": "large"}, "data": {"a": "x".repeat(1_000_000)}});
        assert_eq!(proxy.post(&maps, large.clone()).await.ok()["data"], large["data"]);
        drop(watch);
        let open = || site.metric("proxy_requests_open");
        eventually("the site lets go of both", || async { open().await == Some(0.0) }).await;
        proxies.push((hub, proxy));
    }
    assert!(
        site.events("change").iter().all(|line| line["actor"] == "ann" && line["hub"] == "hub")
    );

    let manifests = std::fs::read_to_string(site.path("config/edge.json")).unwrap();
    site.write("config/edge.json", manifests.replace("\"proxy\":true", "\"proxy\":false"));
    for (_hub, proxy) in proxies {
        eventually("it is withdrawn", || async { !proxy.get("/version").await.is_ok() }).await;
        proxy.get("/version").await.fails(403, "set the Region's spec.sharing.proxy");
    }
}

#[tokio::test]
async fn nothing_that_names_the_caller_is_passed_on_and_open_requests_are_bounded() {
    let echo = async |uri: axum::http::Uri, headers: HeaderMap| {
        let lines = headers.iter().map(|(name, value)| format!("{name}: {value:?}\n"));
        ([("set-cookie", "a=b"), ("x-own", "kept")], format!("{uri}\n{}", String::from_iter(lines)))
    };
    let endless = async || {
        axum::body::Body::from_stream(futures::stream::pending::<Result<String, String>>())
    };
    let chunks = || futures::stream::repeat(Ok::<_, String>("x".repeat(1 << 16)));
    let flood = axum::routing::get(async move || axum::body::Body::from_stream(chunks()));
    let cluster = axum::Router::new()
        .route("/flood", flood)
        .route("/endless", axum::routing::get(endless))
        .fallback(echo);
    let mut daemon = before(&serve(cluster).await, json!({"token": "readers"}), "impersonators");
    daemon.start().await;
    let proxy = daemon.api.under("/regions/edge/proxy").with_token("anns-token");
    eventually("it is applied", || async { proxy.get("").await.is_ok() }).await;

    let names =
        ["impersonate-user", "impersonate-uid", "impersonate-extra-a", "x-remote-user", "cookie"];
    let sly = names.into_iter().fold(proxy.clone(), |api, name| api.with(name, "sly"));
    let sly = sly.with("connection", "impersonate-user, impersonate-group");
    let sly = sly.with("sec-websocket-protocol", "base64url.bearer.authorization.k8s.io.sly, v5");
    let reply = sly.get("/a%2Fb/%20c/?q=%26&q=2").await;
    let seen = reply.text();
    assert!(
        !["sly", "anns-token", "readers", "masters"].iter().any(|it| seen.contains(it)),
        "{seen}"
    );
    for part in
        ["/a%2Fb/%20c/?q=%26&q=2\n", "user: \"ann\"", "group: \"ml-team\"", "protocol: \"v5\""]
    {
        assert_contains(&seen, part);
    }
    assert_eq!(
        (reply.header("x-own"), reply.header("content-security-policy")),
        ("kept", "sandbox")
    );
    assert!(!reply.headers.contains_key("set-cookie"));

    // A client library would resolve these itself.
    for path in ["../identities", "a/%2e%2E/b", "a%2f..%2fb"] {
        let mut stream = TcpStream::connect(daemon.root.base.replace("http://", "")).await.unwrap();
        let head = "HTTP/1.1\r\nhost: h\r\nauthorization: Bearer anns-token\r\n\r\n";
        let request = format!("GET /api/v1/regions/edge/proxy/{path} {head}");
        stream.write_all(request.as_bytes()).await.unwrap();
        let status = BufReader::new(stream).lines().next_line().await.unwrap().unwrap();
        assert_eq!(status, "HTTP/1.1 400 Bad Request", "{path}");
    }

    let mut open = Vec::new();
    for _ in 0..128 {
        let reply = proxy.request(Method::GET, "/endless").send().await.unwrap();
        open.push(reply.error_for_status().unwrap());
    }
    proxy.get("/one-more").await.fails(429, "128 requests open");
    open.pop();
    eventually("a hang-up makes room", || async { proxy.get("/one-more").await.is_ok() }).await;
    daemon.assert_keeps_none_of(["impersonators", "anns-token"].map(String::from)).await;

    // Nor does a caller that has stopped reading hold up the stop.
    let _unread = proxy.request(Method::GET, "/flood").send().await.unwrap();
    daemon.stop().await;
}
