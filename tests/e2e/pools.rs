//! HTCondor pools, on the real API server, controller manager and scheduler, with only the chart's
//! rights. `make check-interop` runs what is inside the pods.

use std::collections::BTreeMap;

use crate::kubernetes::{add_edge_on, gpu_node};
use crate::support::kube::OwnLab;
use crate::support::rig::decode;
use crate::support::site::{merge, reaches};
use crate::support::team::{GROUP, Team};
use crate::support::*;

const H100: &str = "64c-512g-8xnvidia-h100-80gb-hbm3";
const L4: &str = "64c-512g-8xnvidia-l4";
const PASSWORD: &str = "a-password-of-the-operators";

/// The namespace `red`, as its team and as the cluster's administrator.
struct Red {
    kube: Kube,
    team: Team,
    pools: Api,
    pods: Api,
}

impl Red {
    async fn create(&self, name: &str, spec: Value) {
        let pool = json!({"apiVersion": &GROUP[6..], "kind": "HTCondor", "metadata": {"name": name}, "spec": spec});
        eventually("the team may write pools", || async { self.pools.get("").await.is_ok() }).await;
        self.pools.post("", pool).await.ok();
    }

    async fn kubectl(&self, args: &str) -> String {
        output(self.kube.tool("kubectl").args(["-n", "red"]).args(args.split(' '))).await
    }

    /// The node of each pod whose name has `part`.
    async fn nodes(&self, part: &str) -> BTreeMap<String, String> {
        let place = |pod: &Value| {
            (text(&pod["metadata"]["name"]), pod["spec"]["nodeName"].as_str().unwrap_or("").into())
        };
        let pods = self.pods.list("", "items").await;
        pods.iter().map(place).filter(|(name, _)| name.contains(part)).collect()
    }

    async fn is_gone(&self, pool: &str) {
        let all = "htcondors,statefulsets,pods,services,configmaps,secrets,pvc,networkpolicies";
        let names = format!("get {all} -o name");
        eventually("its objects go", || async { !self.kubectl(&names).await.contains(pool) }).await;
    }
}

/// Stands in for the kubelets. A pod that is marked `busy` takes its time to go.
async fn run_pods(pods: Api) {
    loop {
        for pod in
            pods.list("", "items").await.iter().filter(|it| !it["spec"]["nodeName"].is_null())
        {
            let (path, metadata) =
                (format!("/{}", text(&pod["metadata"]["name"])), &pod["metadata"]);
            let grace = metadata["deletionGracePeriodSeconds"].as_u64();
            if grace.is_some_and(|grace| grace <= 30 || metadata["labels"]["busy"].is_null()) {
                pods.delete(&format!("{path}?gracePeriodSeconds=0")).await;
            } else if pod["status"]["phase"] == "Pending" {
                let ready = json!({"type": "Ready", "status": "True"});
                let status = json!({"status": {"phase": "Running", "conditions": [ready]}});
                merge(&pods, &format!("{path}/status"), status).await;
            }
        }
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    }
}

async fn add_hardware(kube: &Kube) {
    for name in ["h100-a", "h100-b", "h100-c", "l4-a", "l4-b", "plain"] {
        let mut node = gpu_node(name, "a");
        node["metadata"]["labels"]["kubernetes.io/hostname"] = name.into();
        if name.starts_with("l4") {
            node["metadata"]["labels"]["nvidia.com/gpu.product"] = "NVIDIA-L4".into();
        }
        node["spec"]["taints"] = json!([{"key": "sku", "value": "gpu", "effect": "NoSchedule"}]);
        if name == "plain" {
            let amounts = json!({"cpu": "32", "memory": "64Gi", "pods": "110"});
            node = json!({"metadata": {"name": name}, "status": {"capacity": amounts, "conditions": node["status"]["conditions"]}});
        }
        kube.api.post("/api/v1/nodes", node).await.ok();
        let spec = json!({"capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/none"}});
        let volume = json!({"metadata": {"name": name}, "spec": spec});
        kube.api.post("/api/v1/persistentvolumes", volume).await.ok();
    }
}

