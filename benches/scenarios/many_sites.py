"""One hub, and many real daemons that dial it."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack

from ..harness import manifests
from ..harness.bench import Bench
from ..harness.checks import require_equal, wait_until
from ..harness.client import Client
from ..harness.daemon import HUB, Daemon, bearer
from ..harness.fleet import add_regions
from ..harness.report import Row, bounded, mebibytes

FLAVORS, IMAGES = 100, 100
POLLS = 3


def wait_for_polls(hub: Daemon) -> None:
    api = Client(f"{hub.url}/api/v1", bearer())
    times: dict[str, set[str]] = {}

    def each_was_polled() -> bool:
        for peer in api.get("/peers").json():
            times.setdefault(peer["metadata"]["name"], set()).add(peer["status"]["renewedTime"])
        return all(len(seen) > POLLS for seen in times.values())

    wait_until(f"{POLLS} more polls of each site", each_was_polled, limit=300, pause=1)


def run(bench: Bench) -> Iterator[Row]:
    count = bench.pick(200, quick=10)
    with bench.replay() as server, ExitStack() as running:
        regions = add_regions(
            server, bench.recording, bench.p256, regions=count, flavors=FLAVORS, images=IMAGES
        )
        tokens = {name: secrets.token_hex(32) for name in regions}
        peers = [it for name in regions for it in manifests.pulled_peer(name, tokens[name])]
        hub = running.enter_context(bench.daemon(peers, "--refresh-interval", "10s"))
        for name, region in regions.items():
            region["spec"]["sharing"] = {"peers": [HUB]}
            dialled = manifests.hub(HUB, hub.url, tokens[name])
            running.enter_context(bench.daemon([region, *dialled])).wait_until_serving([name])
        peered = [f"{name}.{name}" for name in regions]
        hub.wait_until_serving(peered)
        for region in peered:
            api = hub.client(region)
            for target, expected in (("/flavors", FLAVORS), ("/images", IMAGES)):
                require_equal(f"{region}{target}", len(api.get(target).json()), expected)
            # This one goes through the tunnel.
            require_equal(f"{region}/identities", api.get("/identities").json(), [])
        wait_for_polls(hub)
        require_equal("the connections", hub.metric("peer_connections"), count)
        peak = hub.peak_mib()
    work = f"Peak memory, a hub that {count} sites dial, each with {FLAVORS} flavors and images"
    yield bounded(work, peak, mebibytes, 256)
