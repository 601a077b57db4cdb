"""Making a cloud's services hang."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .checks import require
from .labs import SERVICES


class Gate:
    def __init__(self) -> None:
        self._services: tuple[str, ...] = ()
        self._is_open = threading.Event()
        self._has_caller = threading.Event()

    def pass_through(self, service: str) -> None:
        if service in self._services:
            self._has_caller.set()
            self._is_open.wait()

    @contextmanager
    def closed(self, *services: str) -> Iterator[None]:
        """Answers no call to these services, or to any, until the block ends."""
        self._has_caller.clear()
        self._is_open.clear()
        self._services = services or SERVICES
        try:
            yield
        finally:
            self._services = ()
            self._is_open.set()

    def wait_for_a_call(self) -> None:
        require(self._has_caller.wait(30), "regiond did not call its cloud within 30 s")
