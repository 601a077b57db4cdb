"""Starts the labs and the controllers, and runs the scenarios. Takes the path of regiond."""

import fcntl
import shutil
import socket
import struct
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from benches.harness.checks import Failure, progress, require
from benches.harness.process import unwind_on_signals

from . import cloud, controllers, install, kube, scenarios, site
from .world import World

FOLDER = install.HOME / "run"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def raise_loopback() -> None:
    names = [name for _, name in socket.if_nameindex()]
    # The managers' webhooks listen on every address.
    require(names == ["lo"], "this needs a network namespace of its own: run `make check-interop`")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def check(program: Path) -> None:
    raise_loopback()
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(mode=0o700)
    with ExitStack() as stack:
        openstack = stack.enter_context(cloud.started(FOLDER))
        progress("starting Kubernetes, Cluster API and CAPO")
        management = stack.enter_context(kube.started(kube.MANAGEMENT_PORT))
        site.install(management, openstack)
        managers = stack.enter_context(controllers.running(management, FOLDER))

        with site.replica(program, management, FOLDER / "regiond.log") as regiond:
            scenarios.with_octavia(World(openstack, management, regiond, managers, FOLDER))
        # A new replica reads the catalog at once.
        log = FOLDER / "regiond-without-octavia.log"
        with openstack.without_octavia(), site.replica(program, management, log) as regiond:
            scenarios.without_octavia(World(openstack, management, regiond, managers, FOLDER))


if __name__ == "__main__":
    unwind_on_signals()
    start = time.monotonic()
    try:
        check(Path(sys.argv[1]))
    except Failure as failure:
        notes = getattr(failure, "__notes__", [])
        sys.exit("\n".join([*notes, f"check-interop: {failure}", f"The logs are in {FOLDER}"]))
    progress(f"passed in {time.monotonic() - start:.0f} s")
