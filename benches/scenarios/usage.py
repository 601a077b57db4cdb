"""Polling the servers of many identities, and a month's report on them."""

import json
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from statistics import median

from ..harness import manifests
from ..harness.bench import Bench
from ..harness.checks import require, require_equal, wait_until
from ..harness.client import Client, Json, Reply
from ..harness.daemon import Daemon, Home, bearer, home, launch
from ..harness.replay import Answer, Cloud, always
from ..harness.report import Row, bounded, duration, mebibytes, noted, under
from ..harness.rounds import timed
from ..harness.server import Request
from ..harness.tenants import last_segment

ORGANIZATIONS = 100
CREATORS = 4
# Each identity has had this many servers one after another, and the last still runs.
SERVERS = 10
DAYS = 30
POLL = "GET nova/v2.1/os-simple-tenant-usage/ID"
QUIET = ["--refresh-interval", "1h", "--audit-interval", "30d"]


def servers(flavor: str, start: datetime) -> Reply:
    def at(number: int) -> str:
        return (start + timedelta(days=DAYS * number / SERVERS)).replace(tzinfo=None).isoformat()

    def server(number: int) -> Json:
        ended = at(number + 1) if number + 1 < SERVERS else None
        times = {"started_at": at(number), "ended_at": ended}
        return {"instance_id": f"{number:032x}", "flavor": flavor, "state": "active", **times}

    return Reply.of({"tenant_usage": {"server_usages": [server(it) for it in range(SERVERS)]}})


def populate(daemon: Daemon, count: int) -> None:
    def create_share(first: int) -> None:
        api = daemon.client()
        for number in range(first, count, CREATORS):
            api.expect(201, "POST", "/identities", {"organization": f"o{number % ORGANIZATIONS}"})

    pool = ThreadPoolExecutor(CREATORS)
    shares = pool.map(create_share, range(CREATORS))
    pool.shutdown(wait=False)  # An interrupt must not wait for thousands of creations.
    list(shares)


def count_calls(cloud: Cloud) -> list[str]:
    """From now on, the list gets the project of each poll, and the route of any other call."""
    calls: list[str] = []

    def counted(route: str, answer: Answer) -> Answer:
        def count(request: Request) -> Reply:
            calls.append(last_segment(request) if route == POLL else route)
            return answer(request)

        return count

    cloud.routes = {route: counted(route, answer) for route, answer in cloud.routes.items()}
    return calls


def calls_in_one_interval(bench: Bench, place: Home, cloud: Cloud, count: int) -> float:
    """For each identity, in the second interval. The first fills the ledgers."""
    interval = bench.pick(60, quick=10)
    with launch(
        bench.program, *place.flags(), *QUIET, "--usage-interval", f"{interval}s"
    ) as daemon:
        ledgers = place.folder / "state" / "usage"
        wait_until("the ledgers", lambda: len(list(ledgers.glob("*.json"))) == count, pause=0.5)
        # Rounds start a tenth of an interval after the launch, and then once in each.
        start = daemon.launched + interval * 1.05
        require(time.perf_counter() < start, "the first round took longer than an interval")
        time.sleep(start - time.perf_counter())
        calls = count_calls(cloud)
        time.sleep(interval)
        require_equal("identities polled", len(Counter(calls)), count)
        return len(calls) / count


def backdate(place: Home, start: datetime) -> None:
    """Usage counts from an identity's creation, and these were created a moment ago."""
    for file in (place.folder / "state" / "usage").glob("*.json"):
        stored = json.loads(file.read_text())
        stored["ledger"]["memberships"][0]["since"] = start.isoformat()
        file.write_text(json.dumps(stored))


def run(bench: Bench) -> Iterator[Row]:
    count, end = bench.pick(10_000, quick=200), datetime.now(UTC).replace(microsecond=0)
    start = end - timedelta(days=DAYS)
    organizations = [
        manifests.resource("Organization", f"o{it}", {}) for it in range(ORGANIZATIONS)
    ]
    with bench.replay() as server:
        cloud = server.add_cloud(bench.recording.flavors(100))
        declared = [manifests.region(cloud.endpoint), manifests.secret(bench.lab), *organizations]
        with home(*declared) as place:
            with launch(
                bench.program, *place.flags(), *QUIET, "--creations-per-minute", "1000000"
            ) as daemon:
                daemon.wait_until_serving()
                flavor = daemon.client().get("/flavors?minGpus=1").json()[0]
                populate(daemon, count)
            cloud.routes[POLL] = always(servers(flavor["metadata"]["name"], start))
            log = always(Reply.of({"instanceActions": []}))
            cloud.routes["GET nova/v2.1/servers/ID/os-instance-actions"] = log
            calls = calls_in_one_interval(bench, place, cloud, count)
            work = f"Polling {count:,} identities: calls for each in one interval"
            yield bounded(work, calls, lambda it: f"{it:g}", 1)

            backdate(place, start)
            with launch(bench.program, *place.flags(), *QUIET) as daemon:
                daemon.wait_until_serving()
                api = Client(f"{daemon.url}/api/v1", bearer())
                target = f"/usage?from={start:%FT%TZ}&to={end:%FT%TZ}"
                report = api.get(target).json()
                used = sum(sum(it["gpuHours"].values()) for it in report["organizations"])
                expected = count * DAYS * 24 * flavor["spec"]["gpu"]["count"]
                require_equal("GPU hours", (round(used), report["problems"]), (expected, []))
                seconds = median(timed(lambda: api.get(target)) for _ in range(7))
                work = f"A month's usage of {count:,} identities, each with {SERVERS} servers"
                yield under(work, seconds, duration, 1)
                yield noted("That daemon: peak memory", daemon.peak_mib(), mebibytes)
