"""Installs what the check needs, then runs it in a network namespace of its own."""

import fcntl
import os
import sys

from benches.harness import labs
from benches.harness.checks import Failure
from benches.harness.daemon import binary
from benches.harness.process import find_program, isolated

from . import cloud, install, kube


def main() -> None:
    unshare = find_program("unshare")
    install.HOME.mkdir(parents=True, exist_ok=True)
    # Labs name their folders by port, so the namespace does not keep two runs apart.
    lock = os.open(install.HOME / "lock", os.O_CREAT | os.O_WRONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise Failure("another run is in progress") from None
    os.set_inheritable(lock, True)

    os.environ["LAB_PORT"] = cloud.PORT
    labs.control(labs.OPENSTACK_LAB, "install")
    # One that a killed run left behind cannot be reached from a new namespace.
    labs.control(labs.OPENSTACK_LAB, "down")
    kube.control(kube.MANAGEMENT_PORT, "install")
    install.install()

    command = [unshare, "--net", "--map-root-user", sys.executable, "-m", f"{__package__}.check"]
    os.execve(unshare, [*command, str(binary())], isolated())


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"check-interop: {failure}")
