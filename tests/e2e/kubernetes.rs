//! Kubernetes clusters as regions, on the real API server.

mod scheduler;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tokio::sync::OnceCell;

use crate::support::hub::{Hub, leading_to};
use crate::support::site::{merge, reaches};
use crate::support::*;

/// A token with the shipped role, and no other right.
pub async fn reader_token(kube: &Kube) -> String {
    static APPLIED: OnceCell<()> = OnceCell::const_new();
    APPLIED.get_or_init(|| kube.apply_example("cluster-reader")).await;
    kube.token("kube-system", "regiond-reader", &[]).await
}

/// Writes the Region `edge`, with `section` as its `spec.kubernetes`, and its Secret.
pub fn apply(daemon: &Daemon, mut section: Value, secret: Value) {
    section["kubeConfigSecret"] = json!({"name": "edge"});
    let metadata = json!({"name": "edge"});
    let region = json!({
        "apiVersion": "region.unikorn-cloud.org/v1alpha1", "kind": "Region", "metadata": metadata,
        "spec": {"provider": "kubernetes", "kubernetes": section, "sharing": {"peers": ["hub"], "proxy": true}},
    });
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": secret});
    daemon.write("config/edge.json", json!({"kind": "List", "items": [region, secret]}));
}

pub fn write_secret(daemon: &Daemon, name: &str, data: Value) {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
    daemon.write(&format!("config/{name}.json"), secret);
}

/// A Region that the lab's cluster stands behind, for other tests' daemons.
pub async fn add_edge(daemon: &Daemon) {
    let kube = Kube::shared();
    add_edge_on(daemon, &kube, &reader_token(&kube).await);
}

pub fn add_edge_on(daemon: &Daemon, kube: &Kube, token: &str) {
    let secret = json!({"token": token, "caBundle": kube.ca});
    apply(daemon, json!({"apiEndpoint": kube.api.base}), secret);
}

fn kubeconfig(kube: &Kube, user: Value) -> Value {
    let mut config = kube.kubeconfig("");
    config["clusters"][0]["cluster"] =
        json!({"server": kube.api.base, "certificate-authority-data": STANDARD.encode(&kube.ca)});
    config["users"][0]["user"] = user;
    json!({"kubeconfig": config.to_string()})
}

