"""Two clusters, each from its command to nothing."""

import re

from benches.harness.checks import progress, require, require_equal

from . import census, cloud_conf, diagnosis, steps, workload
from .cloud import DISKLESS, H100_HOSTS
from .cluster import Cluster
from .kube import name_of
from .world import World

GPU_COUNT = "capacity.cluster-autoscaler.kubernetes.io/gpu-count"


def require_counted(world: World, before: set[census.Thing], **least: int) -> None:
    """An empty count at the end means something only if the count sees the cluster."""
    made = census.tally(census.count(world) - before)
    progress(f"the cluster has {', '.join(f'{n} {kind}' for kind, n in made.items())}")
    for kind, number in least.items():
        require(made[kind] >= number, f"the admin counts {made[kind]} new {kind}, not {number}")


def with_octavia(world: World) -> None:
    flags = f"--nodes {H100_HOSTS} --gpus 8 --gpu-model H100 --kubernetes 1.32"
    cluster, before = Cluster(world, "team-a", "training", flags), census.count(world)
    with diagnosis.on_failure(cluster), workload.started(cluster) as api:
        progress("the manifests pass the CRDs and webhooks")
        require(cluster.manifests == cluster.plan(), "a second run printed other manifests")
        steps.webhooks_refuse_faults(cluster)
        cluster.apply(cluster.plan("--min-nodes", "0"), "--dry-run=server")
        # It outlasts every wait, so only the servers can use it up.
        require(cluster.manifests == cluster.plan("--hold", "1h"), "a hold changed the manifests")
        cluster.apply(cluster.manifests)

        progress("the cloud controller starts, with load balancers")
        reading, project = steps.log_in(cluster)
        require_equal("load balancers", reading.load_balancers, True)
        external = world.cloud.lab["EXTERNAL_NETWORK_ID"]
        require_equal("floating-network-id", reading.floating_network, external)

        steps.control_plane_boots(cluster, project, balanced=True)

        progress("CAPO boots the workers, and cloud.conf reaches the workload cluster")
        require_equal("workers held", steps.held(world, "h100.x8"), H100_HOSTS)
        workload.finish_kubeadm_init(api)
        first = cluster.wait_for_servers(H100_HOSTS)
        for server in first:
            steps.require_planned(cluster, server, project, "h100.x8")
        workload.wait_for_cloud_conf(cluster, api, cluster.cloud_conf())
        world.wait("the workers to use up the hold", lambda: not steps.held(world, "h100.x8"), 90)

        progress("with every H100 in use, the command prints the same, and that applies again")
        require(cluster.manifests == cluster.plan(), "the manifests have changed")
        cluster.apply(cluster.manifests)

        steps.rotation_reaches_the_workload(cluster, api)

        progress("CAPO replaces a worker with the new credential")
        cluster.scale(H100_HOSTS - 1)
        cluster.wait_for_servers(H100_HOSTS - 1)
        world.wait("that server to go", lambda: len(world.cloud.servers()) == H100_HOSTS)
        cluster.scale(H100_HOSTS)
        known = {it["id"] for it in first}
        added = [it for it in cluster.wait_for_servers(H100_HOSTS) if it["id"] not in known]
        require_equal("new workers", len(added), 1)
        steps.require_planned(cluster, added[0], project, "h100.x8")

        require_counted(
            world, before, identities=1, projects=1, servers=5, routers=1, loadbalancers=1
        )
        progress("deleting the namespace leaves nothing")
        steps.namespace_goes(cluster)
        steps.nothing_is_left(world, before)


def without_octavia(world: World) -> None:
    flags = "--nodes 1 --min-nodes 0 --gpus 3 --gpu-model A100 --kubernetes 1.32"
    cluster, before = Cluster(world, "team-b", "inference", flags), census.count(world)
    with diagnosis.on_failure(cluster), workload.started(cluster) as api:
        progress("the manifests of a pool that starts empty pass the CRDs and webhooks")
        cluster.apply(cluster.manifests)
        pool = cluster.live("MachineDeployment")
        require_equal("workers at the start", pool["spec"]["replicas"], 0)
        gpus = pool["metadata"]["annotations"].get(GPU_COUNT)
        require_equal("the GPUs that the autoscaler is told of", gpus, "3")

        progress("the cloud controller starts, without load balancers")
        reading, project = steps.log_in(cluster)
        require_equal("load balancers", reading.load_balancers, False)
        unsaid = re.sub(r"(?m)^enabled *=.*$", "", cluster.cloud_conf())
        cloud_conf.require_refused("load balancers left on", unsaid, "LoadBalancer client")

        steps.control_plane_boots(cluster, project, balanced=False)

        progress("CAPO boots a worker from a root volume")
        workload.finish_kubeadm_init(api)
        cluster.scale(1)
        [server] = cluster.wait_for_servers(1)
        steps.require_planned(cluster, server, project, DISKLESS)
        workload.wait_for_cloud_conf(cluster, api, cluster.cloud_conf())

        require_counted(world, before, identities=1, projects=1, servers=2, routers=1, volumes=1)
        progress("deleting the claim in the foreground, and then the Cluster, leaves nothing")
        delete = ["delete", "-n", cluster.namespace, "--wait=false"]
        world.kube.kubectl(*delete, "--cascade=foreground", name_of(cluster.only("IdentityClaim")))
        world.kube.kubectl(*delete, name_of(cluster.only("Cluster")))
        world.kube.kubectl(*delete, name_of(cluster.only("ClusterResourceSet")))
        world.kube.kubectl(*delete, f"secret/{cluster.name}-kubeconfig")
        world.wait("the namespace to be empty", lambda: not diagnosis.leftovers(cluster))
        steps.nothing_is_left(world, before)
        # A finalizer that was left on regiond's RoleBinding would hold it.
        steps.namespace_goes(cluster)
