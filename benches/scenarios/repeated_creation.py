"""One caller that repeats one creation and hangs up each time, beside one that behaves."""

import socket
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from urllib.parse import urlsplit

from ..harness import manifests
from ..harness.bench import Bench
from ..harness.checks import require, require_equal
from ..harness.client import Client
from ..harness.daemon import OTHER_TOKEN, bearer
from ..harness.report import Row, compared, duration, mebibytes, none_of, under
from ..harness.round_trips import raw_post
from ..harness.tenants import Tenants

NAME = "repeated"
# The largest tags that regiond takes.
ORDER = {"name": NAME, "tags": [{"name": f"tag-{it}", "value": "v" * 1024} for it in range(64)]}
# Long enough for regiond to take the request in, and far shorter than a retry takes.
PATIENCE_SECONDS = 0.02
# Within the default of --creations-per-minute.
OTHERS_PAUSE_SECONDS = 1.5


def repeat(api: Client, stop: threading.Event) -> int:
    """Returns how many requests it sent."""
    keyed = Client(api.url, api.headers | {"idempotency-key": str(uuid.uuid4())})
    request, url, sent = raw_post(keyed, "/identities", ORDER), urlsplit(api.url), 0
    while not stop.is_set():
        with socket.create_connection((url.hostname, url.port), timeout=10) as connection:
            connection.sendall(request)
            # It waits out a refusal too, so that the rate does not depend on the daemon.
            time.sleep(PATIENCE_SECONDS)
        sent += 1
    return sent


def create(api: Client) -> tuple[int, float]:
    """The status and the seconds."""
    start = time.perf_counter()
    status = api.send("POST", "/identities", b'{"name": "other"}').status
    return status, time.perf_counter() - start


def run(bench: Bench) -> Iterator[Row]:
    seconds = bench.pick(120, quick=10)
    with bench.replay() as server:
        tenants = Tenants.in_new_cloud(bench, server)
        with bench.daemon([manifests.region(tenants.cloud.endpoint)]) as daemon:
            daemon.wait_until_serving()
            api = daemon.client()
            other = Client(api.url, bearer(OTHER_TOKEN))
            before, during = [create(other) for _ in range(5)], []
            require_equal("the statuses at rest", {status for status, _ in before}, {201})

            stop, end = threading.Event(), time.monotonic() + seconds
            with ThreadPoolExecutor(1) as pool:
                sent = pool.submit(repeat, api, stop)
                try:
                    while time.monotonic() < end:
                        time.sleep(OTHERS_PAUSE_SECONDS)
                        during.append(create(other))
                finally:
                    stop.set()
            peak = daemon.peak_mib()

            made = [it for it in api.get("/identities").json() if it["metadata"]["name"] == NAME]
            require_equal("identities of the one key", len(made), 1)
            credentials = api.get(f"/identities/{made[0]['metadata']['id']}/credentials").json()
            require(len(credentials) > 1, "regiond acted on none of the repeats")
            daemon.process.kill()  # It would spend its whole drain on the repeats that wait.

    work = f"One creation repeated {sent.result():,} times in {seconds} s"
    yield under(f"{work}: peak memory", peak, mebibytes, 64)
    failed = sum(status != 201 for status, _ in during)
    yield none_of(f"{work}: failures in another caller's {len(during)} creations", failed)
    loaded, usual = (median(taken for _, taken in own) for own in (during, before))
    yield compared(f"{work}: that caller's time", loaded, usual, duration)
