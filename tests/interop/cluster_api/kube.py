"""Kubernetes labs, and kubectl on them."""

import base64
import json
import os
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benches.harness import labs
from benches.harness.client import Json
from benches.harness.process import isolated, output_of

MANAGEMENT_PORT, WORKLOAD_PORT = 26700, 26710


def control(port: int, verb: str) -> str:
    return output_of([labs.KUBE_LAB, verb], {**os.environ, "KUBE_LAB_PORT": str(port)}).decode()


def name_of(item: Json) -> str:
    return f"{item['kind']}/{item['metadata']['name']}"


def decoded(secret: Json, key: str) -> str:
    return base64.b64decode(secret["data"][key]).decode()


class Kube(labs.Kubernetes):
    def attempt(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """For a command that may fail."""
        command, env = ["kubectl", *arguments], isolated(self.settings)
        return subprocess.run(command, env=env, input=stdin, capture_output=True, text=True)

    def get(self, namespace: str, name: str) -> Json:
        """Takes KIND/NAME. Returns None if there is no such object."""
        found = self.kubectl("get", "-n", namespace, name, "--ignore-not-found", "-o", "json")
        return json.loads(found or "null")

    def items(self, namespace: str, kinds: str, *flags: str) -> list[Json]:
        found = self.kubectl("get", "-n", namespace, kinds, "-o", "json", *flags)
        return list(json.loads(found)["items"])

    def create(self, *objects: Json) -> None:
        document = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.kubectl("create", "-f-", stdin=json.dumps(document).encode())

    def patch(self, namespace: str, name: str, change: Json) -> None:
        self.kubectl("patch", "-n", namespace, name, "--type=merge", "-p", json.dumps(change))

    def parse(self, yaml: str) -> list[Json]:
        """Python has no YAML parser of its own, and kubectl's is the one that counts."""
        convert = ["patch", "--local", "--type=merge", "-p", "{}", "-f-", "-o", "json"]
        rest, objects = self.kubectl(*convert, stdin=yaml.encode()), []
        while rest := rest.lstrip():
            item, end = json.JSONDecoder().raw_decode(rest)
            objects.append(item)
            rest = rest[end:]
        return objects

    def as_account(self, namespace: str, account: str, file: Path) -> dict[str, str]:
        """The environment of a program that has only a ServiceAccount's rights."""
        config = json.loads(self.kubectl("config", "view", "--raw", "-o", "json"))
        token = self.kubectl("create", "token", "-n", namespace, account, "--duration=24h")
        config["users"][0]["user"] = {"token": token.strip()}
        config["contexts"][0]["context"]["namespace"] = namespace
        file.touch(0o600)
        file.write_text(json.dumps(config))
        return isolated({"PATH": self.settings["PATH"], "KUBECONFIG": str(file)})


@contextmanager
def started(port: int) -> Iterator[Kube]:
    control(port, "down")
    try:
        control(port, "up")
        words = (it for it in shlex.split(control(port, "env")) if it != "export")
        yield Kube(dict(word.split("=", 1) for word in words))
    finally:
        control(port, "down")
