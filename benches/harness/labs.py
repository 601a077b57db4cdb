"""The real OpenStack and Kubernetes APIs. A lab that was already running is left running."""

import os
import shlex
import ssl
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .checks import progress
from .client import Client
from .process import REPOSITORY, isolated, output_of

# Apart from the tests' labs, whose data and services must not be disturbed.
DEFAULT_PORTS = {"LAB_PORT": "15100", "KUBE_LAB_PORT": "26500"}
OPENSTACK_LAB = REPOSITORY / "tests/labs/openstack/openstack-lab"
KUBE_LAB = REPOSITORY / "tests/labs/kube/kube-lab"
SERVICES = ("keystone", "nova", "glance", "neutron", "placement")


def port(variable: str) -> str:
    return os.environ.get(variable) or DEFAULT_PORTS[variable]


def control(script: Path, *arguments: str) -> str:
    ports = {variable: port(variable) for variable in DEFAULT_PORTS}
    return output_of([script, *arguments], {**os.environ, **ports}).decode()


def exports(script: Path) -> dict[str, str]:
    assignments = (word for word in shlex.split(control(script, "env")) if word != "export")
    return dict(assignment.split("=", 1) for assignment in assignments)


@contextmanager
def started(script: Path, *, is_running: bool) -> Iterator[None]:
    if is_running:
        yield
        return
    progress(f"starting {script.name}")
    control(script, "up")
    try:
        yield
    finally:
        control(script, "down")


@dataclass(frozen=True)
class OpenStack:
    settings: dict[str, str]

    def __getitem__(self, name: str) -> str:
        return self.settings[f"LAB_{name}"]

    def origin(self, service: str) -> str:
        return f"http://127.0.0.1:{int(port('LAB_PORT')) + SERVICES.index(service)}"

    def account_token(self) -> str:
        """A new token of the service account, for its project."""
        user = {"id": self["USER_ID"], "password": self["PASSWORD"]}
        return self._log_in(user, {"id": self["PROJECT_ID"]})

    def keystone_as_admin(self) -> Client:
        admin = {"name": "admin", "domain": {"id": "default"}}
        token = self._log_in(admin | {"password": self["ADMIN_PASSWORD"]}, admin)
        return Client(self["AUTH_URL"], {"x-auth-token": token})

    def domain_contents(self) -> set[str]:
        """The paths in Keystone of the managed domain's projects and users."""
        keystone = self.keystone_as_admin()
        return {
            f"/{kind}/{item['id']}"
            for kind in ("projects", "users")
            for item in keystone.get(f"/{kind}?domain_id={self['DOMAIN_ID']}").json()[kind]
        }

    @contextmanager
    def tidied(self) -> Iterator[None]:
        """Deletes the projects and users that are made meanwhile."""
        before = self.domain_contents()
        try:
            yield
        finally:
            keystone = self.keystone_as_admin()
            for path in self.domain_contents() - before:
                keystone.expect(204, "DELETE", path)

    @contextmanager
    def stopped(self, *services: str) -> Iterator[None]:
        control(OPENSTACK_LAB, "stop", *services)
        try:
            yield
        finally:
            control(OPENSTACK_LAB, "start", *services)

    def _log_in(self, user: object, project: object) -> str:
        identity = {"methods": ["password"], "password": {"user": user}}
        auth = {"identity": identity, "scope": {"project": project}}
        reply = Client(self["AUTH_URL"]).expect(201, "POST", "/auth/tokens", {"auth": auth})
        return reply.headers["x-subject-token"]


@contextmanager
def openstack() -> Iterator[OpenStack]:
    env = {**os.environ, "LAB_PORT": port("LAB_PORT")}
    probe = subprocess.run([OPENSTACK_LAB, "env"], env=env, capture_output=True)
    with started(OPENSTACK_LAB, is_running=probe.returncode == 0):
        yield OpenStack(exports(OPENSTACK_LAB))


@dataclass(frozen=True)
class Kubernetes:
    settings: dict[str, str]

    def kubectl(self, *arguments: str | Path, stdin: bytes = b"") -> str:
        return output_of(["kubectl", *arguments], isolated(self.settings), stdin).decode()

    def client(self, prefix: str) -> Client:
        """A new connection as the admin, for work that one kubectl a call would make slow."""
        tls = ssl.create_default_context(cafile=self.settings["KUBE_LAB_CA"])
        headers = {"authorization": f"Bearer {self._token}"}
        return Client(self.settings["KUBE_LAB_URL"] + prefix, headers, tls)

    @contextmanager
    def stopped(self) -> Iterator[None]:
        control(KUBE_LAB, "stop-api")
        try:
            yield
        finally:
            control(KUBE_LAB, "start-api")

    @cached_property
    def _token(self) -> str:
        return self.kubectl("config", "view", "--raw", "-o", "jsonpath={.users[0].user.token}")


@contextmanager
def kubernetes() -> Iterator[Kubernetes]:
    control(KUBE_LAB, "install")
    lab = Kubernetes(exports(KUBE_LAB))
    # With no kubeconfig, kubectl would try a default address that is not the lab's.
    is_running = Path(lab.settings["KUBECONFIG"]).exists() and not subprocess.call(
        ["kubectl", "get", "--raw", "/readyz"],
        env=isolated(lab.settings),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    with started(KUBE_LAB, is_running=is_running):
        yield lab