#[tokio::test]
async fn a_pool_becomes_pods_on_the_right_gpus_and_follows_its_resource() {
    let (_lab, kube) = OwnLab::start(6).await;
    let (team, ..) = tokio::join!(
        Team::new(&kube, "red"),
        add_hardware(&kube),
        kube.apply_example("cluster-reader")
    );
    let limits = json!({"gpus": {"H100": 32, "L4": 4}});
    let organization = json!({"name": "red", "spec": {"namespaces": ["red"], "limits": limits}});
    let values = json!({"htcondor": {"enabled": true}, "organizations": [organization]});
    let site = Site::install(kube.clone(), values).await;
    let _plane = (kube.controller_manager(), kube.component("kube-scheduler", &[]));
    let token = kube.token("kube-system", "regiond-reader", &[]).await;
    let secret =
        json!({"metadata": {"name": "home"}, "stringData": {"token": token, "caBundle": kube.ca}});
    site.secrets.post("", secret).await.ok();
    let section = json!({"apiEndpoint": kube.api.base, "kubeConfigSecret": {"name": "home"}});
    let region = json!({"apiVersion": &GROUP[6..], "kind": "Region", "metadata": {"name": "home"}, "spec": {"provider": "kubernetes", "kubernetes": section}});
    site.regions.post("", region).await.ok();
    let daemon = site.replica().await;
    daemon.says("/regions/home/flavors", L4).await;
    let pools = team.root.under(&format!("{GROUP}/namespaces/red/htcondors"));
    let red = Red { pods: kube.api.under("/api/v1/namespaces/red/pods"), kube, team, pools };
    let _kubelets = tokio::spawn(run_pods(red.pods.clone()));

    let big = json!({"size": 3, "interactive": true, "config": {"password": PASSWORD}, "execute": {"flavor": H100}});
    red.create("big", big).await;
    let two = json!({"flavor": L4, "resources": {"limits": {"nvidia.com/gpu": 2}}});
    red.create("small", json!({"size": 3, "submit": {"command": "exit 3"}, "execute": two})).await;
    let big = reaches(&red.pools, "big", "Provisioned", "2 of 2 workers").await;
    reaches(&red.pools, "small", "Provisioned", "2 of 2 workers").await;
    for (pod, node) in red.nodes("").await {
        let expected = match pod.rsplit_once('-').unwrap().0 {
            "big-execute" => "h100",
            "small-execute" => "l4",
            _ => "plain",
        };
        assert!(node.starts_with(expected), "{pod} is on {node}");
    }
    assert_eq!((&big["status"]["readyWorkers"], &big["status"]["workers"]), (&2.into(), &2.into()));
    assert_contains(&text(&big["status"]["warnings"][0]), "config.password is not needed");
    daemon.says("/organizations/red", r#""gpusInUse":{"H100":16}"#).await;
    let counted = || daemon.metric("organization_pools{organization=\"red\"}");
    eventually("both pools are counted", || async { counted().await == Some(2.0) }).await;

    scaling_keeps_to_the_limit_and_lets_a_worker_finish(&red).await;
    edits_reach_the_pods_and_keep_the_key(&red).await;
    a_pool_takes_over_nothing_of_anothers(&red).await;
    a_pool_ends_with_its_command_or_at_its_deadline(&red).await;

    let rest = "get statefulsets,pods,configmaps,services,events.events.k8s.io -o json";
    assert!(!red.kubectl(rest).await.contains(PASSWORD));
    red.kubectl("label pod big-execute-0 busy=yes").await;
    red.pools.delete("/big").await.ok();
    red.is_gone("big").await;
    assert_contains(&red.kubectl("get pvc").await, "small-submit");
    assert!(!daemon.log().contains(PASSWORD));
    assert!(!daemon.log().contains("API answered 403"), "a right is missing");

    // Workers that a pool leaves behind still count.
    let eight = json!({"size": 2, "interactive": true, "execute": {"flavor": H100}});
    red.create("left", eight.clone()).await;
    red.create("last", eight).await;
    reaches(&red.pools, "left", "Provisioned", "").await;
    reaches(&red.pools, "last", "Provisioned", "").await;
    red.kubectl("delete htcondor left --cascade=orphan").await;
    assert_contains(&daemon.api.get("/organizations/red").await.text(), "the pool red/left");
    // A pool can be deleted after regiond has lost its rights in the namespace.
    red.kubectl(&format!("delete rolebinding regiond-{}-pools-objects", site.namespace)).await;
    red.pools.delete("/last").await.ok();
    red.is_gone("last").await;

    site.in_turn_of("red", pools_that_wait_leave_the_controller_free(&red)).await;
}

async fn scaling_keeps_to_the_limit_and_lets_a_worker_finish(red: &Red) {
    red.kubectl("scale htcondor big --replicas 5").await;
    reaches(&red.pools, "big", "NoRoom", "no room for 1 of 4 workers").await;
    red.kubectl("scale htcondor big --replicas 6").await;
    reaches(&red.pools, "big", "LimitReached", "H100").await;
    assert_eq!(red.nodes("big-execute").await.len(), 4);
    red.kubectl("scale htcondor big --replicas 3").await;
    reaches(&red.pools, "big", "Provisioned", "2 of 2 workers").await;

    // The GPUs of a worker that is finishing its jobs are not yet free for another pool.
    red.kubectl("label pod small-execute-1 busy=yes").await;
    red.kubectl("scale htcondor small --replicas 2").await;
    reaches(&red.pools, "small", "Provisioned", "1 of 1 workers").await;
    let grace = async || {
        red.pods.get("/small-execute-1").await.ok()["metadata"]["deletionGracePeriodSeconds"].take()
    };
    eventually("it has a week to go", || async { grace().await == 7 * 24 * 3600 }).await;
    let one = json!({"flavor": L4, "resources": {"limits": {"nvidia.com/gpu": 1}}});
    red.create("late", json!({"size": 2, "interactive": true, "execute": one})).await;
    reaches(&red.pools, "late", "LimitReached", "L4").await;
    assert_eq!(red.nodes("late").await.len(), 0);
    red.kubectl("label pod small-execute-1 busy-").await;
    reaches(&red.pools, "late", "Provisioned", "1 of 1 workers").await;
}

async fn edits_reach_the_pods_and_keep_the_key(red: &Red) {
    let secret = async || red.team.secrets.get("/big-manager").await.ok()["data"].take();
    let before = secret().await;
    assert_eq!(decode(&before["password"]), PASSWORD);
    assert_ne!(red.team.secrets.get("/small-manager").await.ok()["data"]["POOL"], before["POOL"]);
    // The last worker has no room, which must not hold up the others.
    merge(&red.pools, "/big", json!({"spec": {"size": 5}})).await.ok();
    reaches(&red.pools, "big", "NoRoom", "").await;
    merge(&red.pools, "/big", json!({"spec": {"execute": {"image": "ours:2"}}})).await.ok();
    let images = "get pods big-execute-0 big-execute-1 --ignore-not-found -o jsonpath={..image}";
    eventually("the workers are replaced", || async {
        red.kubectl(images).await == "ours:2 ours:2"
    })
    .await;

    red.kubectl("delete statefulset big-manager").await;
    let set = "get statefulset big-manager --ignore-not-found";
    eventually("it is put back", || async { !red.kubectl(set).await.is_empty() }).await;

    // Of an edit that is wrong, only a smaller size applies.
    merge(&red.pools, "/big", json!({"spec": {"size": 3, "execute": {"flavor": "h200"}}}))
        .await
        .ok();
    reaches(&red.pools, "big", "Errored", H100).await;
    eventually("it shrinks", || async { red.nodes("big-execute").await.len() == 2 }).await;
    let refused =
        json!({"storage": {"size": "1Gi"}, "execute": {"flavor": H100, "command": "new"}});
    merge(&red.pools, "/big", json!({"spec": refused})).await.ok();
    reaches(&red.pools, "big", "Errored", "is invalid").await;
    assert_eq!(red.kubectl("get configmap big-execute -o jsonpath={.data.command}").await, "");
    assert_eq!(red.kubectl(images).await, "ours:2 ours:2");
    merge(&red.pools, "/big", json!({"spec": {"storage": null}})).await.ok();
    reaches(&red.pools, "big", "Provisioned", "2 of 2 workers").await;
    assert_eq!(secret().await, before);
}

async fn a_pool_takes_over_nothing_of_anothers(red: &Red) {
    let secret = json!({"metadata": {"name": "db-submit"}, "stringData": {"token": "theirs"}});
    red.team.secrets.post("", secret).await.ok();
    red.create("db", json!({"size": 1, "interactive": true})).await;
    reaches(&red.pools, "db", "Errored", "the Secret db-submit exists").await;
    assert_eq!(red.nodes("db-").await.len(), 0);
    red.pools.delete("/db").await.ok();
    eventually("it goes", || async { red.pools.get("/db").await.status == 404 }).await;
    assert_eq!(decode(&red.team.secrets.get("/db-submit").await.ok()["data"]["token"]), "theirs");

    // The namespace allows no privileged pod, so neither does a pool in it.
    let privileged =
        json!({"size": 1, "interactive": true, "securityContext": {"privileged": true}});
    red.create("root", privileged).await;
    let events = "events --for statefulset/root-manager";
    eventually("it is refused", || async { red.kubectl(events).await.contains("PodSecurity") })
        .await;
    assert_eq!(red.nodes("root-").await.len(), 0);
}

async fn pools_that_wait_leave_the_controller_free(red: &Red) {
    let with = |gpus: u32| {
        let execute = json!({"flavor": H100, "resources": {"limits": {"nvidia.com/gpu": gpus}}});
        json!({"size": 6, "interactive": true, "execute": execute})
    };
    // One that cannot fit is told so without the turn.
    red.create("greedy", with(8)).await;
    reaches(&red.pools, "greedy", "LimitReached", "H100").await;
    for number in 0..10 {
        red.create(&format!("waiting{number}"), with(1)).await;
    }
    red.pools.delete("/greedy").await.ok();
    eventually("it goes", || async { red.pools.get("/greedy").await.status == 404 }).await;
    assert_eq!(red.nodes("waiting").await.len(), 0);
    for number in 0..10 {
        red.pools.delete(&format!("/waiting{number}")).await.ok();
    }
}

async fn a_pool_ends_with_its_command_or_at_its_deadline(red: &Red) {
    let ended = json!({"terminated": {"exitCode": 0, "message": "the command ended with 3\n"}});
    let container = json!({"name": "submit", "lastState": ended, "image": "i", "imageID": "i", "ready": false, "restartCount": 1});
    let status = json!({"status": {"containerStatuses": [container]}});
    merge(&red.pods, "/small-submit-0/status", status).await.ok();
    merge(&red.pools, "/late", json!({"spec": {"deadlineSeconds": 1}})).await.ok();
    for (name, outcome, code) in
        [("small", "Failed", json!(3)), ("late", "DeadlineExceeded", Value::Null)]
    {
        let status = reaches(&red.pools, name, "Ended", "").await["status"].take();
        assert_eq!((&status["outcome"], &status["exitCode"]), (&json!(outcome), &code));
        eventually("its pods go", || async { red.nodes(name).await.is_empty() }).await;
    }
    red.kubectl("wait htcondor/small --for condition=Finished --timeout 0").await;
}

#[tokio::test]
async fn the_command_prints_objects_for_the_operators_manifest_that_a_cluster_takes() {
    let (kube, namespace, mut shell) = (Kube::shared(), unique("team"), Shell::new());
    kube.namespace(&namespace).await;
    let mut pool = json!({
        "apiVersion": "flux-framework.org/v1alpha1", "kind": "HTCondor",
        "metadata": {"name": "old", "namespace": namespace},
        "spec": {"size": 2, "interactive": true, "config": {"password": PASSWORD}},
    });
    shell.write("pool.yaml", pool.to_string());
    let printed = shell.regiond("pool manifests pool.yaml").await;
    assert_contains(&printed.err, "config.password is not needed");
    assert!(!printed.err.contains(PASSWORD) && !printed.out.contains(PASSWORD));
    shell.write("objects.yaml", printed.ok());
    // The profile's warnings would be errors.
    let apply = ["apply", "--warnings-as-errors", "-f"];
    let made = output(kube.tool("kubectl").args(apply).arg(shell.path("objects.yaml"))).await;
    assert_eq!(made.matches(" created").count(), 13);
    assert!(
        !shell.regiond("pool manifests pool.yaml --no-secrets").await.ok().contains("Secret\n")
    );

    pool["spec"]["execute"] = json!({"flavor": "declared"});
    shell.write("pool.yaml", pool.to_string());
    let mut daemon = Daemon::standalone(&[]);
    add_edge_on(&daemon, &kube, &crate::kubernetes::reader_token(&kube).await);
    daemon.start().await;
    daemon.says("/regions/edge/capacity", "flavors").await;
    shell.export("REGIOND_URL", &daemon.root.base);
    shell.regiond("pool manifests pool.yaml").await.exits(1, "spec.execute.flavor \"declared\" is");
}
