"""The callers. Each repeats one step until it is told to stop."""

import http.client
import threading
import time
import uuid
from collections import deque
from dataclasses import dataclass, field

from ..harness.checks import progress, require
from ..harness.client import Reply
from ..harness.daemon import Daemon
from .deployment import Caller

LISTINGS = ("/flavors", "/flavors?minGpus=1", "/images", "/externalnetworks")
# 502 is what a refused password gives until the new Secret is read, and a replica that ends.
WORTH_RETRYING = {429, 502, 503}
RETRY_LIMIT_SECONDS = 240
KEPT_IDENTITIES = 2


@dataclass
class Lister:
    """The cloud's inventory never changes, so every reply must equal the first."""

    api: Caller
    done: int = 0
    failed: int = 0

    def run(self, stop: threading.Event) -> None:
        first = {target: self.api.send("GET", target).body for target in LISTINGS}
        while not stop.wait(0.02):
            for target, body in first.items():
                self.done += 1
                if fault := self._fault(target, body):
                    self.failed += 1
                    if self.failed <= 10:
                        progress(f"GET {target} failed: {fault}")

    def _fault(self, target: str, expected: bytes) -> str | None:
        try:
            reply = self.api.send("GET", target)
        except (OSError, http.client.HTTPException) as error:
            return repr(error)
        is_right = (reply.status, reply.body) == (200, expected)
        return None if is_right else f"{reply.status} {reply.body[:200]!r}"


@dataclass
class Provisioner:
    """Keeps a few identities, so that each lives through some of the trouble."""

    api: Caller
    created: int = 0
    retries: int = 0
    _kept: deque[str] = field(default_factory=deque)

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(0.5):
            self._create()
            if len(self._kept) > KEPT_IDENTITIES:
                self._delete_oldest()
        while self._kept:
            self._delete_oldest()

    def _create(self) -> None:
        key = {"idempotency-key": str(uuid.uuid4())}
        reply = self._persist("POST", "/identities", b'{"name": "soak"}', key)
        require(reply.status == 201, f"a creation answered {reply.status}: {reply.body!r}")
        self._kept.append(reply.json()["metadata"]["id"])
        self.created += 1

    def _delete_oldest(self) -> None:
        retries = self.retries
        reply = self._persist("DELETE", f"/identities/{self._kept.popleft()}", b"", {})
        # An interrupted deletion may finish by itself before the retry.
        is_gone = reply.status == 200 or (reply.status == 404 and self.retries > retries)
        require(is_gone, f"a deletion answered {reply.status}: {reply.body!r}")

    def _persist(self, method: str, target: str, body: bytes, headers: dict[str, str]) -> Reply:
        deadline = time.monotonic() + RETRY_LIMIT_SECONDS
        while True:
            reply = self.api.send(method, target, body, headers)
            if reply.status not in WORTH_RETRYING or time.monotonic() > deadline:
                return reply
            self.retries += 1
            time.sleep(1)


@dataclass
class MemoryWatch:
    daemon: Daemon
    samples: list[float] = field(default_factory=list)

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(0.5):
            self.samples.append(self.daemon.resident_mib())
