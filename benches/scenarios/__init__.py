"""One scenario a module. Each has `run`, which yields rows of the table."""

from collections.abc import Callable, Iterator

from ..harness.bench import Bench
from ..harness.report import Row
from . import (
    capacity,
    cluster,
    cluster_proxy,
    command,
    creation,
    first_refresh,
    hung_nova,
    identity_growth,
    identity_resources,
    inventory_growth,
    large_fleet,
    latency,
    listing,
    many_sites,
    mass_expiry,
    memory,
    peering,
    placement,
    repeated_creation,
    unchanged,
    usage,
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
    "identity-resources": identity_resources.run,
    "mass-expiry": mass_expiry.run,
    "hung-nova": hung_nova.run,
    "repeated-creation": repeated_creation.run,
    "usage": usage.run,
    "capacity": capacity.run,
    "placement": placement.run,
    "large-fleet": large_fleet.run,
    "cluster": cluster.run,
    "peering": peering.run,
    "many-sites": many_sites.run,
    "cluster-proxy": cluster_proxy.run,
}