pub fn gpu_node(name: &str, zone: &str) -> Value {
    let amounts = json!({"cpu": "64", "memory": "512Gi", "pods": "110", "nvidia.com/gpu": "8"});
    json!({
        "metadata": {"name": name, "labels": {
            "nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3",
            "kubernetes.region.unikorn-cloud.org/node-class": "big",
            "topology.kubernetes.io/region": "uk",
            "topology.kubernetes.io/zone": zone,
        }},
        "status": {"capacity": amounts, "allocatable": amounts, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

fn container(name: &str, limits: Value) -> Value {
    json!({"name": name, "image": "i", "resources": {"limits": limits}})
}

fn pod(name: &str, node: &str, limits: Value) -> Value {
    json!({"metadata": {"name": name}, "spec": {"nodeName": node, "containers": [container("a", limits)]}})
}

/// The one test that puts nodes and pods in the shared lab.
#[tokio::test]
async fn what_fits_is_counted_node_by_node_and_follows_the_watches() {
    let kube = Kube::shared();
    let (nodes, pods) =
        (kube.api.under("/api/v1/nodes"), kube.api.under("/api/v1/namespaces/default/pods"));
    pods.delete("?gracePeriodSeconds=0").await.ok();
    nodes.delete("").await.ok();
    for name in (0..8).map(|index| format!("busy-{index}")) {
        nodes.post("", gpu_node(&name, "a")).await.ok();
        pods.post("", pod(&name, &name, json!({"cpu": "60", "nvidia.com/gpu": "7"}))).await.ok();
    }
    let mut closed = ["cordoned", "tainted", "down"].map(|name| gpu_node(name, "b"));
    closed[0]["spec"] = json!({"unschedulable": true});
    closed[1]["spec"] = json!({"taints": [{"key": "reserved", "effect": "NoSchedule"}]});
    closed[2]["status"]["conditions"][0]["status"] = "Unknown".into();
    for node in closed {
        nodes.post("", node).await.ok();
    }
    let mut waiting = pod("waiting", "", json!({"cpu": "500m", "memory": "1Gi"}));
    waiting["spec"]["initContainers"] =
        json!([container("side", json!({"cpu": "1"})), container("init", json!({"cpu": "2"}))]);
    waiting["spec"]["initContainers"][0]["restartPolicy"] = "Always".into();
    waiting["spec"]["resources"] = json!({"requests": {"memory": "3Gi"}});
    pods.post("", waiting).await.ok();

    // Only the watches can bring a change in.
    let mut daemon = Daemon::standalone(&["--refresh-interval=1h"]);
    let token = reader_token(&kube).await;
    apply(&daemon, json!({}), kubeconfig(&kube, json!({"token": token})));
    daemon.start().await;
    let region = daemon.says("/regions/edge", "provisioned").await;
    let (api, cluster) = (daemon.api.under("/regions/edge"), &region["status"]["cluster"]);
    let system = kube.api.get("/api/v1/namespaces/kube-system").await.ok();
    assert_eq!((&region["spec"]["type"], &cluster["region"]), (&json!("kubernetes"), &json!("uk")));
    assert_eq!(cluster["id"], system["metadata"]["uid"]);
    assert_eq!(cluster["version"], kube.api.get("/version").await.ok()["gitVersion"]);
    assert!(
        ["v1", "apps/v1"].iter().all(|it| cluster["apis"].as_array().unwrap().contains(&json!(it)))
    );

    let id = "64c-512g-8xnvidia-h100-80gb-hbm3";
    let capacity = api.get("/capacity").await.ok();
    assert_eq!(
        (&capacity["nodes"], &capacity["zones"]),
        (&json!({"total": 11, "ready": 10, "uncounted": 0}), &json!(["a", "b"]))
    );
    let message = "1 more are idle, with taints such as reserved:NoSchedule";
    assert_eq!(capacity["flavors"], json!([{"id": id, "free": 0, "message": message}]));
    let totals = |name| {
        ["allocatable", "allocated", "allocating"]
            .map(|it| capacity["resources"][it][name].as_f64().unwrap())
    };
    assert_eq!([totals("cpu"), totals("nvidia.com/gpu")], [[704.0, 480.0, 3.0], [88.0, 56.0, 0.0]]);
    assert_eq!(totals("memory")[2], f64::from(3u32 << 30));
    let grades: Vec<&Value> =
        capacity["grades"].as_array().unwrap().iter().map(|it| &it["count"]).collect();
    assert_eq!(json!(grades), json!([0, 0, 0, 8, 0, 0, 0, 1, 0]));
    let gpu = json!({"count": 8, "vendor": "nvidia", "model": "H100"});
    assert_eq!(api.get("/flavors?gpuModel=h100").await.ok()[0]["spec"]["gpu"], gpu);
    assert_eq!(daemon.metric("cluster_nodes{region=\"edge\",ready=\"true\"}").await, Some(10.0));

    let fits = async |needs: Value, tolerations: Value| {
        let request = json!({"replicas": 1000, "needs": needs, "tolerations": tolerations});
        1000 - daemon.api.post("/placements", request).await.ok()["unplaced"].as_u64().unwrap()
    };
    let whole = || json!({"gpus": 8, "gpuModel": "H100"});
    for (needs, expected) in [
        (whole(), 0),
        (json!({"gpus": 1}), 8),
        (json!({"gpuModel": "A100"}), 0),
        (json!({"cpus": 1.5}), 16),
        (json!({"memory": 200}), 16),
        (json!({}), 8 * 109),
        (json!({"kubernetes": "1.2"}), 0),
    ] {
        assert_eq!(fits(needs.clone(), json!([])).await, expected, "{needs}");
    }
    assert_eq!(
        fits(whole(), json!([{"key": "reserved", "effect": "", "tolerationSeconds": 300}])).await,
        1
    );
    for (needs, reason) in [
        (whole(), "tainted"),
        (json!({"gpuModel": "A100"}), "no_flavor"),
        (json!({"gpus": 9}), "no_capacity"),
    ] {
        let plan = daemon.api.post("/placements", json!({"replicas": 1, "needs": needs})).await;
        assert_eq!(plan.ok()["skipped"][0]["reason"], reason);
    }

    merge(&pods, "/busy-0/status", json!({"status": {"phase": "Succeeded"}})).await.ok();
    pods.delete("/busy-1?gracePeriodSeconds=0").await.ok();
    merge(&nodes, "/cordoned", json!({"spec": {"unschedulable": false}})).await.ok();
    let mut agent = pod("agent", "cordoned", json!({"cpu": "100m"}));
    agent["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1"}]);
    pods.post("", agent).await.ok();
    daemon.says("/regions/edge/capacity", "\"cpu\":360.1").await;
    daemon.says("/regions/edge/capacity", "\"free\":3,\"zones\":[\"a\",\"b\"]").await;
    assert_eq!(fits(whole(), json!([])).await, 3);

    let big = json!({
        "id": "big", "name": "Big", "cpu": {"count": 64}, "memory": "512Gi", "disk": "2T",
        "gpu": {"vendor": "NVIDIA", "model": "Hopper", "physicalCount": 8},
    });
    let classes = json!({"nodes": [big, {"id": "small", "cpu": 4, "memory": "16Gi"}]});
    apply(&daemon, classes, kubeconfig(&kube, json!({"token": token})));
    let flavors = daemon.says("/regions/edge/flavors", "Big").await;
    assert_eq!(
        (names(&flavors), &flavors[1]["spec"]["disk"]),
        (vec!["small".into(), "Big".into()], &json!(2000))
    );
    assert_eq!(fits(json!({"gpus": 8, "gpuModel": "hopper"}), json!([])).await, 3);
    let mut shell = Shell::new();
    shell.export("REGIOND_URL", &daemon.root.base);
    let shown =
        shell.regiond("capacity").await.ok().split_whitespace().collect::<Vec<_>>().join(" ");
    for part in ["10 ready of 11", "small 0 0 - Big 8 3 a,b", "nvidia.com/gpu 88 42 0"] {
        assert_contains(&shown, part);
    }
    shell
        .regiond(&format!("check --config {}", daemon.path("config").display()))
        .await
        .exits(1, "no node has the class \"small\"");

    api.get("/images").await.fails(404, "that provider has no images");
    for reply in [
        api.get("/identities").await,
        api.post("/identities", json!({})).await,
        api.get("/drift").await,
    ] {
        reply.fails(404, "that provider has no identities");
    }
    for path in ["", "/capacity?pools=true", "/flavors", "/exclusions"] {
        assert!(!api.get(path).await.ok().to_string().contains(&token));
    }
    daemon.assert_keeps_none_of([token]).await;

    // A hub counts node by node too.
    daemon.stop().await;
    daemon.write("tokens.csv", "hub-token,hub,1,regiond:peer");
    daemon.args.push("--token-file=tokens.csv".into());
    let (hub, ()) = tokio::join!(Hub::start(), daemon.start());
    hub.apply("site", "hub-token", leading_to(&daemon));
    hub.0.says("/regions/site.edge", "provisioned").await;
    let plan = hub.0.api.post("/placements", json!({"replicas": 5, "needs": whole()})).await.ok();
    assert_eq!(
        plan["allocations"],
        json!([{"region": "site.edge", "replicas": 3, "uncertain": 0, "capacityKnown": true}])
    );
}

#[tokio::test]
async fn each_state_of_health_is_told_apart() {
    let (kube, tunnel) = (Kube::shared(), Tunnel::start("http").await);
    let mut daemon = Daemon::standalone(&["--refresh-interval=300ms", "--health-threshold=1s"]);
    let with_token = |daemon: &Daemon, token: &str| {
        let section = json!({"apiEndpoint": kube.api.base, "proxyURL": tunnel.url});
        apply(daemon, section, json!({"token": format!("{token}\n"), "caBundle": kube.ca}));
    };
    with_token(&daemon, "not-a-token");
    daemon.start().await;
    let becomes = async |state: &str, cause: &str| {
        let health = || async { daemon.api.get("/regions/edge").await.json["status"].take() };
        eventually(&format!("it is {state}: {cause}"), || async {
            let health = &health().await["health"];
            health["state"] == state && health["message"].to_string().contains(cause)
        })
        .await;
        health().await
    };
    becomes("credentialsRefused", "answered 401").await;
    with_token(&daemon, &kube.token("default", "powerless", &[]).await);
    becomes("credentialsRefused", "bind the role regiond-reader").await;
    with_token(&daemon, &reader_token(&kube).await);
    let ready = becomes("ready", "").await;
    assert!(tunnel.was_used() && ready.get("taints").is_none());

    tunnel.cut();
    let cut_off = becomes("unreachable", "cannot be reached").await;
    assert_eq!(
        cut_off["taints"],
        json!([{"key": "region.unikorn-cloud.org/unreachable", "effect": "NoSchedule"}])
    );
    assert!(
        text(&cut_off["health"]["lastTransitionTime"])
            > text(&ready["health"]["lastTransitionTime"])
    );
    assert_eq!(
        daemon.api.post("/placements", json!({"replicas": 1})).await.ok()["skipped"][0]["reason"],
        "tainted"
    );
    tunnel.mend();
    becomes("ready", "").await;

    let socks = Tunnel::start("socks5").await;
    socks.cut();
    let section = json!({"apiEndpoint": kube.api.base, "proxyURL": socks.url});
    apply(&daemon, section, json!({"token": reader_token(&kube).await, "caBundle": kube.ca}));
    becomes("unreachable", "cannot be reached").await;
    socks.mend();
    becomes("ready", "").await;

    apply(&daemon, json!({}), json!({"kubconfig": "a slip"}));
    becomes("unknown", "needs the key kubeconfig").await;
    daemon.api.get("/regions/edge/flavors").await.ok();

    // The real server fails only with its etcd, which the other tests need.
    let failing = async || {
        (reqwest::StatusCode::SERVICE_UNAVAILABLE, "[+]ping ok\n[-]etcd failed: the-token")
    };
    let server = serve(axum::Router::new().fallback(failing)).await;
    apply(&daemon, json!({"apiEndpoint": server}), json!({"token": "the-token"}));
    becomes("unhealthy", "answered 503 for /readyz: [-]etcd failed: ***").await;

    let endless =
        json!({"gitVersion": "v1", "groups": [], "items": [], "metadata": {"continue": "more"}});
    let server = serve(axum::Router::new().fallback(async || axum::Json(endless))).await;
    apply(&daemon, json!({"apiEndpoint": server}), json!({"token": "the-token"}));
    becomes("unhealthy", "repeats a page of its nodes").await;

    let marker = daemon.path("ran");
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/touch", "args": [marker]});
    apply(&daemon, json!({}), kubeconfig(&kube, json!({"exec": exec})));
    becomes("unknown", "exec runs a command").await;
    assert!(!marker.exists());
}

#[tokio::test]
async fn a_region_resource_reaches_its_cluster_by_a_client_certificate() {
    let site = Site::install(Kube::shared(), json!({})).await;
    let (kube, shell) = (&site.kube, Shell::new());
    reader_token(kube).await;
    let ca = kube.setting("KUBE_LAB_CA");
    let request = format!(
        "req -x509 -config /dev/null -nodes -newkey rsa:2048 -keyout key -out cert -CA {ca} -CAkey {} \
         -subj /CN=system:serviceaccount:kube-system:regiond-reader -addext extendedKeyUsage=clientAuth",
        ca.replace("ca.crt", "ca.key")
    );
    shell.run("openssl", &request).await.ok();
    let [certificate, key] = ["cert", "key"].map(|file| STANDARD.encode(shell.read(file)));
    let secret =
        kubeconfig(kube, json!({"client-certificate-data": certificate, "client-key-data": key}));
    site.secrets.post("", json!({"metadata": {"name": "edge"}, "stringData": secret})).await.ok();
    let nodes = json!([{"id": "a", "cpu": 4, "memory": "16Gi"}, {"id": "b", "cpu": {"count": 8}, "memory": "32Gi"}]);
    let taints = json!([{"key": "maintenance", "effect": "NoSchedule"}]);
    let region = json!({
        "apiVersion": "region.unikorn-cloud.org/v1alpha1", "kind": "Region", "metadata": {"name": "edge"},
        "spec": {"provider": "kubernetes", "kubernetes": {"kubeConfigSecret": {"name": "edge"}, "nodes": nodes}, "taints": taints},
    });
    site.regions.post("", region).await.ok();

    let _daemon = site.replica().await;
    let status = reaches(&site.regions, "edge", "Provisioned", "").await["status"].take();
    let system = kube.api.get("/api/v1/namespaces/kube-system").await.ok();
    assert_eq!(status["clusterID"], system["metadata"]["uid"]);
    assert_eq!(
        json!([status["conditions"][1]["reason"], status["flavors"], status["taints"]]),
        json!(["Ready", 2, taints])
    );
}

#[tokio::test]
async fn a_kubeconfig_may_pin_the_servers_own_certificate() {
    let kube = Kube::shared();
    let own = std::path::Path::new(kube.setting("KUBE_LAB_CA")).with_file_name("tls.crt");
    let mut pinned = kube.clone();
    pinned.ca = std::fs::read_to_string(own).unwrap();
    let mut daemon = Daemon::standalone(&[]);
    apply(&daemon, json!({}), kubeconfig(&pinned, json!({"token": reader_token(&kube).await})));
    daemon.start().await;
    daemon.says("/regions/edge", "\"provisioned\"").await;
}
