"""The time of a plan over many regions, and whether it grows with the replicas."""

from collections import Counter
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import cycle
from statistics import median, quantiles

from ..harness.bench import Bench
from ..harness.checks import require_equal
from ..harness.client import Client, Json
from ..harness.daemon import bearer
from ..harness.measured_fleet import BARE_METAL_ROOM, IDLE_HOSTS, measured_fleet
from ..harness.report import Row, at_most, compared, duration, noted, under
from ..harness.round_trips import round_trips
from ..harness.rounds import alternate

FLAVORS = IMAGES = 100
FEW, MANY = 12, BARE_METAL_ROOM
KNOWN = {"cpus": 8, "memory": 64, "gpus": 8, "gpuModel": "H100", "kubernetes": "1.31"}
PLENTIFUL = {"cpus": 128, "memory": 1024, "kubernetes": "1.31"}


def full_request(weights: dict[str, int]) -> Json:
    """It names every region, and asks for enough that the heaviest run out of room."""
    regions = {
        name: {"weight": weight, "minReplicas": int(place % 5 == 0)}
        for place, (name, weight) in enumerate(weights.items())
    }
    return {
        "replicas": len(regions) * 5 // 2,
        "needs": KNOWN,
        "preferences": {"regions": regions},
        "current": dict.fromkeys(list(regions)[::3], 2),
    }


def weighted_request(weights: dict[str, int], replicas: int) -> Json:
    regions = {name: {"weight": weight} for name, weight in weights.items()}
    return {"replicas": replicas, "needs": PLENTIFUL, "preferences": {"regions": regions}}


def one_by_one(request: Json, free: int) -> dict[str, int]:
    """The planner's rules, a replica at a time. Ties go to the lowest ID."""
    regions, current = request["preferences"]["regions"], Counter(request.get("current", {}))
    shares = Counter({name: it.get("minReplicas", 0) for name, it in regions.items()})

    def priority(name: str) -> tuple[bool, Fraction]:
        extra = shares[name] - regions[name].get("minReplicas", 0)
        return shares[name] < current[name], Fraction(regions[name]["weight"], 2 * extra + 1)

    while shares.total() < request["replicas"]:
        with_room = (name for name in sorted(regions) if shares[name] < current[name] + free)
        shares[max(with_room, key=priority)] += 1
    return dict(+shares)


def check_plan(api: Client, request: Json, expected: dict[str, int], flavor: str) -> None:
    plan = api.expect(200, "POST", "/placements", request).json()
    require_equal("replicas left over", plan["unplaced"], 0)
    shares = {it["region"]: it["replicas"] for it in plan["allocations"]}
    require_equal("the shares", shares, expected)
    for it in plan["allocations"]:
        require_equal("the flavor", it["flavor"].rpartition(".")[0], f"{it['region']}.{flavor}")
    require_equal("uncertain replicas", plan["uncertain"], 0)


def run(bench: Bench) -> Iterator[Row]:
    # The weights of either count add up to a divisor of MANY.
    count, rounds, requests = bench.pick((100, 10, 500), quick=(20, 2, 100))
    with measured_fleet(bench, regions=count, flavors=FLAVORS, images=IMAGES) as (daemon, regions):
        api = Client(f"{daemon.url}/api/v1", bearer())
        weights = dict(zip(regions, cycle((1, 2, 3, 4))))
        full = full_request(weights)
        few, many = (weighted_request(weights, replicas) for replicas in (FEW, MANY))
        exact = {name: MANY * it // sum(weights.values()) for name, it in weights.items()}
        check_plan(api, full, one_by_one(full, IDLE_HOSTS), "h100.x8")
        check_plan(api, few, one_by_one(few, FEW), "metal.l40s.x4")
        check_plan(api, many, exact, "metal.l40s.x4")

        def times(request: Json) -> Callable[[], list[float]]:
            return lambda: round_trips(api, "/placements", request, requests)

        samples = alternate(rounds, times(full), times(few), times(many))

    of_full, of_few, of_many = ([it for batch in own for it in batch] for own in samples)
    work = f"A plan over {count} regions"
    yield under(f"{work}: median", median(of_full), duration, 0.001)
    yield noted(f"{work}: p99", quantiles(of_full, n=100)[-1], duration)
    growth = f"{work}: {MANY:,} replicas against {FEW}"
    yield compared(growth, median(of_many), median(of_few), duration, at_most(1.5))
