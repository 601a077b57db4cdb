use serde_json::{Value, json};

use super::*;

fn yaml<T: serde::de::DeserializeOwned>(fields: &str) -> T {
    serde_json::from_value(serde_saphyr::from_str::<Value>(&format!("{{{fields}}}")).unwrap())
        .unwrap()
}

/// In the pod's YAML, `<2>` stands for a request of 2 CPUs.
fn milli_cpus(spec: &str, status: &str) -> Option<u64> {
    let expand = |it: &str| it.replace('<', "resources: {requests: {cpu: '").replace('>', "'}}");
    Some(yaml::<PodSpec>(&expand(spec)).load(&yaml(&expand(status)), false)?.requests.milli_cpus)
}

#[test]
fn a_pod_costs_what_the_scheduler_says() {
    let sidecar = "{restartPolicy: Always, <1>}";
    for (spec, expected) in [
        ("containers: [{<100m>}, {<1.1>}, {}]".to_owned(), 1200),
        ("containers: [{<1>}], initContainers: [{<3>}, {<2>}]".to_owned(), 3000),
        (format!("containers: [{{<2>}}], initContainers: [{sidecar}]"), 3000),
        (format!("containers: [{{<1>}}], initContainers: [{sidecar}, {{<3>}}]"), 4000),
        (format!("containers: [{{<1>}}], initContainers: [{{<3>}}, {sidecar}]"), 3000),
        ("containers: [{<1>}], <4>, overhead: {cpu: 250m}".to_owned(), 4250),
        ("containers: [{<1>}], resources: {requests: {memory: 1Gi}}".to_owned(), 1000),
    ] {
        assert_eq!(milli_cpus(&spec, "phase: Running"), Some(expected), "{spec}");
    }
    for phase in ["Succeeded", "Failed"] {
        assert_eq!(milli_cpus("containers: [{<1>}]", &format!("phase: {phase}")), None);
    }
}

#[test]
fn a_pod_being_resized_costs_the_greater_size_that_it_can_have() {
    let holding_2 = "containerStatuses: [{name: a, <2>}]";
    let infeasible =
        format!("{holding_2}, conditions: [{{type: PodResizePending, reason: Infeasible}}]");
    assert_eq!(milli_cpus("containers: [{name: a, <1>}]", holding_2), Some(2000));
    assert_eq!(milli_cpus("containers: [{name: a, <9>}]", holding_2), Some(9000));
    assert_eq!(milli_cpus("containers: [{name: a, <9>}]", &infeasible), Some(2000));
}

fn node(labels: &str, amounts: &str) -> (Arc<Node>, Load) {
    let node = Node { is_ready: true, ..Node::new(&yaml(labels), yaml(amounts), yaml(amounts)) };
    (Arc::new(node), Load::default())
}

fn surveyed(nodes: Vec<(Arc<Node>, Load)>) -> (Vec<Flavor>, crate::domain::capacity::Capacity) {
    let settings = ClusterSettings {
        declared: Vec::new(),
        grades: Grade::defaults(),
        ..ClusterSettings::default()
    };
    survey(&ClusterState { nodes, ..ClusterState::default() }, &settings)
}

#[test]
fn a_node_takes_its_lowest_grade_over_its_resources() {
    for (amounts, grade) in [
        ("cpu: 999m, memory: 1Ti", 0),
        ("cpu: '1', memory: 4Gi", 1),
        ("cpu: '200', memory: 31Gi", 2),
        ("cpu: '7', memory: 512Gi", 3),
        ("cpu: '128', memory: 1Ti", 8),
    ] {
        let counts = surveyed(vec![node("", amounts)]).1.grades;
        assert_eq!(counts.iter().position(|it| it.count == 1), Some(grade), "{amounts}");
    }
}

#[test]
fn gpus_are_named_by_their_labels_and_never_guessed() {
    for (resource, labels, expected) in [
        (
            "nvidia.com/gpu",
            "nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3",
            json!(["nvidia", "H100"]),
        ),
        (
            "nvidia.com/gpu",
            "nvidia.com/gpu.product: Tesla-T4-SHARED",
            json!(["nvidia", "Tesla-T4-SHARED"]),
        ),
        (
            "nvidia.com/gpu",
            "nvidia.com/gpu.product: A100-MIG-1g.5gb",
            json!(["nvidia", "A100-MIG-1g.5gb"]),
        ),
        ("nvidia.com/gpu", "cloud.google.com/gke-accelerator: nvidia-l4", json!(["nvidia", "L4"])),
        (
            "amd.com/gpu",
            "amd.com/gpu.product-name: AMD_Instinct_MI300X_OAM",
            json!(["amd", "MI300X"]),
        ),
        (
            "nvidia.com/gpu",
            "nvidia.com/gpu.product: T4, nvidia.com/gpu.replicas: '8'",
            json!(["nvidia", "T4-SHARED"]),
        ),
        (
            "nvidia.com/gpu",
            "nvidia.com/gpu.product: T4, nvidia.com/gpu.replicas: '1'",
            json!(["nvidia", "T4"]),
        ),
        ("amd.com/gpu", "nvidia.com/gpu.product: A10", json!(["amd", null])),
    ] {
        let hardware = node(labels, &format!("{resource}: '2'")).0.gpus[0].gpus.hardware.clone();
        assert_eq!(json!([hardware.vendor, hardware.model]), expected);
    }
}

