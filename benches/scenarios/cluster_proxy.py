"""What the cluster proxy adds to a request of the real API server."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from ..harness import manifests
from ..harness.bench import Bench
from ..harness.checks import require_equal
from ..harness.client import Client, Json
from ..harness.daemon import HUB, HUB_TOKEN
from ..harness.labs import Kubernetes, kubernetes
from ..harness.process import REPOSITORY, scratch
from ..harness.report import Row, duration, noted, under
from ..harness.rounds import medians

TARGET = "/api/v1/namespaces/default"
SITE, CALLER = "site", "bench"


def prepare(cluster: Kubernetes) -> list[Json]:
    """Lets the caller read `TARGET`, also through the hub. Returns the Region and its Secrets."""
    name, users = "bench-proxy", [CALLER, f"peer:{HUB}:{CALLER}"]
    account = {"kind": "ServiceAccount", "name": "regiond-reader", "namespace": "kube-system"}
    rules = [
        {"apiGroups": [""], "resources": ["users", "groups"], "verbs": ["impersonate"]},
        {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]},
    ]
    common = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": name}}
    subjects = [account, *({"kind": "User", "name": user} for user in users)]
    binding = {"roleRef": {"kind": "ClusterRole", "name": name}, "subjects": subjects}
    cluster.kubectl("apply", "-f", REPOSITORY / "deploy/examples/cluster-reader.yaml")
    for kind, fields in (("ClusterRole", {"rules": rules}), ("ClusterRoleBinding", binding)):
        cluster.kubectl("apply", "-f-", stdin=json.dumps(common | fields | {"kind": kind}).encode())

    token = cluster.kubectl("create", "token", "regiond-reader", "-n", "kube-system").strip()
    region, secret = manifests.cluster_region(cluster.settings["KUBE_LAB_URL"])
    region["spec"]["kubernetes"]["impersonatorSecret"] = secret["metadata"]
    region["spec"]["sharing"] = {"peers": [HUB], "proxy": True}
    roots = Path(cluster.settings["KUBE_LAB_CA"]).read_text()
    secret["stringData"] = {"token": token, "caBundle": roots}
    return [region, secret]


def timed(client: Client, target: str, count: int) -> Callable[[], float]:
    def one() -> float:
        start = time.perf_counter()
        reply = client.get(target)
        seconds = time.perf_counter() - start
        require_equal("the object", reply.json()["metadata"]["name"], "default")
        return seconds

    return lambda: statistics.median(one() for _ in range(count))


def run(bench: Bench) -> Iterator[Row]:
    rounds, count = bench.pick((15, 200), quick=(2, 50))
    peered = f"{SITE}.{manifests.REGION}"
    with kubernetes() as cluster, scratch() as folder:
        region, secret = prepare(cluster)
        bindings = folder / "bindings.json"
        bindings.write_text(json.dumps({"bindings": [{"users": [CALLER], "proxyRegions": ["*"]}]}))
        flags = ("--bindings", str(bindings))
        with (
            bench.daemon(manifests.pulled_peer(SITE, HUB_TOKEN), *flags) as hub,
            bench.daemon([region, secret, *manifests.hub(HUB, hub.url, HUB_TOKEN)], *flags) as site,
        ):
            hub.wait_until_serving([peered])
            itself = cluster.client("")
            itself.headers = {
                "authorization": f"Bearer {secret['stringData']['token']}",
                "impersonate-user": CALLER,
                "impersonate-group": "regiond:admin",
            }
            direct, proxied, tunnelled = medians(
                rounds,
                timed(itself, TARGET, count),
                timed(site.client(), f"/proxy{TARGET}", count),
                timed(hub.client(peered), f"/proxy{TARGET}", count),
            )
    yield noted("Reading one object from the real API server", direct, duration)
    yield under("That request: added by the cluster proxy", proxied - direct, duration, 0.002)
    work = "That request: added by a hub, a tunnel and the site's proxy"
    yield under(work, tunnelled - direct, duration, 0.002)
