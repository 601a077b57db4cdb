"""Cluster API and CAPO, from their releases' own manifests.

Each manager runs here in place of its Deployment, with that pod's arguments and ServiceAccount.
"""

import base64
import re
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benches.harness.checks import require, wait_until
from benches.harness.client import Json
from benches.harness.process import child, isolated

from .install import BIN, CAPI, CAPO, ORC, SOURCES
from .kube import Kube

MANAGERS = {
    "capi": SOURCES / CAPI,
    "bootstrap": SOURCES / CAPI / "bootstrap/kubeadm",
    "control-plane": SOURCES / CAPI / "controlplane/kubeadm",
    "capo": SOURCES / CAPO,
}
FIRST_PORT = 9500
NEEDS_A_KUBELET = {"Deployment", "Service", "Certificate", "Issuer"}

Processes = dict[str, subprocess.Popen[bytes]]


def webhook_clients(item: Json) -> Iterator[Json]:
    yield from (hook["clientConfig"] for hook in item.get("webhooks", []))
    if conversion := item.get("spec", {}).get("conversion", {}).get("webhook"):
        yield conversion["clientConfig"]


def install(kube: Kube, release: Path, port: int) -> Json:
    """Points the release's webhooks at `port`, and returns its Deployment."""
    objects = kube.parse(kube.kubectl("kustomize", release / "config/default"))
    ca = base64.b64encode(Path(kube.settings["KUBE_LAB_CA"]).read_bytes()).decode()
    for item in objects:
        for client in webhook_clients(item):
            path = client.pop("service")["path"]
            client.update(url=f"https://127.0.0.1:{port}{path}", caBundle=ca)
    kube.create(*(it for it in objects if it["kind"] not in NEEDS_A_KUBELET))
    return next(it for it in objects if it["kind"] == "Deployment")


def arguments(kube: Kube, pod: Json, port: int) -> list[str]:
    # clusterctl would fill in these defaults.
    own = [re.sub(r"\$\{\w+:=([^}]*)\}", r"\1", it) for it in pod["containers"][0]["args"]]
    return [
        *own,
        "--leader-elect=false",
        f"--webhook-port={port}",
        # The API server's certificate is good for any port of 127.0.0.1.
        f"--webhook-cert-dir={Path(kube.settings['KUBE_LAB_CA']).parent}",
        f"--health-addr=127.0.0.1:{port + 1}",
        "--diagnostics-address=0",
    ]


def wait_for_webhooks(name: str, process: subprocess.Popen[bytes], port: int) -> None:
    def listens() -> bool:
        require(process.poll() is None, f"{name} ended as it started")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(f"the webhooks of {name}", listens, pause=0.5)


@contextmanager
def running(kube: Kube, folder: Path) -> Iterator[Processes]:
    ports = {name: FIRST_PORT + 2 * index for index, name in enumerate(MANAGERS)}
    # CAPO watches this kind, whether or not a machine refers to one.
    images = SOURCES / ORC / "config/crd/bases/openstack.k-orc.cloud_images.yaml"
    kube.kubectl("create", "-f", images)
    deployments = {name: install(kube, MANAGERS[name], port) for name, port in ports.items()}
    kube.kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=2m")

    with ExitStack() as stack:
        command: list[str | Path] = [
            "kube-controller-manager",
            "--secure-port=0",
            "--leader-elect=false",
            f"--kubeconfig={kube.settings['KUBECONFIG']}",
            "--controllers=namespace,garbagecollector,clusterrole-aggregation",
        ]
        log = folder / "kube-controller-manager.log"
        manager = stack.enter_context(child(command, log, isolated(kube.settings)))
        processes = {"kube-controller-manager": manager}
        wait_until(
            "Cluster API's roles to be aggregated",
            lambda: kube.get("default", "clusterrole/capi-aggregated-manager-role").get("rules"),
            pause=1,
        )
        for name, deployment in deployments.items():
            pod = deployment["spec"]["template"]["spec"]
            account = deployment["metadata"]["namespace"], pod["serviceAccountName"]
            env = kube.as_account(*account, folder / f"{name}.kubeconfig")
            command = [BIN / name, *arguments(kube, pod, ports[name])]
            processes[name] = stack.enter_context(child(command, folder / f"{name}.log", env))
        for name, port in ports.items():
            wait_for_webhooks(name, processes[name], port)
        yield processes