#[test]
fn a_share_of_a_card_is_never_taken_for_the_card() {
    let (a100, mi300x) = ("nvidia.com/gpu.product: A100", "amd.com/gpu.product-name: MI300X");
    for (labels, amounts, expected) in [
        (
            a100,
            "nvidia.com/gpu: '0', nvidia.com/mig-3g.20gb: '16'",
            json!([[16, null, "A100-MIG-3g.20gb", true]]),
        ),
        (
            a100,
            "nvidia.com/gpu: '4', nvidia.com/mig-1g.5gb: '7'",
            json!([[4, null, "A100", false], [7, null, "A100-MIG-1g.5gb", true]]),
        ),
        (a100, "nvidia.com/gpu.shared: '8'", json!([[8, null, "A100-SHARED", true]])),
        ("nvidia.com/gpu.count: '1'", "nvidia.com/gpu: '10'", json!([[10, 1, null, true]])),
        (
            "nvidia.com/gpu.product: NVIDIA-A10-4Q",
            "nvidia.com/gpu: '1'",
            json!([[1, null, "NVIDIA-A10-4Q", true]]),
        ),
        (
            &format!("{mi300x}, amd.com/compute-memory-partition: cpx_nps4"),
            "amd.com/gpu: '64'",
            json!([[64, 8, "MI300X-CPX", true]]),
        ),
        (
            &format!("{mi300x}, amd.com/compute-memory-partition: spx_nps1"),
            "amd.com/gpu: '8'",
            json!([[8, null, "MI300X", false]]),
        ),
        (mi300x, "amd.com/dpx_nps2: '4'", json!([[4, 2, "MI300X-DPX", true]])),
        (
            "gpu.nvidia.com/model: H100_NVLINK_80GB",
            "nvidia.com/gpu: '8'",
            json!([[8, null, "H100", false]]),
        ),
        ("", "nvidia.com/GA100_A100_PCIE_40GB: '2'", json!([[2, null, "A100", false]])),
    ] {
        let describe = |it: &gpus::GpuSet| {
            let gpus = &it.gpus;
            json!([gpus.count, gpus.physical_count, gpus.hardware.model, gpus.hardware.is_share])
        };
        assert_eq!(
            Value::from_iter(node(labels, amounts).0.gpus.iter().map(describe)),
            expected,
            "{labels} {amounts}"
        );
    }
}

#[test]
fn a_node_whose_gpus_cannot_be_counted_is_reported_and_never_idle() {
    for (labels, amounts) in [
        ("nvidia.com/gpu.product: A10", "cpu: '4', nvidia.com/gpu: '0'"),
        ("", "cpu: '4', aliyun.com/gpu-mem: '80'"),
    ] {
        let (flavors, capacity) = surveyed(vec![node(labels, amounts), node("", "cpu: '4'")]);
        assert_eq!((flavors.len(), capacity.flavors[0].count.free), (1, Some(1)));
        assert_eq!(capacity.nodes.unwrap().uncounted, 1);
        assert!(capacity.message.unwrap().contains("cannot be counted"));
    }
}

#[test]
fn like_machines_share_a_flavor_that_promises_what_all_of_them_have() {
    let (flavors, capacity) = surveyed(vec![
        node("node.kubernetes.io/instance-type: m", "cpu: '4', memory: 16000Mi"),
        node("node.kubernetes.io/instance-type: m", "cpu: '4', memory: 15990Mi"),
        node("kubernetes.io/arch: arm64", "cpu: '4', memory: 16000Mi"),
        node("", ""),
    ]);
    let node_flavors: Vec<_> =
        flavors.iter().map(|it| (&*it.id, &*it.name, it.memory_mib)).collect();
    assert_eq!(node_flavors, [("4c-15g", "m", 15990), ("4c-15g-aarch64", "4c-15g-aarch64", 16000)]);
    assert_eq!(
        capacity.flavors.iter().map(|it| it.count.free).collect::<Vec<_>>(),
        [Some(2), Some(1)]
    );
}
