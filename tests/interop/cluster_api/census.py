"""An admin's count of the whole cloud, and of regiond's records in Kubernetes."""

from collections import Counter
from collections.abc import Iterable

from .site import NAMESPACE
from .world import World

Thing = tuple[str, str]
"""Its collection and its ID."""

KEYSTONE = ["projects", "users"]
NOVA = ["servers?all_tenants=1", "os-server-groups?all_projects=1"]
NEUTRON = ["networks", "subnets", "ports", "routers", "floatingips", "trunks", "rbac-policies"]
CINDER = ["volumes?all_tenants=1", "snapshots?all_tenants=1", "backups?all_tenants=1"]
OCTAVIA = ["loadbalancers", "listeners", "pools", "healthmonitors"]


def count(world: World) -> set[Thing]:
    cloud = world.cloud
    lists = [
        (cloud.keystone, KEYSTONE),
        (cloud.nova, NOVA),
        (cloud.glance, ["images?visibility=all"]),
        (cloud.neutron, [*NEUTRON, "security-groups", "security-group-rules"]),
        (cloud.cinder, CINDER),
        (cloud.octavia, OCTAVIA),
    ]
    found: set[Thing] = set()
    for api, targets in lists:
        for target in targets:
            key = target.partition("?")[0].removeprefix("os-").replace("-", "_")
            items = api.get(f"/{target}").json()[key]
            if key == "security_groups":
                # Only a cloud admin may delete a project's default group. Its rules still count.
                items = [it for it in items if it["name"] != "default"]
            found |= {(key, it["id"]) for it in items}
    for kind in ("identities", "secrets"):
        found |= {(kind, it["metadata"]["name"]) for it in world.kube.items(NAMESPACE, kind)}
    return found


def tally(things: Iterable[Thing]) -> Counter[str]:
    return Counter(sorted(collection for collection, _ in things))
