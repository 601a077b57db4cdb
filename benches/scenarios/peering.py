"""Listings a second of a peered region, against a local one of the same hub."""

from collections.abc import Callable, Iterator

from ..harness import manifests
from ..harness.bench import Bench
from ..harness.checks import require_equal
from ..harness.client import Client
from ..harness.daemon import HUB, HUB_TOKEN
from ..harness.report import Row, at_least, compared, per_second
from ..harness.rounds import medians
from ..harness.wrk import load_for

FLAVORS = 100
SITE = "site"
PEERED = f"{SITE}.{manifests.REGION}"


def run(bench: Bench) -> Iterator[Row]:
    # Many short rounds, as the margin is narrower than the drift between long ones.
    rounds, seconds = bench.pick((40, 0.3), quick=(4, 0.3))

    def rate(client: Client) -> Callable[[], float]:
        return lambda: load_for(client, "/flavors", seconds).per_second

    with bench.replay() as server:
        cloud = server.add_cloud(bench.recording.flavors(FLAVORS))
        offered = manifests.region(cloud.endpoint)
        offered["spec"]["sharing"] = {"peers": [HUB]}
        with bench.daemon([offered]) as site:
            site.wait_until_serving()
            peer = manifests.peer(SITE, site.url, HUB_TOKEN)
            with bench.daemon([manifests.region(cloud.endpoint), *peer]) as hub:
                hub.wait_until_serving([manifests.REGION, PEERED])
                local, peered = hub.client(), hub.client(PEERED)
                require_equal("the origin", peered.get("").json()["spec"]["origin"]["peer"], SITE)
                listing = local.get("/flavors")
                require_equal("the flavors listed", len(listing.json()), FLAVORS)
                require_equal("the peered listing", peered.get("/flavors").body, listing.body)
                of_peered, of_local = medians(rounds, rate(peered), rate(local))

    work = f"Listing {FLAVORS} flavors of a peered region"
    yield compared(work, of_peered, of_local, per_second, at_least(0.95))
