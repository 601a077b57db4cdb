"""`regiond flavors` against `openstack flavor list --long`, as whole processes."""

import time
from collections.abc import Iterator

from ..harness import manifests
from ..harness.bench import Bench
from ..harness.checks import require, require_equal
from ..harness.daemon import TOKEN
from ..harness.process import Command, Settings, isolated, output_of
from ..harness.report import Row, at_most, compared, duration
from ..harness.rounds import medians


def time_listing(command: Command, settings: Settings, names: set[str]) -> float:
    env = isolated(settings)
    start = time.perf_counter()
    printed = output_of(command, env)
    seconds = time.perf_counter() - start
    require_equal(f"flavors that {command[0]} omits", names - set(printed.decode().split()), set())
    return seconds


def run(bench: Bench) -> Iterator[Row]:
    lab = bench.lab
    login = {f"OS_{name}": lab[name] for name in ("AUTH_URL", "USER_ID", "PASSWORD", "PROJECT_ID")}
    with bench.daemon([manifests.region(lab["AUTH_URL"])]) as daemon:
        daemon.wait_until_serving()
        names = {flavor["metadata"]["name"] for flavor in daemon.client().get("/flavors").json()}
        require(names, "the lab has no flavors")
        connection = {"REGIOND_URL": daemon.url, "REGIOND_TOKEN": TOKEN}
        ours, theirs = medians(
            bench.pick(5, quick=1),
            lambda: time_listing([bench.program, "flavors"], connection, names),
            lambda: time_listing([lab["OPENSTACK"], "flavor", "list", "--long"], login, names),
        )
    yield compared("`regiond flavors`, whole process", ours, theirs, duration, at_most(1 / 50))
