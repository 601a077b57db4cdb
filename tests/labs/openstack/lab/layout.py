"""Where the lab keeps its files and which ports it uses."""

import os
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1]
FIXTURES = SOURCE.parents[2] / "fixtures/gpu-cloud"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
LAB = Path(os.environ.get("LAB_DIR") or CACHE / "openstack-lab").resolve()
PORT = int(os.environ.get("LAB_PORT") or 15000)
VENV, BLANK, RUN = LAB / "venv", LAB / "blank", LAB / f"run-{PORT}"

# In port order. Name: (catalog type, catalog path, WSGI module).
SERVICES = {
    "keystone": ("identity", "/v3", "keystone.wsgi.api"),
    "nova": ("compute", "/v2.1", "nova.wsgi.osapi_compute"),
    "glance": ("image", "", "glance.wsgi.api"),
    "neutron": ("network", "", "neutron.wsgi.api"),
    "placement": ("placement", "", "placement.wsgi.api"),
}
PORTS = {name: PORT + offset for offset, name in enumerate(SERVICES)}
URL = {name: f"http://127.0.0.1:{PORTS[name]}{SERVICES[name][1]}" for name in SERVICES}
