"""The Job that restarts the readers of cloud.conf, run here in place of a kubelet."""

import json
import shutil
import subprocess
from pathlib import Path

from benches.harness.checks import require, require_equal
from benches.harness.client import Json
from benches.harness.process import isolated, output_of

from .install import CLOUD_PROVIDER, SOURCES
from .kube import Kube

SYSTEM = "kube-system"
RELEASE = SOURCES / CLOUD_PROVIDER
READERS = [
    "manifests/controller-manager/openstack-cloud-controller-manager-ds.yaml",
    "manifests/cinder-csi-plugin/cinder-csi-controllerplugin.yaml",
    "manifests/cinder-csi-plugin/cinder-csi-nodeplugin.yaml",
    "charts/openstack-cloud-controller-manager",
    "charts/cinder-csi-plugin",
]
# These have labels much like the readers', but credentials of their own.
BYSTANDERS = ["manifests/manila-csi-plugin/csi-nodeplugin.yaml", "charts/manila-csi-plugin"]

Labels = dict[str, str]


def render(kube: Kube, chart: Path, folder: Path) -> str:
    """One chart depends on a library, though not for its pods' labels. It gets an empty one."""
    copy = shutil.copytree(chart, folder / "charts" / chart.name, dirs_exist_ok=True)
    library = copy / "charts/common"
    (library / "templates").mkdir(parents=True, exist_ok=True)
    about = {"apiVersion": "v2", "name": "common", "version": "0.0.0", "type": "library"}
    (library / "Chart.yaml").write_text(json.dumps(about))
    (library / "templates/_labels.tpl").write_text('{{ define "common.labels.standard" }}{{ end }}')
    return output_of(["helm", "template", "any", copy], isolated(kube.settings)).decode()


def pod_labels(kube: Kube, sources: list[str], folder: Path) -> list[Labels]:
    found = []
    for source in (RELEASE / it for it in sources):
        text = render(kube, source, folder) if source.is_dir() else source.read_text()
        templates = [it.get("spec", {}).get("template") for it in kube.parse(text)]
        require(any(templates), f"{source} has no pod template")
        found += [it["metadata"]["labels"] for it in templates if it]
    return found


def pod(namespace: str, name: str, labels: Labels) -> Json:
    metadata = {"namespace": namespace, "name": name, "labels": labels}
    spec = {"containers": [{"name": "idle", "image": "none"}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def jobs(workload: Kube) -> dict[str, Json]:
    return {it["metadata"]["name"]: it for it in workload.items(SYSTEM, "jobs")}


def run(workload: Kube, job: Json, folder: Path) -> None:
    spec = job["spec"]["template"]["spec"]
    env = workload.as_account(SYSTEM, spec["serviceAccountName"], folder / "job.kubeconfig")
    for container in spec.get("initContainers", []) + spec["containers"]:
        require("kubectl" in container["image"], f"the Job's image is {container['image']}")
        program, *arguments = container.get("command", ["kubectl"]) + container.get("args", [])
        require_equal("the Job's program", Path(program).name, "kubectl")
        command = ["kubectl", *arguments]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
        require(done.returncode == 0 and not done.stderr, f"{command} said: {done.stderr}")


def require_only_readers_go(workload: Kube, job: Json, folder: Path) -> None:
    # A new cluster has no readers yet, and the Job must not fail there.
    run(workload, job, folder)

    readers = pod_labels(workload, READERS, folder)
    others = [*pod_labels(workload, BYSTANDERS, folder), {"k8s-app": "kube-dns"}, {}]
    going = [pod(SYSTEM, f"reader-{number}", it) for number, it in enumerate(readers)]
    staying = [pod(SYSTEM, f"other-{number}", it) for number, it in enumerate(others)]
    staying += [pod("default", f"elsewhere-{number}", it) for number, it in enumerate(readers)]
    workload.create(*going, *staying)
    run(workload, job, folder)

    left = {it["metadata"]["name"] for it in workload.items(SYSTEM, "pods", "-A")}
    spared = [it["metadata"]["labels"] for it in going if it["metadata"]["name"] in left]
    require(not spared, f"the Job did not restart the pods with these labels: {spared}")
    hit = [it["metadata"] for it in staying if it["metadata"]["name"] not in left]
    require(not hit, f"the Job deleted pods that do not read cloud.conf: {hit}")
