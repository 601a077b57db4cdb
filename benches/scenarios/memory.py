"""Peak resident memory."""

from collections.abc import Iterator

from ..harness import manifests
from ..harness.bench import Bench
from ..harness.checks import require_equal, wait_until
from ..harness.client import Client
from ..harness.daemon import Daemon, bearer
from ..harness.fleet import add_regions
from ..harness.report import Row, bounded, mebibytes
from ..harness.wrk import load_for


def one_region(bench: Bench) -> Row:
    with bench.replay() as server:
        cloud = server.add_cloud(bench.recording.flavors(100))
        with bench.daemon([manifests.region(cloud.endpoint)], "--refresh-interval", "1s") as daemon:
            daemon.wait_until_serving()
            daemon.require_advertised(flavors=100)
            load_for(daemon.client(), "/flavors", bench.pick(5, quick=1))
            peak = daemon.peak_mib()
    return bounded("Peak memory, one region of 100 flavors under load", peak, mebibytes, 40)


def wait_for_each_to_refresh(daemon: Daemon) -> None:
    api = Client(f"{daemon.url}/api/v1", bearer())

    def observations() -> set[tuple[str, str]]:
        regions = api.get("/regions").json()
        return {(it["metadata"]["id"], it["status"]["observedTime"]) for it in regions}

    before = observations()
    wait_until("a second refresh", lambda: before.isdisjoint(observations()), pause=0.5)


def many_regions(bench: Bench) -> Row:
    count, interval = bench.pick((100, "15s"), quick=(10, "2s"))
    flavors, images = 500, 1000
    with bench.replay() as server:
        regions = add_regions(
            server, bench.recording, bench.p256, regions=count, flavors=flavors, images=images
        )
        with bench.daemon(regions.values(), "--refresh-interval", interval) as daemon:
            daemon.wait_until_serving(list(regions))
            # Whatever is built on first use counts too.
            for name in regions:
                api = daemon.client(name)
                for target, expected in (("/flavors", flavors), ("/images", images)):
                    require_equal(f"{name}{target}", len(api.get(target).json()), expected)
                    gzipped = api.send("GET", target, headers={"accept-encoding": "gzip"})
                    require_equal(f"the status of {name}{target} in gzip", gzipped.status, 200)
            # A later refresh holds a new inventory beside the old one.
            wait_for_each_to_refresh(daemon)
            peak = daemon.peak_mib()
    work = f"Peak memory, {count} regions of {flavors} flavors and {images:,} images"
    return bounded(work, peak, mebibytes, 256)


def run(bench: Bench) -> Iterator[Row]:
    yield one_region(bench)
    yield many_regions(bench)
