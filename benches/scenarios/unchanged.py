"""What refreshes cost when nothing has changed, on the real OpenStack and Kubernetes APIs."""

import json
import re
import time
from collections.abc import Iterator

from ..harness import manifests
from ..harness.bench import Bench
from ..harness.checks import require, wait_until
from ..harness.client import Json
from ..harness.daemon import Daemon
from ..harness.glance import seeded_images
from ..harness.labs import Kubernetes, kubernetes
from ..harness.namespace import declare
from ..harness.report import Row, none_of

IMAGES = 100
# Status is written by a loop of its own, a little after a refresh.
STATUS_LAG_SECONDS = 1.5


def region_writes(cluster: Kubernetes) -> float:
    """The API server's own count, as a write that changes nothing moves no resourceVersion."""
    pattern = r'^apiserver_request_total{.*resource="regions".*verb="(?:PATCH|PUT|APPLY)".* (\S+)$'
    metrics = cluster.kubectl("get", "--raw", "/metrics")
    return sum(map(float, re.findall(pattern, metrics, re.MULTILINE)))


def etags(daemon: Daemon) -> set[tuple[str, str]]:
    api, targets = daemon.client(), ("/flavors", "/images", "/externalnetworks", "/exclusions")
    return {(target, api.get(target).headers["etag"]) for target in targets}


def run(bench: Bench) -> Iterator[Row]:
    refreshes, lab = bench.pick(3, quick=2), bench.lab
    with kubernetes() as cluster, seeded_images(lab, bench.p384.new_ids(IMAGES)):
        region = manifests.region(lab["AUTH_URL"], bench.p384)
        namespace = declare(cluster, manifests.secret(lab), region)

        def stored() -> Json:
            name = f"regions.region.unikorn-cloud.org/{manifests.REGION}"
            return json.loads(cluster.kubectl("get", "-n", namespace.name, name, "-o", "json"))

        with namespace.replica(bench.program, "--refresh-interval", "1s") as daemon:
            daemon.wait_until_serving()
            wait_until("the status", lambda: stored().get("status", {}).get("images") == IMAGES)
            time.sleep(STATUS_LAG_SECONDS)
            checks, tags = daemon.metric("signature_checks_total"), etags(daemon)
            version, writes = stored()["metadata"]["resourceVersion"], region_writes(cluster)
            require(checks >= IMAGES and writes, "the first refresh did not move the counters")

            daemon.wait_for_refreshes(refreshes)
            time.sleep(STATUS_LAG_SECONDS)
            work = f"{refreshes} refreshes with no change"
            checked = daemon.metric("signature_checks_total") - checks
            yield none_of(f"{work}: signatures checked", checked)
            yield none_of(f"{work}: ETags changed", len(etags(daemon) - tags))
            has_moved = stored()["metadata"]["resourceVersion"] != version
            yield none_of(f"{work}: status writes", max(region_writes(cluster) - writes, has_moved))
