"""What is done to the cloud."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import cycle

from ..harness import manifests
from ..harness.checks import progress
from ..harness.daemon import Daemon, Home
from ..harness.labs import SERVICES, OpenStack

OUTAGE_SECONDS = 5
CALM_SECONDS = 8


def set_password(lab: OpenStack, password: str) -> None:
    change = {"user": {"password": password}}
    lab.keystone_as_admin().expect(200, "PATCH", f"/users/{lab['USER_ID']}", change)


@dataclass
class Trouble:
    lab: OpenStack
    home: Home
    daemon: Daemon
    outages: int = 0
    password_changes: int = 0

    def run(self, seconds: float, check_callers: Callable[[], None]) -> None:
        end = time.monotonic() + seconds
        events: list[Callable[[], None]] = [
            partial(self._stop_and_start, "keystone"),
            self._change_password,
            partial(self._stop_and_start, "nova"),
            partial(self._stop_and_start, "glance"),
            partial(self._stop_and_start, "neutron"),
            self._change_password,
            partial(self._stop_and_start, *SERVICES),
        ]
        for event in cycle(events):
            time.sleep(CALM_SECONDS)
            check_callers()
            if time.monotonic() > end:
                return
            event()
            # Stale listings alone would hide a daemon that never reads its cloud again.
            self.daemon.wait_for_refreshes(2)

    def _stop_and_start(self, *services: str) -> None:
        progress(f"stopping {', '.join(services)}")
        with self.lab.stopped(*services):
            time.sleep(OUTAGE_SECONDS)
        self.outages += 1

    def _change_password(self) -> None:
        progress("changing the password")
        password = f"Soak1-{secrets.token_hex(12)}"
        set_password(self.lab, password)
        # As in life, the Secret lags, so regiond meets a refusal first.
        time.sleep(3)
        self.home.write(manifests.secret(self.lab, password))
        self.password_changes += 1
