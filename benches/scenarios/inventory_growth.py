"""Start-up time and memory with ten times the regions, or the images."""

from collections.abc import Callable, Iterator
from statistics import median

from ..harness.bench import Bench
from ..harness.fleet import add_regions
from ..harness.replay import Replay
from ..harness.report import Row, at_most, compared, duration, mebibytes
from ..harness.rounds import alternate

FLAVORS = 100
Start = Callable[[], tuple[float, float]]


def starter(bench: Bench, server: Replay, *, regions: int, images: int) -> Start:
    """Each call starts a daemon, and gives its time to listings and its peak memory."""
    declared = add_regions(
        server, bench.recording, bench.p384, regions=regions, flavors=FLAVORS, images=images
    )

    def start() -> tuple[float, float]:
        with bench.daemon(declared.values()) as daemon:
            seconds = daemon.wait_until_serving(list(declared))
            daemon.require_advertised(flavors=regions * FLAVORS, images=regions * images)
            return seconds, daemon.peak_mib()

    return start


def growth(bench: Bench, work: str, large: Start, small: Start) -> Iterator[Row]:
    samples = alternate(bench.pick(3, quick=1), large, small)
    for place, (what, unit) in enumerate([("start", duration), ("peak memory", mebibytes)]):
        after, before = (median(sample[place] for sample in own) for own in samples)
        yield compared(f"{work}: {what}", after, before, unit, at_most(10))


def run(bench: Bench) -> Iterator[Row]:
    regions, images = bench.pick((10, 1000), quick=(2, 200))
    with bench.replay() as server:
        yield from growth(
            bench,
            f"{regions * 10} regions against {regions}",
            starter(bench, server, regions=regions * 10, images=100),
            starter(bench, server, regions=regions, images=100),
        )
        yield from growth(
            bench,
            f"{images * 10:,} images against {images:,}",
            starter(bench, server, regions=1, images=images * 10),
            starter(bench, server, regions=1, images=images),
        )
