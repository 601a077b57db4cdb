"""Where the lab keeps its files and which ports it uses."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).resolve().parents[1]
FIXTURES = SOURCE.parents[2] / "fixtures/gpu-cloud"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
LAB = Path(os.environ.get("LAB_DIR") or CACHE / "openstack-lab").resolve()
PORT = int(os.environ.get("LAB_PORT") or 15000)
VENV, BLANK, RUN = LAB / "venv", LAB / "blank", LAB / f"run-{PORT}"

HOSTS = Path(os.environ.get("LAB_HOSTS") or FIXTURES / "hosts.json")
REGIONS = ONE, TWO = "RegionOne", "RegionTwo"
HOME = {ONE: RUN, TWO: RUN / TWO}

PARTS = ("compute", "cinder", "octavia", "region2")
WITH = set(os.environ.get("LAB_WITH", "").replace(",", " ").split())
if unknown := sorted(WITH - set(PARTS)):
    sys.exit(f"LAB_WITH has no part {unknown[0]}; choose from {', '.join(PARTS)}")


class Service(NamedTuple):
    kind: str  # Its type in the catalog.
    path: str
    module: str
    part: str = ""  # What LAB_WITH must hold for it to run.
    backend: str = ""  # A module of backends/.
    region: str = ONE

    @property
    def project(self):
        return self.module.split(".")[0]


NOVA = Service(
    "compute", "/v2.1", "nova.wsgi.osapi_compute", backend="compute" if "compute" in WITH else ""
)
PLACEMENT = Service("placement", "", "placement.wsgi.api")
# In port order.
KNOWN = {
    "keystone": Service("identity", "/v3", "keystone.wsgi.api"),
    "nova": NOVA,
    "glance": Service("image", "", "glance.wsgi.api"),
    "neutron": Service("network", "", "neutron.wsgi.api"),
    "placement": PLACEMENT,
    "cinder": Service("block-storage", "/v3", "cinder.wsgi.api", "cinder", "volume"),
    "octavia": Service("load-balancer", "", "octavia.wsgi.api", "octavia", "balancer"),
    "nova2": NOVA._replace(part="region2", region=TWO),
    "placement2": PLACEMENT._replace(part="region2", region=TWO),
}
WANTED = [name for name, it in KNOWN.items() if not it.part or it.part in WITH]
PORTS = {name: PORT + offset for offset, name in enumerate(KNOWN)}
URL = {name: f"http://127.0.0.1:{PORTS[name]}{it.path}" for name, it in KNOWN.items()}


def started():
    """The services that this lab has, whether or not they are running now."""
    return [name for name in KNOWN if (RUN / f"{name}.pid").exists()]


def regions_of(names):
    return [region for region in REGIONS if any(KNOWN[name].region == region for name in names)]


def serving(region):
    """The service that answers for each project in a region. RegionTwo borrows what it lacks."""
    return {KNOWN[name].project: name for name in started() if KNOWN[name].region in (ONE, region)}
