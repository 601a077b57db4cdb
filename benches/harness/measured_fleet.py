"""A daemon with many recorded regions, whose capacity it knows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from .bench import Bench
from .checks import wait_until
from .client import Json
from .daemon import Daemon
from .fleet import add_regions
from .hosts import record_host

BARE_METAL_ROOM = 1_000_000_000
IDLE_HOSTS = 3
# Room for one server of h100.x8.
HOST = {"PCPU": 224, "MEMORY_MB": 2 << 20, "DISK_GB": 3840, "CUSTOM_H100": 8, "CUSTOM_CX7": 8}
# And for any number of bare-metal servers.
HOST["CUSTOM_METAL"] = BARE_METAL_ROOM
SHAPES = [{"names": ["*"], "numaNodes": [{"memory": "1Ti", "dedicatedCpus": 112}] * 2}]
ALIASES = [
    {"name": "h100", "resourceClass": "CUSTOM_H100"},
    {"name": "cx7-ib", "resourceClass": "CUSTOM_CX7"},
]


def wait_for_capacity(daemon: Daemon, region: str) -> None:
    api = daemon.client(region)
    wait_until(f"the capacity of {region}", lambda: "message" not in api.get("/capacity").json())


@contextmanager
def measured_fleet(
    bench: Bench,
    *,
    regions: int,
    flavors: int,
    images: int,
    vary: Callable[[int], Json] = lambda _: {},
) -> Iterator[tuple[Daemon, list[str]]]:
    """Gives the regions' names too. Nothing is refreshed meanwhile."""
    furnish = partial(record_host(bench.lab).add_hosts, totals=HOST, idle=IDLE_HOSTS, full=1)
    with bench.replay() as server:
        sizes = {"regions": regions, "flavors": flavors, "images": images}
        declared = add_regions(
            server, bench.recording, bench.p256, furnish=furnish, vary=vary, **sizes
        )
        for region in declared.values():
            region["spec"]["openstack"]["compute"] |= {"pciAliases": ALIASES, "hosts": SHAPES}
        with bench.daemon(declared.values(), "--refresh-interval", "1h") as daemon:
            daemon.wait_until_serving(list(declared))
            daemon.require_advertised(flavors=regions * flavors, images=regions * images)
            for name in declared:
                wait_for_capacity(daemon, name)
            yield daemon, list(declared)
