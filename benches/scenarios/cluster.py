"""A Kubernetes region of the largest size that Kubernetes supports."""

from collections.abc import Iterator
from statistics import median

from ..harness import manifests
from ..harness.bench import Bench
from ..harness.checks import require_equal, wait_until
from ..harness.client import Client
from ..harness.daemon import Daemon, bearer, standalone
from ..harness.kube_models import NODE_MILLI_CPUS, SIDECAR_MILLI_CPUS, record_models
from ..harness.kube_replay import node_values, pod_values, recorded_cluster
from ..harness.labs import kubernetes
from ..harness.report import Row, duration, mebibytes, noted, under
from ..harness.round_trips import round_trips

PODS_PER_NODE = 30
# Each step's pods request their own millicores, so the totals show that it was taken in whole.
FIRST, CHURNED, RELISTED = 500, 750, 1000
RAISED_POD_LIMIT = 250
REPLICA_CPUS = 4


def node_load(*mains: int) -> int:
    """The millicores taken on a node whose pods' main containers request `mains`."""
    return sum(main + SIDECAR_MILLI_CPUS for main in mains)


def wait_for_resource(daemon: Daemon, total: str, name: str, amount: float) -> None:
    api = daemon.client()
    wait_until(
        f"{total} {name} to be {amount:,.0f}",
        lambda: api.get("/capacity").json()["resources"][total][name] == amount,
    )


def wait_for_totals(daemon: Daemon, nodes: int, load: int) -> None:
    wait_for_resource(daemon, "allocated", "cpu", nodes * load / 1000)
    capacity = daemon.client().get("/capacity").json()
    require_equal("the pods", capacity["resources"]["allocated"]["pods"], nodes * PODS_PER_NODE)
    require_equal("the nodes", capacity["nodes"], {"total": nodes, "ready": nodes, "uncounted": 0})


def time_plan(daemon: Daemon, nodes: int, load: int) -> float:
    api = Client(f"{daemon.url}/api/v1", bearer())
    room = nodes * ((NODE_MILLI_CPUS - load) // (REPLICA_CPUS * 1000))
    needs = {"cpus": REPLICA_CPUS, "memory": 16, "gpuModel": "H100"}
    request = {"replicas": room + 1, "needs": needs}
    plan = api.expect(200, "POST", "/placements", request).json()
    shares = [it["replicas"] for it in plan["allocations"]]
    require_equal("the replicas placed and left over", (shares, plan["unplaced"]), ([room], 1))
    return median(round_trips(api, "/placements", request, 1000))


def run(bench: Bench) -> Iterator[Row]:
    nodes = bench.pick(5000, quick=200)
    pods = nodes * PODS_PER_NODE
    with kubernetes() as lab:
        models = record_models(lab)

    with (
        recorded_cluster(models, nodes, pods, lambda it: pod_values(it, it % nodes, FIRST)) as api,
        standalone(bench.program, manifests.cluster_region(api.url)) as daemon,
    ):
        start = daemon.wait_until_serving(target="/capacity")
        wait_for_totals(daemon, nodes, node_load(*[FIRST] * PODS_PER_NODE))

        for node in range(nodes):
            api.nodes.modify(node, node_values(node, RAISED_POD_LIMIT))
            api.pods.replace(node, pod_values(pods + node, node, CHURNED))
        wait_for_totals(daemon, nodes, node_load(CHURNED, *[FIRST] * (PODS_PER_NODE - 1)))
        wait_for_resource(daemon, "allocatable", "pods", nodes * RAISED_POD_LIMIT)
        require_equal("lists of pods before the 410", api.pods.lists_served, 1)

        api.pods.expire(lambda it: pod_values(it, it % nodes, RELISTED))
        load = node_load(*[RELISTED] * PODS_PER_NODE)
        wait_for_totals(daemon, nodes, load)
        lists = api.nodes.lists_served, api.pods.lists_served
        require_equal("lists of nodes and of pods", lists, (1, 2))

        plan, peak = time_plan(daemon, nodes, load), daemon.peak_mib()

    node_kb, pod_kb = (kind.item_bytes / 1000 for kind in (api.nodes, api.pods))
    sizes = f"{nodes:,} nodes ({node_kb:.0f} kB each) and {pods:,} pods ({pod_kb:.0f} kB each)"
    yield under(f"Peak memory, a cluster of {sizes}", peak, mebibytes, 150)
    yield noted("That cluster: launch to capacity", start, duration)
    yield noted("That cluster: a plan", plan, duration)
