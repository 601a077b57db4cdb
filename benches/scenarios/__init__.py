"""One scenario a module. Each has `run`, which yields rows of the table."""

from collections.abc import Callable, Iterator

from ..harness.bench import Bench
from ..harness.report import Row
from . import (
    cluster,
    command,
    creation,
    first_refresh,
    identity_growth,
    inventory_growth,
    latency,
    listing,
    memory,
    peering,
    placement,
    unchanged,
)

SCENARIOS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "listing": listing.run,
    "latency": latency.run,
    "first-refresh": first_refresh.run,
    "unchanged": unchanged.run,
    "creation": creation.run,
    "command": command.run,
    "memory": memory.run,
    "inventory-growth": inventory_growth.run,
    "identity-growth": identity_growth.run,
    "placement": placement.run,
    "cluster": cluster.run,
    "peering": peering.run,
}
