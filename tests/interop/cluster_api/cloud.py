"""The OpenStack lab, with room for the clusters, as its admin sees it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benches.harness import labs
from benches.harness.client import Client, Json
from benches.harness.process import REPOSITORY

PORT = "15300"
FIXTURE = REPOSITORY / "fixtures/gpu-cloud"
H100_HOSTS = 4
# How many there are of these fixture hosts. The second kind takes the control plane.
HOSTS = {"h100": H100_HOSTS, "pinned0": 2}
# The fixture has no flavor that needs a root volume.
DISKLESS = "a100.x3.diskless"


class Cloud:
    def __init__(self, lab: labs.OpenStack) -> None:
        self.lab = lab
        self.keystone = lab.keystone_as_admin()
        headers = self.keystone.headers | {"openstack-api-version": "compute 2.61"}
        catalog = self.keystone.get("/auth/catalog").json()["catalog"]
        urls = {it["name"]: it["endpoints"][0]["url"] for it in catalog}
        self.nova = Client(urls["nova"], headers)
        self.glance = Client(urls["glance"] + "/v2", self.keystone.headers)
        self.neutron = Client(urls["neutron"] + "/v2.0", self.keystone.headers)
        self.cinder = Client(urls["cinder"], self.keystone.headers)
        self.octavia = Client(urls["octavia"] + "/v2/lbaas", self.keystone.headers)

    def servers(self) -> list[Json]:
        return list(self.nova.get("/servers/detail?all_tenants=1").json()["servers"])

    def project_of(self, credential: str) -> str | None:
        """None once that application credential is revoked."""
        for user in self.keystone.get("/users").json()["users"]:
            listing = self.keystone.get(f"/users/{user['id']}/application_credentials").json()
            for it in listing["application_credentials"]:
                if it["id"] == credential:
                    return str(it["project_id"])
        return None

    def add_diskless_flavor(self) -> None:
        flavor = {"id": DISKLESS, "name": DISKLESS, "vcpus": 16, "ram": 131072, "disk": 0}
        specs = {"hw:cpu_policy": "dedicated", "pci_passthrough:alias": "a100:3"}
        if self.nova.send("GET", f"/flavors/{DISKLESS}").status == 404:
            self.nova.expect(200, "POST", "/flavors", {"flavor": flavor})
        self.nova.expect(200, "POST", f"/flavors/{DISKLESS}/os-extra_specs", {"extra_specs": specs})

    @contextmanager
    def without_octavia(self) -> Iterator[None]:
        """Takes it out of the catalog. It goes on running, so the admin can still count."""
        [service] = self.keystone.get("/services?type=load-balancer").json()["services"]
        path = f"/services/{service['id']}"
        self.keystone.expect(200, "PATCH", path, {"service": {"enabled": False}})
        try:
            yield
        finally:
            self.keystone.expect(200, "PATCH", path, {"service": {"enabled": True}})


def hosts() -> Json:
    layout = json.loads((FIXTURE / "hosts.json").read_text())
    for name, total in HOSTS.items():
        [model] = (it for it in layout["hosts"] if it["name"] == name)
        layout["hosts"] += [model | {"name": f"{name}-{number}"} for number in range(1, total)]
    return layout


@contextmanager
def started(folder: Path) -> Iterator[Cloud]:
    file = folder / "hosts.json"
    file.write_text(json.dumps(hosts()))
    os.environ.update(LAB_PORT=PORT, LAB_WITH="compute,cinder,octavia", LAB_HOSTS=str(file))
    with labs.openstack() as lab:
        cloud = Cloud(lab)
        cloud.add_diskless_flavor()
        yield cloud
