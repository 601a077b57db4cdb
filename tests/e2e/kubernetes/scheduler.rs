//! Plans, held against the pods that the real kube-scheduler binds.

use fastrand::Rng;

use super::*;
use crate::support::kube::OwnLab;

const DRA: &str = "/apis/resource.k8s.io/v1";
const DRIVER: &str = "gpu.nvidia.com";
const SLICE: &str = "nvidia.com/mig-3g.20gb";

/// A lab with a scheduler, and a daemon that has it as the Region `edge`.
struct Cluster {
    kube: Kube,
    daemon: Daemon,
    pods: Api,
    _scheduler: tokio::process::Child,
    _lab: OwnLab,
}

/// What a pod asks for, beside CPUs and memory.
#[derive(Clone, Copy, Debug)]
enum Gpus {
    None,
    /// A resource, on nodes with this product.
    Plugin(&'static str, &'static str),
    Claimed,
}

impl Cluster {
    async fn start(slot: u16) -> Self {
        let (lab, kube) = OwnLab::start(slot).await;
        let scheduler = kube.component("kube-scheduler", &[]);
        kube.apply_example("cluster-reader").await;
        let class = json!({"metadata": {"name": DRIVER}, "spec": {}});
        kube.api.post(&format!("{DRA}/deviceclasses"), class).await.ok();
        let mut daemon = Daemon::standalone(&["--refresh-interval=1h"]);
        add_edge_on(&daemon, &kube, &kube.token("kube-system", "regiond-reader", &[]).await);
        daemon.start().await;
        let pods = kube.api.under("/api/v1/namespaces/default/pods");
        Self { kube, daemon, pods, _scheduler: scheduler, _lab: lab }
    }

    async fn add_node(&self, name: &str, labels: Value, mut amounts: Value, spec: Value) {
        for (resource, amount) in [("cpu", "16"), ("memory", "64Gi"), ("pods", "9")] {
            amounts.as_object_mut().unwrap().entry(resource).or_insert(amount.into());
        }
        let status = json!({"capacity": amounts, "allocatable": amounts, "conditions": [{"type": "Ready", "status": "True"}]});
        let node =
            json!({"metadata": {"name": name, "labels": labels}, "spec": spec, "status": status});
        self.kube.api.post("/api/v1/nodes", node).await.ok();
    }

    async fn add_slice(&self, node: &str, product: &str, count: u64) {
        let device = |index| json!({"name": format!("gpu-{index}"), "attributes": {"productName": {"string": product}}});
        let spec = json!({
            "driver": DRIVER, "nodeName": node, "devices": (0..count).map(device).collect::<Value>(),
            "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
        });
        let slice = json!({"metadata": {"name": node}, "spec": spec});
        self.kube.api.post(&format!("{DRA}/resourceslices"), slice).await.ok();
    }

