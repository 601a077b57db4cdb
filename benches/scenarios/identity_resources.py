"""Time, memory and idle CPU with ten times the Identity resources, on the real API server."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from statistics import median

from ..harness import manifests
from ..harness.bench import Bench
from ..harness.checks import require, require_equal, wait_until
from ..harness.daemon import Daemon
from ..harness.identity_copies import Original
from ..harness.labs import Kubernetes, kubernetes
from ..harness.namespace import LEADER_LEASE, Namespace, declare
from ..harness.paging import time_lists, time_walk
from ..harness.replay import Replay
from ..harness.report import Row, Unit, at_most, compared, duration, mebibytes
from ..harness.rounds import medians
from ..harness.tenants import Tenants

# No refresh and no drift check falls into the idle time.
FLAGS = ["--refresh-interval", "1h", "--audit-interval", "24h"]
# A multiple of the two seconds at which regiond renews Leases and looks for cleanups.
IDLE_SECONDS = 4


def populate(
    bench: Bench, cluster: Kubernetes, server: Replay, count: int
) -> tuple[Namespace, list[str]]:
    tenants = Tenants.in_new_cloud(bench, server)
    region = manifests.region(tenants.cloud.endpoint)
    namespace = declare(cluster, manifests.secret(bench.lab), region)
    with namespace.replica(bench.program, *FLAGS) as daemon:
        daemon.wait_until_serving()
        original = Original.create(daemon.client(), namespace, tenants)
    return namespace, [original.id, *original.copy(count - 1)]


def wait_until_leading(daemon: Daemon, namespace: Namespace, count: int) -> None:
    """And until it has compared all its records with the cloud."""
    daemon.wait_until_serving()
    wait_until("a leader", lambda: namespace.lease_holders().get(LEADER_LEASE))
    drift = daemon.client().get("/drift").json()
    require(not drift["damaged"] and not drift["orphans"], f"there is drift: {drift!s:.300}")
    require_equal("identities", daemon.metric("identities"), count)


def idle_cpu(daemons: list[Daemon]) -> list[float]:
    """Each one's CPU seconds a second, over the same time."""
    before = [daemon.cpu_seconds() for daemon in daemons]
    time.sleep(IDLE_SECONDS)
    return [
        (it.cpu_seconds() - was) / IDLE_SECONDS for it, was in zip(daemons, before, strict=True)
    ]


def run(bench: Bench) -> Iterator[Row]:
    count, walks, rests = bench.pick((1000, 11, 3), quick=(100, 3, 1))

    def row(what: str, figures: list[float], unit: Unit, most: float) -> Row:
        work = f"{count * 10:,} Identity resources against {count:,}: {what}"
        return compared(work, figures[0], figures[1], unit, at_most(most))

    with kubernetes() as cluster, bench.replay() as server, ExitStack() as stack:
        both = [populate(bench, cluster, server, size) for size in (count * 10, count)]
        daemons, walkers = [], []
        for namespace, ids in both:
            daemon = stack.enter_context(namespace.replica(bench.program, *FLAGS))
            wait_until_leading(daemon, namespace, len(ids))
            daemons.append(daemon)
            walkers.append(partial(time_walk, daemon.client(), ids))
        yield row("all pages", medians(walks, *walkers), duration, 12)
        yield row("peak memory", [daemon.peak_mib() for daemon in daemons], mebibytes, 12)
        samples = zip(*(idle_cpu(daemons) for _ in range(rests)), strict=True)
        yield row("idle CPU", [median(own) for own in samples], lambda it: f"{duration(it)}/s", 2)

        largest, ids = daemons[0], both[0][1]
        listers = [partial(time_lists, [largest.client() for _ in range(n)], ids) for n in (10, 1)]
        ten, one = medians(rests, *listers)
        work = f"Ten whole lists of {count * 10:,} Identity resources at once, against one"
        yield compared(work, ten, one, duration, at_most(4))
