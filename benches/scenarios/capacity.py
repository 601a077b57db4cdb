"""Measuring capacity on the real Placement, against one call for each provider."""

import time
from collections.abc import Iterator
from statistics import median

from ..harness import manifests
from ..harness.bench import Bench
from ..harness.checks import require_equal, wait_until
from ..harness.client import Client, Reply
from ..harness.daemon import POLL_SECONDS
from ..harness.gate import Gate
from ..harness.hosts import HYPERVISORS, PROVIDERS, hypervisors
from ..harness.labs import OpenStack
from ..harness.providers import FLAVOR, SERVER, Providers, seeded_providers, uncapped_candidates
from ..harness.proxy import proxy
from ..harness.replay import route_of
from ..harness.report import Row, at_most, compared, duration, noted
from ..harness.rounds import timed
from ..harness.server import Request


def read_each(lab: OpenStack, providers: Providers) -> float:
    headers = {"x-auth-token": lab.account_token(), "openstack-api-version": "placement 1.39"}
    placement = Client(lab.origin("placement") + PROVIDERS, headers)
    start = time.perf_counter()
    replies = [placement.get(f"/{provider}/usages") for provider in providers.uuids]
    seconds = time.perf_counter() - start
    used = sum(reply.json()["usages"]["VCPU"] for reply in replies)
    require_equal("the CPUs in use", used, len(providers.servers) * SERVER["VCPU"])
    return seconds


def wait_for_count(api: Client, providers: Providers) -> None:
    def is_right() -> bool:
        counts = {it["id"]: it.get("free") for it in api.get("/capacity").json()["flavors"]}
        return bool(counts[FLAVOR] == providers.free)

    what = f"room for {providers.free} of {FLAVOR}"
    wait_until(what, is_right, limit=300, pause=2 * POLL_SECONDS)


def run(bench: Bench) -> Iterator[Row]:
    count, rounds = bench.pick((1000, 3), quick=(200, 1))
    lab, gate = bench.lab, Gate()
    by_daemon, one_by_one = [], []
    with uncapped_candidates(lab), seeded_providers(lab, count) as providers, proxy(lab) as tap:
        # The lab's Nova has no compute nodes, and a provider without one counts for nothing.
        nodes = hypervisors(providers.uuids)

        def intercept(service: str, request: Request) -> Reply | None:
            gate.pass_through(service)
            return nodes if route_of(service, request) == HYPERVISORS else None

        tap.intercept = intercept
        with bench.daemon([manifests.region(tap.endpoint)], "--refresh-interval", "2s") as daemon:
            daemon.wait_until_serving()
            api = daemon.client()
            wait_for_count(api, providers)
            first = time.perf_counter() - daemon.launched
            for _ in range(rounds):
                with gate.closed("placement"):
                    one_by_one.append(read_each(lab, providers))
                    gate.wait_for_a_call()
                    providers.delete_a_server()
                by_daemon.append(timed(lambda: wait_for_count(api, providers)))

    work = f"Measuring capacity over {count:,} providers, real Placement"
    yield compared(work, median(by_daemon), median(one_by_one), duration, at_most(0.1))
    yield noted("Those providers: launch to the first capacity", first, duration)
