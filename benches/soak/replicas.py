"""Replicas in a cluster, replaced as the chart's Deployment replaces them."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from ..harness.checks import progress, require, require_equal
from ..harness.daemon import Daemon
from ..harness.namespace import Namespace
from .deployment import FLAGS, Deployment, is_ready

REPLICAS = 2
READY_LIMIT_SECONDS = 120
# The chart's is longer, as a real Service is slower to forget a pod.
PRE_STOP_SECONDS = 1


@dataclass
class Replicas:
    program: Path
    namespace: Namespace
    deployment: Deployment
    stack: ExitStack
    """Stops those that are still running at the end."""
    replaced: int = 0
    _lives: dict[int, ExitStack] = field(default_factory=dict)

    def start(self) -> None:
        for _ in range(REPLICAS):
            daemon = self._launch()
            # The first replicas have nobody to wait for, so they are ready before their listings.
            daemon.wait_until_serving()
            require(is_ready(daemon), "a replica with listings is not ready")
            self.deployment.add(daemon)

    def roll(self) -> Iterator[None]:
        """Replaces each in turn. It yields while it waits, so an outage can end meanwhile."""
        for old in self.deployment.daemons:
            new, deadline = self._launch(), time.monotonic() + READY_LIMIT_SECONDS
            while not is_ready(new):
                require(time.monotonic() < deadline, "a new replica did not become ready")
                time.sleep(0.05)
                yield
            self.deployment.add(new)
            self._retire(old)

    def _launch(self) -> Daemon:
        life = self.stack.enter_context(ExitStack())
        daemon = life.enter_context(self.namespace.replica(self.program, *FLAGS))
        self._lives[daemon.process.pid] = life
        return daemon

    def _retire(self, daemon: Daemon) -> None:
        self.deployment.remove(daemon)
        time.sleep(PRE_STOP_SECONDS)
        self._lives.pop(daemon.process.pid).close()
        require_equal("the exit status after SIGTERM", daemon.process.returncode, 0)
        self.replaced += 1
        progress("replaced a replica")
