"""The p99 of a listing while its region takes in new signed images, against that at rest."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import cycle, islice
from statistics import median

from ..harness import manifests
from ..harness.bench import Bench
from ..harness.checks import require_equal, wait_until
from ..harness.client import Json
from ..harness.daemon import Daemon
from ..harness.replay import Cloud
from ..harness.report import Row, at_most, compared, duration
from ..harness.wrk import Load, load_during

CHECKS = "signature_checks_total"


def measure_round(
    daemon: Daemon, cloud: Cloud, images: list[Json], rest_seconds: float
) -> tuple[Load, Load]:
    """The load at rest, and then for just as long as one refresh takes."""
    api = daemon.client()
    checks, etag = daemon.metric(CHECKS), api.expect(200, "HEAD", "/images").headers["etag"]

    def is_published() -> bool:
        return api.expect(200, "HEAD", "/images").headers["etag"] != etag

    def rest() -> None:
        end = time.monotonic() + rest_seconds
        # It polls too, so that only the refresh differs between the two.
        wait_until("the rest to end", lambda: is_published() or time.monotonic() > end)

    with ExitStack() as hold:

        def refresh() -> None:
            hold.close()
            wait_until("the new images", is_published, limit=300)

        hold.enter_context(cloud.gate.closed())
        cloud.gate.wait_for_a_call()
        cloud.set_images(images)
        at_rest = load_during(api, "/flavors", rest)
        require_equal("signatures checked at rest", daemon.metric(CHECKS) - checks, 0)
        refreshing = load_during(api, "/flavors", refresh)
    require_equal("signatures checked under load", daemon.metric(CHECKS) - checks, len(images))
    daemon.require_advertised(images=len(images))
    return at_rest, refreshing


def run(bench: Bench) -> Iterator[Row]:
    count, rounds, rest_seconds = bench.pick((10_000, 3, 10.0), quick=(2_000, 2, 0.5))
    # A verdict is kept only while its image is listed, so two sets are always new in turn.
    sets = [bench.recording.images(bench.p384.new_ids(count)) for _ in range(2)]
    with bench.replay() as server:
        cloud = server.add_cloud(bench.recording.flavors(100), sets[1])
        region = manifests.region(cloud.endpoint, bench.p384)
        with bench.daemon([region], "--refresh-interval", "1s") as daemon:
            daemon.wait_until_serving()
            loads = [
                measure_round(daemon, cloud, images, rest_seconds)
                for images in islice(cycle(sets), rounds)
            ]
    taken = duration(median(refreshing.seconds for _, refreshing in loads))
    yield compared(
        f"p99 during a refresh of {count:,} signed images, which took {taken}",
        median(refreshing.p99_seconds for _, refreshing in loads),
        median(at_rest.p99_seconds for at_rest, _ in loads),
        duration,
        at_most(2),
    )
