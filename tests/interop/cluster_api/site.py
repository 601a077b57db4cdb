"""regiond, installed from its chart, and run with the pod's arguments and ServiceAccount."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benches.harness import manifests
from benches.harness.checks import require, wait_until
from benches.harness.client import Json
from benches.harness.process import REPOSITORY, child, isolated, output_of

from .cloud import FIXTURE, HOSTS, Cloud
from .kube import Kube

NAMESPACE = "regiond"
TEAMS = ["team-a", "team-b"]
PLANNER = "planner"


def region(kube: Kube, cloud: Cloud) -> Json:
    [fixture] = kube.parse((FIXTURE / "region.yaml").read_text())
    openstack = fixture["spec"]["openstack"]
    openstack["endpoint"] = cloud.lab["AUTH_URL"]
    openstack["serviceAccountSecret"]["name"] = manifests.SECRET
    for layout in openstack["compute"]["hosts"]:
        layout["names"] = [f"{it}*" if it in HOSTS else it for it in layout["names"]]
    # Nova's default quotas fit no H100 node, so a claim must be able to raise them.
    ceiling = {"instances": 20, "cores": 2048, "ram": 16 * 1024 * 1024}
    openstack["identity"] = {"quotas": {"ceiling": ceiling}}
    return {"name": "demo", "spec": fixture["spec"]}


def install(kube: Kube, cloud: Cloud) -> None:
    for namespace in (NAMESPACE, *TEAMS):
        kube.kubectl("create", "namespace", namespace)
    account = manifests.secret(cloud.lab)
    account["metadata"]["namespace"] = NAMESPACE
    kube.create(account)
    kube.kubectl("create", "serviceaccount", PLANNER)
    users = [f"system:serviceaccount:default:{PLANNER}"]
    values = {
        "regions": [region(kube, cloud)],
        "organizations": [{"name": "acme", "spec": {"namespaces": TEAMS, "limits": {"gpus": 64}}}],
        "auth": {"bindings": [{"users": users, "role": "provisioner", "organizations": ["acme"]}]},
    }
    helm: list[str | Path] = ["helm", "install", "regiond", REPOSITORY / "deploy/chart"]
    output_of([*helm, "-n", NAMESPACE, "-f-"], isolated(kube.settings), json.dumps(values).encode())


@dataclass(frozen=True)
class Regiond:
    program: Path
    process: subprocess.Popen[bytes]
    client_env: dict[str, str]

    def run(self, *arguments: str) -> str:
        """The command line, as a provisioner of the teams' organization."""
        return output_of([self.program, *arguments], self.client_env).decode()

    def serves(self) -> bool:
        command: list[str | Path] = [self.program, "flavors"]
        return subprocess.run(command, env=self.client_env, capture_output=True).returncode == 0


def arguments(kube: Kube, pod: Json, folder: Path) -> list[str]:
    """The pod's, with the files of its volumes under `folder`."""
    [container] = pod["containers"]
    volumes = {it["name"]: it["configMap"]["name"] for it in pod["volumes"]}
    for mount in container["volumeMounts"]:
        place = folder / mount["mountPath"].lstrip("/")
        place.mkdir(parents=True, exist_ok=True)
        for key, text in kube.get(NAMESPACE, f"configmap/{volumes[mount['name']]}")["data"].items():
            (place / key).write_text(text)
    return [it.replace("=/etc/", f"={folder}/etc/") for it in container["args"]]


@contextmanager
def replica(program: Path, kube: Kube, log: Path) -> Iterator[Regiond]:
    pod = kube.get(NAMESPACE, "deployment/regiond")["spec"]["template"]["spec"]
    [container] = pod["containers"]
    [port] = (it["containerPort"] for it in container["ports"] if it["name"] == "api")
    ca = log.with_name("regiond-ca.crt")
    token = kube.kubectl("create", "token", PLANNER, "--audience=regiond", "--duration=24h").strip()
    client = {"URL": f"https://localhost:{port}", "TOKEN": token, "CA_FILE": str(ca)}
    client_env = isolated({f"REGIOND_{name}": value for name, value in client.items()})
    env = kube.as_account(NAMESPACE, pod["serviceAccountName"], log.with_name("regiond.kubeconfig"))

    with child([program, *arguments(kube, pod, log.parent)], log, env) as process:
        regiond = Regiond(program, process, client_env)

        def serves() -> bool:
            require(process.poll() is None, "regiond ended as it started")
            if published := kube.get(NAMESPACE, "configmap/regiond-ca"):
                ca.write_text(published["data"]["ca.crt"])
            return bool(published) and regiond.serves()

        wait_until("regiond to serve the region", serves, pause=1)
        yield regiond
