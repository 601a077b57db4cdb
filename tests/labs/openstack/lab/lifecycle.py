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
from .layout import BLANK, PORTS, RUN, SERVICES, URL, VENV
from .seed import seed
from .settings import configure
from .tools import fail, locked, progress, spawn


def started_at(pid):
    """A live process's start time, which tells it from a later one with the same pid."""
    with suppress(OSError):
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        threads, start = fields[16], fields[18]
        # A zombie keeps its port until its last thread has gone.
        return None if (state, threads) == ("Z", "1") else start


def running(names=SERVICES):
    paths = (RUN / f"{name}.pid" for name in names)
    records = (path.read_text().split() for path in paths if path.exists())
    return [int(pid) for pid, start in records if started_at(pid) == start]


def healthy():
    return (RUN / "env").exists() and len(running()) == len(SERVICES)


def wait_for(name, process, deadline):
    """A service listens only once its application has loaded."""
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", PORTS[name]), 1):
            return
        time.sleep(0.1)
    fail(RUN, name, f"{name} did not start")


def check_ports(names=SERVICES):
    for port in map(PORTS.get, names):
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            sys.exit(f"cannot listen on port {port}, set LAB_PORT: {os.strerror(error.errno)}")


def launch(names):
    progress(f"starting {', '.join(names)}")
    processes = {}
    for name in names:
        _, _, module = SERVICES[name]
        args = ["serve", module, str(PORTS[name])]
        process = processes[name] = spawn(RUN, name, args, detach=True)
        (RUN / f"{name}.pid").write_text(f"{process.pid} {started_at(process.pid)}")
    deadline = time.monotonic() + 180
    for name, process in processes.items():
        wait_for(name, process, deadline)


def kill(names):
    for pid in running(names):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)  # SQLite keeps whatever was committed.
    while running(names):
        time.sleep(0.05)


def start_afresh():
    shutil.rmtree(RUN, ignore_errors=True)
    with locked("install"):
        shutil.copytree(BLANK, RUN, ignore=shutil.ignore_patterns("*.log"))
    password = (RUN / "admin-password").read_text()
    configure(RUN, password, hardened=True)
    launch(SERVICES)
    progress("loading the GPU cloud")
    values = seed(password) | {"OPENSTACK": str(VENV / "bin/openstack"), "RUN_DIR": str(RUN)}
    (RUN / "env").write_text(
        "".join(f"export LAB_{key}={shlex.quote(value)}\n" for key, value in values.items())
    )
    progress(f"ready at {URL['keystone']}; logs are in {RUN}")


def discard():
    (RUN / "env").unlink(missing_ok=True)
    kill(SERVICES)


def up():
    with locked(RUN.name):
        if healthy():
            return
        install()
        discard()
        check_ports()
        try:
            start_afresh()
        except BaseException:
            discard()
            raise


def down():
    with locked(RUN.name):
        discard()


def chosen(names):
    if unknown := [name for name in names if name not in SERVICES]:
        sys.exit(f"there is no service {unknown[0]}; choose from {', '.join(SERVICES)}")
    return [name for name in SERVICES if name in names or not names]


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
