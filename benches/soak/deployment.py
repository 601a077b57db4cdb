"""The daemons under test, and the way in which callers reach them."""

import http.client
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count

from ..harness.client import Client, Json, Reply
from ..harness.daemon import Daemon

# Every outage is far shorter than --max-stale, so no listing may fail.
FLAGS = ["--refresh-interval", "2s", "--max-stale", "3m", "--audit-interval", "30s"]
FLAGS += ["--usage-interval", "10s"]


def is_ready(daemon: Daemon) -> bool:
    return Client(daemon.admin.url).send("GET", "/readyz").status == 200


@dataclass
class Deployment:
    """Like a Service, it sends callers only to daemons whose last probe passed."""

    write: Callable[[Json], None]
    """Declares a manifest."""
    daemons: list[Daemon] = field(default_factory=list)
    ready: list[Daemon] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def add(self, daemon: Daemon) -> None:
        """For one that has just passed its probe."""
        with self._lock:
            self.daemons, self.ready = [*self.daemons, daemon], [*self.ready, daemon]

    def remove(self, daemon: Daemon) -> None:
        with self._lock:
            self.daemons = [it for it in self.daemons if it is not daemon]
            self.ready = [it for it in self.ready if it is not daemon]

    def probe(self, stop: threading.Event) -> None:
        while not stop.wait(0.5):
            with self._lock:
                self.ready = [daemon for daemon in self.daemons if is_ready(daemon)]


class Caller:
    """For one thread. It takes the ready daemons in turn, on connections that it keeps."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._turns = count()
        self._clients: dict[str, Client] = {}

    def send(
        self, method: str, target: str, body: bytes = b"", headers: Mapping[str, str] | None = None
    ) -> Reply:
        if not (ready := self._deployment.ready):
            raise ConnectionRefusedError("no daemon is ready")
        daemon = ready[next(self._turns) % len(ready)]
        self._clients = {it.url: self._clients.get(it.url) or it.client() for it in ready}
        try:
            return self._clients[daemon.url].send(method, target, body, headers)
        except (OSError, http.client.HTTPException) as error:
            if daemon in self._deployment.daemons:
                raise
            # A change may outlast the drain of a replica. An ingress would answer this.
            return Reply(502, repr(error).encode())
