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
PUSHED, PULLED = "pushed", "pulled"


def run(bench: Bench) -> Iterator[Row]:
    # Many short rounds, as the margin is narrower than the drift between long ones.
    rounds, seconds = bench.pick((40, 0.3), quick=(4, 0.3))
    peered = {site: f"{site}.{manifests.REGION}" for site in (PUSHED, PULLED)}

    def rate(client: Client) -> Callable[[], float]:
        return lambda: load_for(client, "/flavors", seconds).per_second

    with bench.replay() as server:
        cloud = server.add_cloud(bench.recording.flavors(FLAVORS))
        offered = manifests.region(cloud.endpoint)
        offered["spec"]["sharing"] = {"peers": [HUB]}
        with bench.daemon([offered]) as site:
            site.wait_until_serving()
            peers = manifests.peer(PUSHED, site.url, HUB_TOKEN)
            peers += manifests.pulled_peer(PULLED, HUB_TOKEN)
            with (
                bench.daemon([manifests.region(cloud.endpoint), *peers]) as hub,
                bench.daemon([offered, *manifests.hub(HUB, hub.url, HUB_TOKEN)]),
            ):
                hub.wait_until_serving([manifests.REGION, *peered.values()])
                listing = hub.client().get("/flavors")
                require_equal("the flavors listed", len(listing.json()), FLAVORS)
                for name, region in peered.items():
                    api = hub.client(region)
                    require_equal("the origin", api.get("").json()["spec"]["origin"]["peer"], name)
                    require_equal("the peered listing", api.get("/flavors").body, listing.body)
                clients = [hub.client(region) for region in (manifests.REGION, *peered.values())]
                local, pushed, pulled = medians(rounds, *map(rate, clients))

    work = f"Listing {FLAVORS} flavors of"
    yield compared(f"{work} a peered region", pushed, local, per_second, at_least(0.95))
    yield compared(f"{work} a site that dials out", pulled, local, per_second, at_least(0.95))
