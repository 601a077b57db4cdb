"""One cluster: the output of `regiond cluster manifests`, and what becomes of it."""

from dataclasses import dataclass
from functools import cached_property

from benches.harness.checks import require, require_equal
from benches.harness.client import Json

from .kube import decoded, name_of
from .world import World


@dataclass
class Cluster:
    world: World
    namespace: str
    name: str
    flags: str

    def plan(self, *more: str) -> str:
        flags = [*self.flags.split(), "--namespace", self.namespace, *more]
        return self.world.regiond.run("cluster", "manifests", self.name, *flags)

    @cached_property
    def manifests(self) -> str:
        text = self.plan()
        (self.world.folder / f"{self.name}.yaml").write_text(text)
        return text

    @cached_property
    def objects(self) -> list[Json]:
        return self.world.kube.parse(self.manifests)

    def only(self, kind: str) -> Json:
        found = [it for it in self.objects if it["kind"] == kind]
        require_equal(f"objects of the kind {kind} in the output", len(found), 1)
        return found[0]

    def apply(self, manifests: str, *flags: str) -> None:
        """A warning fails too, as that is how a deprecated field shows."""
        done = self.world.kube.attempt("apply", "--validate=strict", "-f-", *flags, stdin=manifests)
        require(done.returncode == 0 and not done.stderr, f"kubectl apply said: {done.stderr}")

    def get(self, name: str) -> Json:
        return self.world.kube.get(self.namespace, name)

    def live(self, kind: str) -> Json:
        return self.get(name_of(self.only(kind)))

    def patch(self, kind: str, change: Json) -> None:
        self.world.kube.patch(self.namespace, name_of(self.only(kind)), change)

    def scale(self, workers: int) -> None:
        """Through the subresource, as the autoscaler does."""
        pool = name_of(self.only("MachineDeployment"))
        self.world.kube.kubectl("scale", "-n", self.namespace, pool, f"--replicas={workers}")

    @property
    def secret(self) -> str:
        return f"secret/{self.only('IdentityClaim')['spec']['secretName']}"

    def cloud_conf(self) -> str:
        """Empty while there is no Secret."""
        secret = self.get(self.secret)
        return decoded(secret, "cloud.conf") if secret else ""

    def servers(self, *, control_plane: bool) -> list[Json]:
        """Nova's view of the servers behind the Machines of one role."""
        selector = f"{'' if control_plane else '!'}cluster.x-k8s.io/control-plane"
        machines = self.world.kube.items(self.namespace, "machines", "-l", selector)
        ids = {it["spec"].get("providerID", "").rpartition("/")[2] for it in machines}
        servers = self.world.cloud.servers()
        for server in servers:
            require(server["status"] != "ERROR", f"{server['name']} failed: {server.get('fault')}")
        return [it for it in servers if it["id"] in ids and it["status"] == "ACTIVE"]

    def wait_for_servers(self, number: int, *, control_plane: bool = False) -> list[Json]:
        self.world.wait(
            f"{number} active {'control-plane' if control_plane else 'worker'} servers",
            lambda: len(self.servers(control_plane=control_plane)) == number,
        )
        return self.servers(control_plane=control_plane)
