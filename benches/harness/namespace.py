"""An installation of regiond in the Kubernetes lab."""

import json
import uuid
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from .client import Client, Json
from .daemon import Daemon, launch
from .labs import Kubernetes
from .process import REPOSITORY

LEADER_LEASE = "regiond-leader"


@dataclass(frozen=True)
class Namespace:
    cluster: Kubernetes
    name: str

    def write(self, *manifests: Json) -> None:
        for manifest in manifests:
            document = json.dumps(manifest).encode()
            self.cluster.kubectl("apply", "--server-side", "-n", self.name, "-f-", stdin=document)

    def replica(self, program: Path, *flags: str) -> AbstractContextManager[Daemon]:
        # Each pod has a host name of its own.
        env = self.cluster.settings | {"HOSTNAME": f"regiond-{uuid.uuid4().hex[:8]}"}
        return launch(program, "--kubernetes", "--namespace", self.name, *flags, env=env)

    def identities(self) -> Client:
        """A new connection, for targets under the Identity resources."""
        group = "/apis/region.unikorn-cloud.org/v1alpha1"
        return self.cluster.client(f"{group}/namespaces/{self.name}/identities")

    def identity_names(self) -> set[str]:
        return {it["metadata"]["name"] for it in self.identities().get("").json()["items"]}

    def lease_holders(self) -> dict[str, str | None]:
        """By the Lease's name. A replica that takes one anew does so under another name."""
        api = self.cluster.client(f"/apis/coordination.k8s.io/v1/namespaces/{self.name}")
        leases = api.get("/leases").json()["items"]
        return {it["metadata"]["name"]: it["spec"].get("holderIdentity") for it in leases}


def declare(cluster: Kubernetes, *manifests: Json) -> Namespace:
    """Returns the new namespace that holds them."""
    crds = REPOSITORY / "deploy/chart/crds/crds.yaml"
    cluster.kubectl("apply", "--server-side", "--force-conflicts", "-f", crds)
    cluster.kubectl("wait", "--for=condition=Established", "-f", crds)
    namespace = Namespace(cluster, f"bench-{uuid.uuid4().hex[:8]}")
    cluster.kubectl("create", "namespace", namespace.name)
    namespace.write(*manifests)
    return namespace
