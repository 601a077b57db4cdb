"""A second API server, in place of the one that kubeadm would start on the first server."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benches.harness.manifests import secret_of

from . import kube
from .cluster import Cluster
from .kube import WORKLOAD_PORT, Kube, decoded


@contextmanager
def started(cluster: Cluster) -> Iterator[Kube]:
    """Call this first: Cluster API makes a kubeconfig of its own unless it finds one."""
    with kube.started(WORKLOAD_PORT) as workload:
        config = Path(workload.settings["KUBECONFIG"]).read_text()
        secret = secret_of(f"{cluster.name}-kubeconfig", {"value": config})
        labels = {"cluster.x-k8s.io/cluster-name": cluster.name}
        secret["metadata"] |= {"namespace": cluster.namespace, "labels": labels}
        cluster.world.kube.create(secret)
        yield workload


def finish_kubeadm_init(workload: Kube) -> None:
    """By this ConfigMap, Cluster API knows that workers may join."""
    workload.kubectl("create", "configmap", "-n", "kube-system", "kubeadm-config")


def wait_for_cloud_conf(cluster: Cluster, workload: Kube, expected: str) -> None:
    def has_arrived() -> bool:
        secret = workload.get("kube-system", "secret/cloud-config")
        return bool(secret) and decoded(secret, "cloud.conf") == expected

    cluster.world.wait("the claim's cloud.conf in the workload cluster", has_arrived)


@contextmanager
def unreachable() -> Iterator[None]:
    kube.control(WORKLOAD_PORT, "stop-api")
    yield
    kube.control(WORKLOAD_PORT, "start-api")
