"""Time and memory with ten times the identities."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from statistics import median

from ..harness import manifests
from ..harness.bench import Bench
from ..harness.checks import require, require_equal
from ..harness.daemon import Home, home, launch
from ..harness.paging import PAGE_SIZE, time_page, time_walk
from ..harness.recording import create_identity
from ..harness.report import Row, Unit, at_most, compared, duration, mebibytes
from ..harness.rounds import alternate, medians

CREATORS = 4


@dataclass(frozen=True)
class Population:
    home: Home
    ids: list[str]
    creation_seconds: float


def populate(bench: Bench, place: Home, count: int) -> Population:
    with launch(bench.program, *place.flags(), "--creations-per-minute", "1000000") as daemon:
        daemon.wait_until_serving()

        def create_share(_: int) -> list[str]:
            api = daemon.client()
            return [create_identity(api) for _ in range(count // CREATORS)]

        start = time.perf_counter()
        pool = ThreadPoolExecutor(CREATORS)
        shares = pool.map(create_share, range(CREATORS))
        pool.shutdown(wait=False)  # An interrupt must not wait for thousands of creations.
        ids = sorted(identity for share in shares for identity in share)
        seconds = time.perf_counter() - start
    require_equal("identities created", len(set(ids)), count)
    return Population(place, ids, seconds)


def restart(bench: Bench, population: Population) -> tuple[float, float]:
    """The time to the first listings, and the peak memory once the records have been audited."""
    population.home.forget_inventories()
    with launch(bench.program, *population.home.flags()) as daemon:
        seconds = daemon.wait_until_serving()
        drift = daemon.client().get("/drift").json()
        require(not drift["damaged"] and not drift["orphans"], f"there is drift: {drift!s:.300}")
        require_equal("identities", daemon.metric("identities"), len(population.ids))
        return seconds, daemon.peak_mib()


def run(bench: Bench) -> Iterator[Row]:
    count = bench.pick(1000, quick=100)

    def row(what: str, figures: list[float], unit: Unit = duration) -> Row:
        work = f"{count * 10:,} identities against {count:,}: {what}"
        return compared(work, figures[0], figures[1], unit, at_most(10))

    with ExitStack() as stack:
        server = stack.enter_context(bench.replay())
        both = []
        for size in (count * 10, count):
            region = manifests.region(server.add_cloud(bench.recording.flavors(100)).endpoint)
            place = stack.enter_context(home(region, manifests.secret(bench.lab)))
            both.append(populate(bench, place, size))
        yield row("creating them", [it.creation_seconds for it in both])

        starts = alternate(bench.pick(3, quick=1), *(partial(restart, bench, it) for it in both))
        yield row("start", [median(seconds for seconds, _ in own) for own in starts])
        yield row("peak memory", [median(peak for _, peak in own) for own in starts], mebibytes)

        pagers: list[Callable[[], float]] = []
        walkers: list[Callable[[], float]] = []
        for population in both:
            daemon = stack.enter_context(launch(bench.program, *population.home.flags()))
            daemon.wait_until_provisioned()
            api = daemon.client()
            api.get("/drift")  # So that the audit at start is over before the clock runs.
            pagers.append(partial(time_page, api))
            walkers.append(partial(time_walk, api, population.ids))
        yield row(f"a page of {PAGE_SIZE}", medians(bench.pick(21, quick=3), *pagers))
        yield row("all pages", medians(bench.pick(5, quick=1), *walkers))
