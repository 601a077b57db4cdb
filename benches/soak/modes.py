"""The soak in each of regiond's modes."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from ..harness import manifests
from ..harness.checks import let_settle, progress
from ..harness.client import Json
from ..harness.daemon import home, launch
from ..harness.labs import OpenStack, kubernetes
from ..harness.namespace import LEADER_LEASE, Namespace, declare
from ..harness.report import Row, at_most, compared, mebibytes, none_of
from .deployment import FLAGS, Deployment
from .replicas import REPLICAS, Replicas
from .traffic import MemoryWatch
from .trouble import ClusterTrouble, Trouble
from .workout import work_out

IMAGES = 100


def memory_growth(samples: list[float]) -> Row:
    """The first quarter is left out, since pools and caches fill during it."""
    quarter = len(samples) // 4
    early, late = median(samples[quarter : 2 * quarter]), median(samples[-quarter:])
    work = "Resident memory, last quarter against second"
    return compared(work, late, early, mebibytes, at_most(1.1))


def standalone(program: Path, lab: OpenStack, region: Json, seconds: float) -> Iterator[Row]:
    with (
        home(region, manifests.secret(lab)) as place,
        launch(program, *place.flags(), *FLAGS) as daemon,
    ):
        daemon.wait_until_serving()
        daemon.require_advertised(images=IMAGES)
        deployment, memory = Deployment(place.write), MemoryWatch(daemon)
        deployment.add(daemon)
        yield from work_out(Trouble(lab, deployment), seconds, memory.run)
        yield memory_growth(memory.samples)


def spare_leases(namespace: Namespace) -> list[str]:
    """All but the leader's, and one for each live replica."""
    names = sorted(namespace.lease_holders().keys() - {LEADER_LEASE})
    of_replicas = [name for name in names if name.startswith("regiond-replica-")]
    return [name for name in names if name not in of_replicas[:REPLICAS]]


def in_a_cluster(program: Path, lab: OpenStack, region: Json, seconds: float) -> Iterator[Row]:
    with kubernetes() as cluster, ExitStack() as stack:
        namespace = declare(cluster, manifests.secret(lab), region)
        deployment = Deployment(namespace.write)
        replicas = Replicas(program, namespace, deployment, stack)
        replicas.start()
        for daemon in deployment.daemons:
            daemon.require_advertised(images=IMAGES)
        yield from work_out(ClusterTrouble(lab, deployment, replicas=replicas), seconds)
        yield none_of("Identity resources left", len(namespace.identity_names()))
        let_settle(lambda: not spare_leases(namespace))
        if spare := spare_leases(namespace):
            progress(f"Leases left: {', '.join(spare)}")
        yield none_of("Leases left of locks, keys and former replicas", len(spare))


MODES = {"standalone": standalone, "kubernetes": in_a_cluster}
