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


def running():
    records = (path.read_text().split() for path in RUN.glob("*.pid"))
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


def check_ports():
    for port in PORTS.values():
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            sys.exit(f"cannot listen on port {port}, set LAB_PORT: {os.strerror(error.errno)}")


def start():
    shutil.rmtree(RUN, ignore_errors=True)
    with locked("install"):
        shutil.copytree(BLANK, RUN, ignore=shutil.ignore_patterns("*.log"))
    password = (RUN / "admin-password").read_text()
    configure(RUN, password, hardened=True)
    progress(f"starting {', '.join(SERVICES)}")
    processes = {}
    for name, (_, _, module) in SERVICES.items():
        args = ["serve", module, str(PORTS[name])]
        process = processes[name] = spawn(RUN, name, args, detach=True)
        (RUN / f"{name}.pid").write_text(f"{process.pid} {started_at(process.pid)}")
    deadline = time.monotonic() + 180
    for name, process in processes.items():
        wait_for(name, process, deadline)
    progress("loading the GPU cloud")
    values = seed(password) | {"OPENSTACK": str(VENV / "bin/openstack"), "RUN_DIR": str(RUN)}
    (RUN / "env").write_text(
        "".join(f"export LAB_{key}={shlex.quote(value)}\n" for key, value in values.items())
    )
    progress(f"ready at {URL['keystone']}; logs are in {RUN}")


def stop():
    (RUN / "env").unlink(missing_ok=True)
    for pid in running():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)  # `up` discards the state, so nothing needs flushing.
    while running():
        time.sleep(0.05)


def up():
    with locked(RUN.name):
        if healthy():
            return
        install()
        stop()
        check_ports()
        try:
            start()
        except BaseException:
            stop()
            raise


def down():
    with locked(RUN.name):
        stop()


def env():
    with locked(RUN.name):
        if not healthy():
            sys.exit("the lab is not running: run `openstack-lab up`")
        print((RUN / "env").read_text(), end="")
