"""One Node and one Pod like a production cluster's, as the real API server stores them."""

import hashlib
import json
import uuid
from dataclasses import dataclass

from .client import Json
from .labs import Kubernetes

NODE_MILLI_CPUS = 64_000
NODE_PODS = 110
SIDECAR_MILLI_CPUS = 100
# Found nowhere else in the pod, so that a copy can replace it.
MAIN_CPU = "1237m"
TIME = "2025-01-01T00:00:00Z"
FACTS = ("/readyz", "/version", "/apis", "/api/v1/namespaces/kube-system")


@dataclass(frozen=True)
class Models:
    node: Json
    pod: Json
    facts: dict[str, bytes]
    """The replies that regiond needs besides, by path."""


def digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()


def image(name: str) -> str:
    return f"registry.example/platform/{name}@sha256:{digest(name)}"


def conditions(status: str, *kinds: str, **more: str) -> list[Json]:
    return [{"type": it, "status": status, "lastTransitionTime": TIME, **more} for it in kinds]


def node(name: str) -> Json:
    amounts = {"cpu": f"{NODE_MILLI_CPUS}m", "memory": "512Gi", "ephemeral-storage": "1800Gi"}
    amounts |= {"pods": str(NODE_PODS), "nvidia.com/gpu": "8", "hugepages-2Mi": "0"}
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "h100.x8",
        "topology.kubernetes.io/region": "uk",
        "topology.kubernetes.io/zone": "uk-a",
        "nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3",
        "nvidia.com/gpu.memory": "81559",
    }
    for feature in ("ADX", "AESNI", "AVX", "AVX2", "AVX512F", "AVX512VL", "FMA3", "SHA", "VAES"):
        labels[f"feature.node.kubernetes.io/cpu-cpuid.{feature}"] = "true"
    annotations = {
        "csi.volume.kubernetes.io/nodeid": json.dumps({"cinder.csi.openstack.org": name}),
        "node.alpha.kubernetes.io/ttl": "0",
        "volumes.kubernetes.io/controller-managed-attach-detach": "true",
    }
    report = {"lastHeartbeatTime": TIME, "reason": "KubeletReport", "message": "kubelet is well"}
    pressures = conditions("False", "MemoryPressure", "DiskPressure", "PIDPressure", **report)
    status = {
        "capacity": amounts,
        "allocatable": amounts,
        "conditions": pressures + conditions("True", "Ready", **report),
        "addresses": [
            {"type": "InternalIP", "address": "192.0.2.1"},
            {"type": "Hostname", "address": name},
        ],
        "nodeInfo": {"kubeletVersion": "v1.34.0", "osImage": "Ubuntu 24.04.1 LTS"},
        "images": [{"names": [image(f"service-{it}")], "sizeBytes": 10**8} for it in range(30)],
    }
    metadata = {"name": name, "labels": labels, "annotations": annotations}
    spec = {"podCIDR": "198.51.100.0/24", "providerID": f"openstack:///{name}"}
    return {"kind": "Node", "metadata": metadata, "spec": spec, "status": status}


def container(name: str, cpu: str, port: int) -> Json:
    probe = {"httpGet": {"path": "/healthz", "port": port}}
    return {
        "name": name,
        "image": image(name),
        "args": [f"--listen=:{port}", "--log-format=json"],
        "env": [{"name": f"SETTING_{it}", "value": digest(str(it))[:24]} for it in range(5)],
        "ports": [{"name": name, "containerPort": port}],
        "resources": {"requests": {"cpu": cpu, "memory": "1Gi"}, "limits": {"memory": "2Gi"}},
        "readinessProbe": probe,
        "volumeMounts": [{"name": "settings", "mountPath": "/etc/settings", "readOnly": True}],
    }


def container_status(spec: Json) -> Json:
    return {key: spec[key] for key in ("name", "image", "resources")} | {
        "imageID": spec["image"],
        "containerID": f"containerd://{digest(spec['image'])}",
        "ready": True,
        "started": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": TIME}},
    }


def pod(name: str, node_name: str) -> Json:
    main = container("server", MAIN_CPU, 8080)
    sidecar = container("proxy", f"{SIDECAR_MILLI_CPUS}m", 8443) | {"restartPolicy": "Always"}
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "server-7d9c6b5f4"}
    metadata = {
        "name": name,
        "labels": {"app.kubernetes.io/name": "server", "pod-template-hash": "7d9c6b5f4"},
        "annotations": {"checksum/settings": digest("settings"), "prometheus.io/scrape": "true"},
        "ownerReferences": [owner | {"uid": str(uuid.uuid4()), "controller": True}],
    }
    spec = {
        "nodeName": node_name,
        "containers": [main],
        "initContainers": [sidecar],
        "volumes": [{"name": "settings", "configMap": {"name": "settings"}}],
    }
    status = {
        "phase": "Running",
        "conditions": conditions("True", "PodScheduled", "Initialized", "ContainersReady", "Ready"),
        "hostIP": "192.0.2.1",
        "podIP": "198.51.100.2",
        "startTime": TIME,
        "containerStatuses": [container_status(main)],
        "initContainerStatuses": [container_status(sidecar)],
    }
    return {"kind": "Pod", "metadata": metadata, "spec": spec, "status": status}


def stored(cluster: Kubernetes, manifest: Json) -> Json:
    """Creates it, reports its status as a kubelet would, and deletes it again."""
    name = f"{manifest['kind']}/{manifest['metadata']['name']}"
    cluster.kubectl("create", "-f", "-", stdin=json.dumps({"apiVersion": "v1"} | manifest).encode())
    try:
        report = ["--subresource=status", "--field-manager=kubelet", "--type=merge"]
        cluster.kubectl("patch", name, *report, "-p", json.dumps({"status": manifest["status"]}))
        return json.loads(cluster.kubectl("get", name, "-o", "json", "--show-managed-fields"))
    finally:
        cluster.kubectl("delete", name, "--force", "--grace-period=0")


def record_models(cluster: Kubernetes) -> Models:
    node_name, pod_name = (f"bench-{uuid.uuid4().hex[:16]}" for _ in range(2))
    return Models(
        stored(cluster, node(node_name)),
        stored(cluster, pod(pod_name, node_name)),
        {path: cluster.kubectl("get", "--raw", path).encode() for path in FACTS},
    )
