"""From launch to listings on the real Glance, against its pages alone, and after a restart."""

import json
import time
from collections.abc import Iterator

from ..harness import manifests
from ..harness.bench import Bench
from ..harness.checks import require, require_equal, wait_until
from ..harness.client import Client
from ..harness.daemon import Home, home, launch
from ..harness.glance import seeded_images
from ..harness.proxy import proxy
from ..harness.report import Row, at_most, compared, duration
from ..harness.rounds import medians


def keep_inventory(bench: Bench, place: Home) -> bytes:
    """Runs a daemon until it has stored what it read. Returns its listing of images."""
    with launch(bench.program, *place.flags()) as daemon:
        daemon.wait_until_serving()
        stored = f"{manifests.REGION}.*"
        wait_until("a stored inventory", lambda: any(place.inventories.glob(stored)), limit=30)
        return daemon.client().get("/images").body


def restart(bench: Bench, place: Home, images: bytes) -> float:
    with launch(bench.program, *place.flags()) as daemon:
        seconds = daemon.wait_until_serving(target="/images")
        require(daemon.client().get("/images").body == images, "a restart changed the images")
        # Otherwise Glance would still be busy with its pages during the next measure.
        daemon.wait_until_provisioned()
    return seconds


def run(bench: Bench) -> Iterator[Row]:
    count, rounds = bench.pick((1000, 21), quick=(1000, 1))
    lab, ids = bench.lab, bench.p384.new_ids(count)

    def refresh(endpoint: str) -> float:
        with bench.daemon([manifests.region(endpoint, bench.p384)]) as daemon:
            seconds = daemon.wait_until_serving()
            daemon.require_advertised(images=count)
            checks = daemon.metric("signature_checks_total")
            require(checks >= count, f"only {checks:.0f} signatures were checked")
        return seconds

    def fetch(targets: list[str]) -> float:
        glance = Client(lab.origin("glance"), {"x-auth-token": lab.account_token()})
        start = time.perf_counter()
        pages = [glance.get(target) for target in targets]
        seconds = time.perf_counter() - start
        listed = {image["id"] for page in pages for image in page.json()["images"]}
        require_equal("images missing from the pages", len(ids.keys() - listed), 0)
        return seconds

    region = manifests.region(lab["AUTH_URL"], bench.p384)
    with seeded_images(lab, ids), home(region, manifests.secret(lab)) as place:
        # This both learns which pages regiond asks for, and warms the services.
        with proxy(lab) as tap:
            refresh(tap.endpoint)
        targets = [it.request.target for it in tap.exchanges if it.service == "glance"]
        images = keep_inventory(bench, place)
        require_equal("images before the restart", len(json.loads(images)), count)
        refreshed, fetched, restarted = medians(
            rounds,
            lambda: refresh(lab["AUTH_URL"]),
            lambda: fetch(targets),
            lambda: restart(bench, place, images),
        )
    work = f"First refresh of {count:,} P-384 images, real Glance ({len(targets)} pages)"
    yield compared(work, refreshed, fetched, duration, at_most(1.25))
    work = f"Launch to listings after a restart, {count:,} images"
    yield compared(work, restarted, refreshed, duration, at_most(0.2))
