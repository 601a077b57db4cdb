"""Starts and stops the services."""

import os
import shlex
import shutil
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

from .install import install
from .layout import BLANK, HOME, KNOWN, PORTS, RUN, URL, VENV, WANTED, WITH, regions_of, started
from .seed import seed, seed_keystone, seed_region
from .settings import configure
from .tools import fail, locked, progress, spawn


def started_at(pid):
    """A live process's start time, which tells it from a later one with the same pid."""
    with suppress(OSError):
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        threads, start = fields[16], fields[18]
        # A zombie keeps its port until its last thread has gone.
        return None if (state, threads) == ("Z", "1") else start


def running(names):
    paths = (RUN / f"{name}.pid" for name in names)
    records = (path.read_text().split() for path in paths if path.exists())
    return [int(pid) for pid, start in records if started_at(pid) == start]


def healthy():
    return (RUN / "env").exists() and len(running(KNOWN)) == len(started())


def wait_for(name, process, deadline):
    """A service listens only once its application has loaded."""
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", PORTS[name]), 1):
            return
        time.sleep(0.1)
    fail(HOME[KNOWN[name].region], name, f"{name} did not start")


def check_ports(names):
    for port in map(PORTS.get, names):
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            sys.exit(f"cannot listen on port {port}, set LAB_PORT: {os.strerror(error.errno)}")


def launch(names, prepare=lambda: None):
    """Workers call other services as they start, so they wait for those and for `prepare`."""
    progress(f"starting {', '.join(names)}")
    gates = [HOME[region] / "workers-may-start" for region in regions_of(names)]
    for gate in gates:
        gate.unlink(missing_ok=True)
    processes = {}
    for name in names:
        service = KNOWN[name]
        args = ["serve", service.module, str(PORTS[name]), *service.backend.split()]
        process = processes[name] = spawn(HOME[service.region], name, args, detach=True)
        (RUN / f"{name}.pid").write_text(f"{process.pid} {started_at(process.pid)}")
    deadline = time.monotonic() + 400
    for name, process in processes.items():
        if not KNOWN[name].backend:
            wait_for(name, process, deadline)
    prepare()
    for gate in gates:
        gate.touch()
    for name, process in processes.items():
        wait_for(name, process, deadline)


def kill(names):
    for pid in running(names):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)  # SQLite keeps whatever was committed.
    while running(names):
        time.sleep(0.05)


def add(names):
    """Starts services that the lab does not have yet, and puts them in the catalog."""
    check_ports(names)
    new_regions = [region for region in regions_of(names) if not HOME[region].exists()]
    with locked("install"):
        for region in new_regions:
            shutil.copytree(BLANK, HOME[region], ignore=shutil.ignore_patterns("*.log"))
    for region in new_regions:
        configure(HOME[region], admin_password(), region=region, hardened=True)
    launch(names, lambda: seed_keystone(admin_password()))
    if not (RUN / "env").exists():
        progress("loading the GPU cloud")
        values = seed(admin_password())
        values |= {"OPENSTACK": str(VENV / "bin/openstack"), "RUN_DIR": str(RUN)}
        (RUN / "env").write_text(
            "".join(f"export LAB_{key}={shlex.quote(value)}\n" for key, value in values.items())
        )
    for region in new_regions:
        seed_region(admin_password(), region)
    progress(f"ready at {URL['keystone']}; logs are in {RUN}")


def admin_password():
    return (RUN / "admin-password").read_text()


def discard():
    (RUN / "env").unlink(missing_ok=True)
    kill(KNOWN)


def up():
    with locked(RUN.name):
        # Hosts are part of Nova's settings, so they cannot be added to a running lab.
        if not healthy() or ("compute" in WITH) != (RUN / "hosts.json").exists():
            install()
            discard()
            shutil.rmtree(RUN, ignore_errors=True)
        try:
            if missing := [name for name in WANTED if name not in started()]:
                add(missing)
        except BaseException:
            discard()
            raise


def down():
    with locked(RUN.name):
        discard()


def chosen(names):
    if unknown := [name for name in names if name not in started()]:
        sys.exit(f"this lab has no service {unknown[0]}; it has: {', '.join(started())}")
    return [name for name in started() if name in names or not names]


def stop(*names):
    with locked(RUN.name):
        kill(chosen(names))


def start(*names):
    with locked(RUN.name):
        if not (RUN / "env").exists():
            sys.exit("the lab has no data to start with: run `openstack-lab up`")
        if stopped := [name for name in chosen(names) if not running([name])]:
            check_ports(stopped)
            launch(stopped)


def env():
    with locked(RUN.name):
        if not healthy():
            sys.exit("the lab is not running: run `openstack-lab up`")
        print((RUN / "env").read_text(), end="")
