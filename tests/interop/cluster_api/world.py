"""Everything that a scenario works with."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benches.harness.checks import require, wait_until

from .cloud import Cloud
from .controllers import Processes
from .kube import Kube
from .site import Regiond


@dataclass(frozen=True)
class World:
    cloud: Cloud
    kube: Kube
    regiond: Regiond
    controllers: Processes
    folder: Path

    def wait(self, what: str, is_done: Callable[[], object], limit: float = 420) -> None:
        """Gives up at once if a program has ended."""

        def check() -> object:
            for name, process in (self.controllers | {"regiond": self.regiond.process}).items():
                require(process.poll() is None, f"{name} ended during the wait for {what}")
            return is_done()

        wait_until(what, check, limit=limit, pause=3)
