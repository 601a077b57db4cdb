"""The costliest plan, and a scrape, over many large regions."""

import gzip
import re
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from statistics import median

from ..harness.bench import Bench
from ..harness.checks import require_equal
from ..harness.client import GZIP, Client, Json, Reply
from ..harness.daemon import Daemon, bearer
from ..harness.measured_fleet import measured_fleet
from ..harness.report import Row, compared, duration, kilobytes, none_of, under
from ..harness.round_trips import round_trips
from ..harness.rounds import alternate, timed

FLAVORS, IMAGES = 500, 1000
# Every flavor meets these needs, and every image has a version that will do.
REQUEST = {"replicas": 12, "needs": {"cpus": 1, "memory": 1}}
PLANNERS = 20
COUNTED_FLAVOR = re.compile(rb"^regiond_flavor_free(?:_at_most)?{", re.MULTILINE)


def misfit(number: int) -> Json:
    """No two images have the same version and size, and no one cause rules them all out."""
    causes: list[Json] = [
        {"min_disk": 10_000 + number},
        {"min_ram": (4 << 20) + number},
        {"architecture": "aarch64"},
    ]
    own = {"k8s": f"v1.{28 + number % 8}.{number // 8}", "min_disk": 10 + number % 50}
    return own | causes[number % len(causes)]


def time_plan(daemon: Daemon, regions: list[str], requests: int) -> float:
    api = Client(f"{daemon.url}/api/v1", bearer())
    plan = api.expect(200, "POST", "/placements", REQUEST).json()
    require_equal("replicas left over", plan["unplaced"], REQUEST["replicas"])
    reasons = {it["region"]: it["reason"] for it in plan["skipped"]}
    require_equal("the reasons", reasons, dict.fromkeys(regions, "no_image"))
    return median(round_trips(api, "/placements", REQUEST, requests))


@contextmanager
def planning(daemon: Daemon) -> Iterator[None]:
    """Keeps `PLANNERS` plans under way."""
    is_over = threading.Event()

    def plan_on() -> None:
        api = Client(f"{daemon.url}/api/v1", bearer())
        while not is_over.is_set():
            api.expect(200, "POST", "/placements", REQUEST)

    with ThreadPoolExecutor(PLANNERS) as pool:
        planners = [pool.submit(plan_on) for _ in range(PLANNERS)]
        try:
            yield
        finally:
            is_over.set()
        for planner in planners:
            planner.result()


def is_compressed(reply: Reply) -> bool:
    return reply.headers.get("content-encoding") == "gzip"


def scrape(admin: Client, flavors: int) -> tuple[float, Reply]:
    start = time.perf_counter()
    reply = admin.get("/metrics")
    seconds = time.perf_counter() - start
    text = gzip.decompress(reply.body) if is_compressed(reply) else reply.body
    require_equal("flavors with a count", len(COUNTED_FLAVOR.findall(text)), flavors)
    return seconds, reply


def run(bench: Bench) -> Iterator[Row]:
    count, rounds = bench.pick((100, 21), quick=(4, 3))
    fleet = measured_fleet(bench, regions=count, flavors=FLAVORS, images=IMAGES, vary=misfit)
    with fleet as (daemon, regions):
        plan = time_plan(daemon, regions, rounds)
        gzip_admin = Client(daemon.admin.url, GZIP)
        packed, plain = alternate(
            rounds,
            lambda: scrape(gzip_admin, count * FLAVORS),
            lambda: scrape(daemon.admin, count * FLAVORS),
        )
        with planning(daemon):
            probes, busy_scrapes = alternate(
                rounds,
                lambda: timed(lambda: daemon.admin.get("/healthz")),
                lambda: scrape(gzip_admin, count * FLAVORS)[0],
            )

    fleet_size = f"{count} regions of {FLAVORS} flavors"
    work = f"A plan over {fleet_size} and {IMAGES:,} images, when no image fits"
    yield under(work, plan, duration, 0.01)
    meanwhile = f"{PLANNERS} such plans at once: the slowest"
    yield under(f"{meanwhile} `/healthz`", max(probes), duration, 1)
    yield under(f"{meanwhile} scrape", max(busy_scrapes), duration, 1)
    with_gzip, without = (median(seconds for seconds, _ in own) for own in (packed, plain))
    yield under(f"A scrape at {fleet_size}, with gzip", with_gzip, duration, 0.08)
    yield none_of("Those scrapes: not compressed", sum(not is_compressed(it) for _, it in packed))
    yield compared("Those scrapes: time against no gzip", with_gzip, without, duration)
    sizes = [len(own[-1][1].body) for own in (packed, plain)]
    yield compared("Those scrapes: size against no gzip", sizes[0], sizes[1], kilobytes)
