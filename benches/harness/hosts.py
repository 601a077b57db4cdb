"""Hosts for recorded clouds, in the real Placement's shapes."""

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from .client import Client, Json, Reply
from .labs import OpenStack
from .replay import Cloud, always

PROVIDERS = "/resource_providers"
HYPERVISORS = "GET nova/v2.1/os-hypervisors/detail"
CANDIDATES = "GET placement/allocation_candidates"
UP: Json = {"state": "up", "status": "enabled"}
TRAITS = ["COMPUTE_NODE", "COMPUTE_IMAGE_TYPE_QCOW2", "HW_CPU_X86_AVX2", "HW_CPU_X86_AVX512F"]


def hypervisors(hosts: Iterable[str]) -> Reply:
    """Nova's list, for providers that are named by their UUIDs."""
    return Reply.of({"hypervisors": [UP | {"id": it, "service": {"host": it}} for it in hosts]})


@dataclass(frozen=True)
class HostModel:
    provider: Json
    parts: dict[str, Json]
    """The replies for its traits, inventories and usages."""

    def add_hosts(self, cloud: Cloud, totals: Mapping[str, int], *, idle: int, full: int) -> None:
        """Each host has `totals`, by resource class."""
        [inventory, *_] = self.parts["inventories"]["inventories"].values()
        inventories = {name: inventory | {"total": total} for name, total in totals.items()}
        route, providers = f"GET placement{PROVIDERS}", []
        for usages in [dict.fromkeys(totals, 0)] * idle + [dict(totals)] * full:
            host = str(uuid.uuid4())
            names = dict.fromkeys(("uuid", "root_provider_uuid", "name"), host)
            providers.append(self.provider | names)
            own = {"traits": TRAITS, "inventories": inventories, "usages": usages}
            for part, recorded in self.parts.items():
                reply = Reply.of(recorded | {part: own[part]})
                cloud.routes[f"{route}/{host}/{part}"] = always(reply)
        cloud.routes[route] = always(Reply.of({"resource_providers": providers}))
        # Whatever class is asked for, the idle hosts have it free and the full ones do not.
        resources = {name: {"capacity": total, "used": 0} for name, total in totals.items()}
        summaries = {it["uuid"]: {"resources": resources} for it in providers[:idle]}
        cloud.routes[CANDIDATES] = always(Reply.of({"provider_summaries": summaries}))
        cloud.routes[HYPERVISORS] = always(hypervisors(it["uuid"] for it in providers))


def record_host(lab: OpenStack) -> HostModel:
    headers = lab.keystone_as_admin().headers | {"openstack-api-version": "placement 1.39"}
    api = Client(lab.origin("placement") + PROVIDERS, headers)
    [provider] = api.get("?name=metal0").json()["resource_providers"]
    parts = ("traits", "inventories", "usages")
    return HostModel(provider, {it: api.get(f"/{provider['uuid']}/{it}").json() for it in parts})
