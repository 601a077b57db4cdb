"""Runs a StatefulSet's pod as a kubelet would, in a sandbox and on a loopback address."""

import base64
import json
import os
import shutil
import signal
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from benches.harness.checks import require, wait_until
from benches.harness.client import Json

from . import image

# What the downward API would give, by the resource's name.
AMOUNTS = {"cpu": "2", "memory": "1024"}


@dataclass
class Pod:
    objects: list[Json]
    role: str
    address: str
    # The names that the cluster's DNS would know.
    hosts: dict[str, str]
    parent: Path
    ordinal: int = 0
    process: subprocess.Popen[bytes] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        sets = (it for it in self.objects if it["kind"] == "StatefulSet")
        own = next(it for it in sets if it["metadata"]["name"].endswith(self.role))
        self.name = f"{own['metadata']['name']}-{self.ordinal}"
        self.spec = own["spec"]["template"]["spec"]
        (self.container,) = self.spec["containers"]
        self.folder = self.parent / self.name
        shutil.rmtree(self.folder, ignore_errors=True)
        (self.folder / "tmp").mkdir(parents=True)
        self.fill_volumes()
        own_names = f"{self.name}.{own['spec']['serviceName']}.team.svc.cluster.local {self.name}"
        names = {"localhost": "127.0.0.1", own_names: self.address, **self.hosts}
        (self.folder / "hosts").write_text("".join(f"{ip} {it}\n" for it, ip in names.items()))

    def data(self, kind: str, name: str) -> Json:
        named = (it for it in self.objects if it["metadata"]["name"] == name)
        return next(it["data"] for it in named if it["kind"] == kind)

    def fill_volumes(self) -> None:
        self.volumes = {it["name"]: self.make_volume(it) for it in self.spec["volumes"]}

    def make_volume(self, volume: Json) -> Path:
        folder: Path = self.folder / volume["name"]
        if claim := volume.get("persistentVolumeClaim"):
            folder = self.parent / claim["claimName"]
        folder.mkdir(exist_ok=True)
        if source := volume.get("configMap"):
            for name, text in self.data("ConfigMap", source["name"]).items():
                (folder / name).write_text(text)
        if source := volume.get("secret"):
            for name, text in self.data("Secret", source["secretName"]).items():
                (folder / "new").write_bytes(base64.b64decode(text))
                (folder / "new").chmod(source["defaultMode"])
                (folder / "new").replace(folder / name)
        return folder

    def environment(self) -> dict[str, str]:
        fields = {"metadata.name": self.name, "status.podIP": self.address}
        # The pods share one network namespace, so each must keep to its own address.
        settings = {"PATH": "/usr/sbin:/usr/bin", "_CONDOR_BIND_ALL_INTERFACES": "false"}
        for variable in self.container["env"]:
            match variable:
                case {"valueFrom": {"fieldRef": {"fieldPath": path}}}:
                    value = fields[path]
                case {"valueFrom": {"resourceFieldRef": {"resource": resource}}}:
                    value = AMOUNTS[resource.split(".")[1]]
                case _:
                    value = variable["value"].replace("$$", "$")
            settings[variable["name"]] = value
        return settings

    def sandbox(self) -> list[str | Path]:
        user = self.spec["securityContext"]
        words = [*image.bubblewrap(), "--die-with-parent", "--cap-drop", "ALL", "--unshare-user"]
        words += ["--uid", str(user["runAsUser"]), "--gid", str(user["runAsGroup"])]
        words += ["--unshare-pid", "--unshare-uts", "--hostname", self.name]
        words += ["--ro-bind", image.ROOT / "usr", "/usr", "--proc", "/proc", "--dev", "/dev"]
        for name in ("bin", "sbin", "lib", "lib64"):
            words += ["--symlink", f"usr/{name}", f"/{name}"]
        own = {"tmp": "/tmp", "hosts": "/etc/hosts", "last-words": "/dev/termination-log"}
        for name, target in own.items():
            words += ["--bind", self.folder / name, target]
        for mount in self.container["volumeMounts"]:
            source = self.volumes[mount["name"]] / mount.get("subPath", "")
            words += [
                "--ro-bind" if mount.get("readOnly") else "--bind",
                source,
                mount["mountPath"],
            ]
        return [*words, "--chdir", self.container["workingDir"]]

    def start(self) -> None:
        """Starts its container, or starts it again."""
        (self.folder / "last-words").write_text("")
        with (self.folder / "log").open("ab") as log, (self.folder / "info").open("w") as info:
            command = [*self.sandbox(), "--as-pid-1", "--info-fd", str(info.fileno())]
            self.process = subprocess.Popen(
                [*command, *self.container["command"]],
                env=self.environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[info.fileno()],
            )

    def try_run(self, *command: str) -> subprocess.CompletedProcess[str]:
        whole = [*self.sandbox(), *command]
        return subprocess.run(whole, env=self.environment(), capture_output=True, text=True)

    def run(self, script: str) -> str:
        """As `kubectl exec` would."""
        done = self.try_run("bash", "-ec", script)
        require(
            done.returncode == 0, f"`{script}` failed in {self.name}: {done.stdout}{done.stderr}"
        )
        return done.stdout.strip()

    def is_ready(self) -> bool:
        require(self.is_running(), f"{self.name} has stopped")
        return self.try_run(*self.container["readinessProbe"]["exec"]["command"]).returncode == 0

    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def signal(self, number: signal.Signals) -> None:
        if self.is_running():
            os.kill(json.loads((self.folder / "info").read_text())["child-pid"], number)

    def wait(self, limit: float = 60) -> str:
        """Returns its termination message."""
        wait_until(f"{self.name} to stop", lambda: not self.is_running(), limit=limit)
        return (self.folder / "last-words").read_text().strip()

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self.wait()
