"""From launch to listings on the real Glance, against fetching its pages alone."""

import time
from collections.abc import Iterator

from ..harness import manifests
from ..harness.bench import Bench
from ..harness.checks import require, require_equal
from ..harness.client import Client
from ..harness.glance import seeded_images
from ..harness.proxy import proxy
from ..harness.report import Row, at_most, compared, duration
from ..harness.rounds import medians


def run(bench: Bench) -> Iterator[Row]:
    count, rounds = bench.pick((1000, 5), quick=(1000, 1))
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

    with seeded_images(lab, ids):
        # This both learns which pages regiond asks for, and warms the services.
        with proxy(lab) as tap:
            refresh(tap.endpoint)
        targets = [it.request.target for it in tap.exchanges if it.service == "glance"]
        refreshed, fetched = medians(
            rounds, lambda: refresh(lab["AUTH_URL"]), lambda: fetch(targets)
        )
    work = f"First refresh of {count:,} P-384 images, real Glance ({len(targets)} pages)"
    yield compared(work, refreshed, fetched, duration, at_most(1.25))
