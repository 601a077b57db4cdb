"""Starts the labs and the controllers, and runs the scenarios. Takes the path of regiond."""

import os
from contextlib import ExitStack
from pathlib import Path

from benches.harness import labs
from benches.harness.checks import progress

from .. import namespace
from . import cloud, controllers, install, kube, scenarios, site
from .world import World

FOLDER = namespace.HOME / "run"


def prepare() -> None:
    """Does what needs the network."""
    os.environ["LAB_PORT"] = cloud.PORT
    labs.control(labs.OPENSTACK_LAB, "install")
    # One that a killed run left behind cannot be reached from a new namespace.
    labs.control(labs.OPENSTACK_LAB, "down")
    kube.control(kube.MANAGEMENT_PORT, "install")
    install.install()


def check(program: Path) -> None:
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
    namespace.run(check, FOLDER)
