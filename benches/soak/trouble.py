"""What is done to the cloud, and to a cluster."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ..harness import manifests
from ..harness.checks import progress, require
from ..harness.labs import SERVICES, OpenStack
from .deployment import Deployment
from .replicas import Replicas

OUTAGE_SECONDS = 5
# Longer than a Lease lasts, so the leader and every lock lapse.
API_OUTAGE_SECONDS = 15

Event = Callable[[], None]


def set_password(lab: OpenStack, password: str) -> None:
    change = {"user": {"password": password}}
    lab.keystone_as_admin().expect(200, "PATCH", f"/users/{lab['USER_ID']}", change)


@dataclass
class Trouble:
    lab: OpenStack
    deployment: Deployment
    outages: int = 0
    password_changes: int = 0

    def events(self) -> list[Event]:
        return [
            partial(self._stop_and_start, "keystone"),
            self._change_password,
            partial(self._stop_and_start, "nova"),
            partial(self._stop_and_start, "glance"),
            partial(self._stop_and_start, "neutron"),
            self._change_password,
            partial(self._stop_and_start, *SERVICES),
        ]

    def summary(self) -> str:
        require(self.password_changes, "the password was never changed; run for longer")
        return f"outages: {self.outages}; password changes: {self.password_changes}"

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
        self.deployment.write(manifests.secret(self.lab, password))
        self.password_changes += 1


@dataclass(kw_only=True)
class ClusterTrouble(Trouble):
    replicas: Replicas
    api_restarts: int = 0

    def events(self) -> list[Event]:
        return [
            partial(self._roll_during_outage, "glance"),
            self._restart_api,
            self._change_password,
            self._roll,
            partial(self._stop_and_start, "nova"),
            partial(self._roll_during_outage, "keystone"),
            self._restart_api,
            partial(self._stop_and_start, "neutron"),
            partial(self._roll_during_outage, *SERVICES),
        ]

    def summary(self) -> str:
        own = f"replicas replaced: {self.replicas.replaced}; API restarts: {self.api_restarts}"
        return f"{super().summary()}; {own}"

    def _roll(self) -> None:
        progress("rolling the replicas")
        list(self.replicas.roll())

    def _roll_during_outage(self, *services: str) -> None:
        progress(f"stopping {', '.join(services)}, and rolling the replicas")
        rollout = self.replicas.roll()
        with self.lab.stopped(*services):
            end = time.monotonic() + OUTAGE_SECONDS
            while time.monotonic() < end:
                next(rollout, None)
                time.sleep(0.05)
        list(rollout)
        self.outages += 1

    def _restart_api(self) -> None:
        progress("stopping the API server")
        with self.replicas.namespace.cluster.stopped():
            time.sleep(API_OUTAGE_SECONDS)
        self.api_restarts += 1