    /// Makes `count` pods like `spec`, and returns how many the scheduler binds. The rest are deleted.
    async fn schedule(&self, mut spec: Value, (gpus, each): (Gpus, u64), count: u64) -> u64 {
        let batch = unique("pod");
        for index in 0..count {
            let name = format!("{batch}-{index}");
            let resources = &mut spec["containers"][0]["resources"];
            match gpus {
                Gpus::None => {}
                Gpus::Plugin(resource, product) => {
                    resources["limits"][resource] = each.to_string().into();
                    spec["nodeSelector"]["nvidia.com/gpu.product"] = product.into();
                }
                Gpus::Claimed => {
                    resources["claims"] = json!([{"name": "gpus"}]);
                    spec["resourceClaims"] = json!([{"name": "gpus", "resourceClaimName": name}]);
                    let request = json!({"name": "gpus", "exactly": {"deviceClassName": DRIVER, "count": each}});
                    let claim = json!({"metadata": {"name": name}, "spec": {"devices": {"requests": [request]}}});
                    self.kube
                        .api
                        .post(&format!("{DRA}/namespaces/default/resourceclaims"), claim)
                        .await
                        .ok();
                }
            }
            let metadata = json!({"name": name, "labels": {"batch": batch}});
            self.pods.post("", json!({"metadata": metadata, "spec": spec})).await.ok();
        }
        let selector = format!("?labelSelector=batch={batch}");
        let is_bound = |pod: &&Value| pod["spec"]["nodeName"].is_string();
        // The scheduler may see a pod before its node or its claim, and then tries it again.
        let mut quiet_since = (0, std::time::Instant::now());
        loop {
            let pods = self.pods.list(&selector, "items").await;
            let bound = pods.iter().filter(is_bound).count() as u64;
            let is_refused =
                |pod: &&Value| pod["status"]["conditions"][0]["reason"] == "Unschedulable";
            let judged = bound + pods.iter().filter(is_refused).count() as u64;
            if bound != quiet_since.0 || judged < count {
                quiet_since = (bound, std::time::Instant::now());
            } else if bound == count || quiet_since.1.elapsed().as_millis() > 1500 {
                self.pods.delete(&format!("{selector}&fieldSelector=spec.nodeName=")).await.ok();
                return bound;
            }
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    }

    /// The capacity, once the daemon has seen so many nodes, pods, and claimed devices of so many.
    async fn capacity(&self, expected: [u64; 4]) -> Value {
        let read = async || self.daemon.api.get("/regions/edge/capacity").await.json;
        eventually(&format!("the daemon has seen {expected:?}"), || async {
            let capacity = read().await;
            let total = |state: &str, start: &str| {
                let all = capacity["resources"][state].as_object().into_iter().flatten();
                all.filter(|it| it.0.starts_with(start))
                    .map(|it| it.1.as_f64().unwrap() as u64)
                    .sum()
            };
            let nodes = capacity["nodes"]["total"].as_u64().unwrap_or(u64::MAX);
            [
                nodes,
                total("allocated", "pods"),
                total("allocated", DRIVER),
                total("allocatable", DRIVER),
            ] == expected
        })
        .await;
        read().await
    }

    async fn fits(&self, needs: &Value, tolerations: &Value) -> u64 {
        let request = json!({"replicas": 1000, "needs": needs, "tolerations": tolerations});
        let plan = self.daemon.api.post("/placements", request).await.ok();
        assert_eq!(plan["uncertain"], 0);
        1000 - plan["unplaced"].as_u64().unwrap()
    }

    async fn clear(&self) {
        self.pods.delete("?gracePeriodSeconds=0").await.ok();
        for all in ["/api/v1/nodes", &format!("{DRA}/resourceslices")] {
            self.kube.api.delete(all).await.ok();
        }
        self.capacity([0; 4]).await;
    }
}

fn pod_spec(cpus: f64, memory: u64) -> Value {
    json!({"containers": [container("a", json!({"cpu": cpus.to_string(), "memory": format!("{memory}Gi")}))]})
}

/// Each model is offered in one way, so that one kind of pod can use all of it.
fn random_wish(rng: &mut Rng) -> (Value, Gpus) {
    let wishes = [
        (json!({}), Gpus::None),
        (json!({"gpuModel": "H100"}), Gpus::Plugin("nvidia.com/gpu", "NVIDIA-H100-80GB-HBM3")),
        (json!({"gpuModel": "A100"}), Gpus::Plugin("nvidia.com/gpu", "A100")),
        (json!({"gpuModel": "A100-MIG-3g.20gb"}), Gpus::Plugin(SLICE, "A100")),
        (
            json!({"gpuModel": "T4", "gpuShare": true}),
            Gpus::Plugin("nvidia.com/gpu", "Tesla-T4-SHARED"),
        ),
        (json!({"gpuModel": "L40S"}), Gpus::Claimed),
    ];
    rng.choice(wishes).unwrap()
}

#[tokio::test]
async fn a_plan_places_as_many_pods_as_the_scheduler_binds() {
    let (cluster, first) = (Cluster::start(3).await, number_in("SCHEDULER_SEED", 0));
    let mut placed = 0;
    for seed in first..first + number_in("SCHEDULER_CASES", 12) {
        let (mut rng, case) = (Rng::with_seed(seed), format!("case-{seed}"));
        let mut expected = [8, 0, 0, 0];
        for index in 0..expected[0] {
            let (name, count) = (format!("{case}-{index}"), rng.u64(1..=8));
            let mut labels =
                json!({"case": case, "topology.kubernetes.io/zone": rng.choice(["a", "b"])});
            let mut amounts = json!({"cpu": rng.u64(4..24).to_string(), "memory": format!("{}Gi", rng.u64(16..96))});
            let products = ["NVIDIA-H100-80GB-HBM3", "A100", "Tesla-T4-SHARED", "", "NVIDIA L40S"];
            match products[index as usize % products.len()] {
                "" => {}
                product @ "NVIDIA L40S" => {
                    cluster.add_slice(&name, product, count).await;
                    expected[3] += count;
                }
                product => {
                    labels["nvidia.com/gpu.product"] = product.into();
                    amounts["nvidia.com/gpu"] = count.to_string().into();
                    amounts[SLICE] =
                        (if product == "A100" { rng.u64(..7) } else { 0 }).to_string().into();
                }
            }
            let taint = json!({"taints": [{"key": "reserved", "effect": "NoSchedule"}]});
            let spec = match rng.u8(..8) {
                0 => json!({"unschedulable": true}),
                1 => taint,
                _ => json!({}),
            };
            cluster.add_node(&name, labels, amounts, spec).await;
        }
        let spec = |rng: &mut Rng| {
            let (cpus, memory) = (f64::from(rng.u8(1..12)) / 2.0, rng.u64(1..24));
            let mut spec = pod_spec(cpus, memory);
            spec["nodeSelector"] = json!({"case": case});
            (spec, cpus, memory)
        };
        for _ in 0..rng.u8(..3) {
            let (gpus, each) = (random_wish(&mut rng).1, rng.u64(1..3));
            let bound = cluster.schedule(spec(&mut rng).0, (gpus, each), rng.u64(1..3)).await;
            expected[1] += bound;
            expected[2] += if matches!(gpus, Gpus::Claimed) { bound * each } else { 0 };
        }
        cluster.capacity(expected).await;

        let ((mut needs, gpus), (mut spec, cpus, memory)) = (random_wish(&mut rng), spec(&mut rng));
        let each = if matches!(gpus, Gpus::None) { 0 } else { rng.u64(1..4) };
        (needs["cpus"], needs["memory"], needs["gpus"]) = (cpus.into(), memory.into(), each.into());
        if rng.u8(..4) == 0 {
            needs["zone"] = "a".into();
            spec["nodeSelector"]["topology.kubernetes.io/zone"] = "a".into();
        }
        spec["tolerations"] = json!(Vec::from_iter(
            rng.bool().then(|| json!({"key": "reserved", "operator": "Exists"}))
        ));
        let planned = cluster.fits(&needs, &spec["tolerations"]).await;
        assert_eq!(
            cluster.schedule(spec, (gpus, each), planned + 1).await,
            planned,
            "{case}: {needs}"
        );
        println!("{case}: {planned} for {needs}");
        placed += planned;
        cluster.clear().await;
    }
    assert!(placed > 0);
}

#[tokio::test]
async fn slices_partitions_and_claimed_devices_are_counted_and_never_taken_for_idle_cards() {
    let (cluster, none) = (Cluster::start(4).await, json!({}));
    let flavors = async || {
        let capacity = cluster.daemon.api.list("/regions/edge/capacity", "flavors").await;
        let flavors = cluster.daemon.api.get("/regions/edge/flavors").await.ok();
        let pairs = flavors.as_array().unwrap().iter().zip(capacity);
        Value::from_iter(pairs.map(|(flavor, room)| json!([flavor["spec"]["gpu"], room["free"]])))
    };
    let labels = json!({"nvidia.com/gpu.product": "A100"});
    cluster.add_node("mig", labels, json!({"nvidia.com/gpu": "0", SLICE: "16"}), json!({})).await;
    cluster.add_node("dra", none.clone(), none.clone(), none.clone()).await;
    cluster.add_slice("dra", "NVIDIA H100 80GB HBM3", 8).await;
    let labels = json!({"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM", "amd.com/compute-memory-partition": "cpx_nps4"});
    cluster.add_node("amd", labels, json!({"amd.com/gpu": "64"}), none.clone()).await;
    cluster
        .add_node(
            "turns",
            json!({"nvidia.com/gpu.count": "1"}),
            json!({"nvidia.com/gpu": "10"}),
            none.clone(),
        )
        .await;
    cluster
        .add_node("broken", json!({"nvidia.com/gpu.present": "true"}), none.clone(), none.clone())
        .await;
    cluster.capacity([5, 0, 0, 8]).await;
    assert_eq!(cluster.fits(&json!({"gpus": 8}), &json!([])).await, 1);
    for gpus in [(Gpus::Plugin(SLICE, "A100"), 16), (Gpus::Claimed, 8)] {
        assert_eq!(cluster.schedule(pod_spec(0.0, 0), gpus, 1).await, 1);
    }

    let capacity = cluster.capacity([5, 2, 8, 8]).await;
    assert_eq!(
        flavors().await,
        json!([
            [{"count": 8, "vendor": "nvidia", "model": "H100"}, 0],
            [{"count": 10, "vendor": "nvidia", "physicalCount": 1, "share": true}, 1],
            [{"count": 16, "vendor": "nvidia", "model": "A100-MIG-3g.20gb", "share": true}, 0],
            [{"count": 64, "vendor": "amd", "model": "AMD_Instinct_MI300X_OAM-CPX", "physicalCount": 8, "share": true}, 1],
        ])
    );
    assert_eq!(capacity["nodes"]["uncounted"], 1);
    cluster.daemon.says("/regions/edge", "DRA driver: broken").await;
    assert_eq!(cluster.daemon.metric("cluster_nodes_uncounted{region=\"edge\"}").await, Some(1.0));
    for (needs, expected) in [
        (json!({"gpus": 8}), 0),
        (json!({"gpus": 8, "gpuModel": "MI300X"}), 0),
        (json!({"gpus": 8, "gpuModel": "MI300X", "gpuShare": true}), 8),
    ] {
        assert_eq!(cluster.fits(&needs, &json!([])).await, expected, "{needs}");
    }

    // A role from before DRA still works, and the node with a claim is then not shown at all.
    let older = json!([{"op": "remove", "path": "/rules/1"}]);
    let roles = cluster.kube.api.with("content-type", "application/json-patch+json");
    roles.patch("/apis/rbac.authorization.k8s.io/v1/clusterroles/regiond-reader", older).await.ok();
    let mut daemon = Daemon::standalone(&[]);
    add_edge_on(
        &daemon,
        &cluster.kube,
        &cluster.kube.token("kube-system", "regiond-reader", &[]).await,
    );
    daemon.start().await;
    let capacity = daemon.says("/regions/edge/capacity", "refuses to list resourceslices").await;
    assert_eq!(
        (&capacity["nodes"]["uncounted"], capacity["flavors"].as_array().unwrap().len()),
        (&json!(2), 3)
    );
}
