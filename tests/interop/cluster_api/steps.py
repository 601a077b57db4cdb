"""What must hold for any cluster."""

import json
import time

from benches.harness.checks import let_settle, progress, require, require_equal
from benches.harness.client import Json

from . import census, cloud_conf, restarts, workload
from .census import Thing
from .cloud_conf import Reading
from .cluster import Cluster
from .kube import Kube
from .world import World

# The fixture's only verified image with Kubernetes 1.32 and NVIDIA's driver.
IMAGE = "00000000-0000-4000-8000-000000000004"
GRACE_SECONDS = 5
# How often regiond looks at a claim.
CLAIM_SECONDS = 30


def webhooks_refuse_faults(cluster: Cluster) -> None:
    """Otherwise their silence about our output would prove nothing."""
    two_remotes = {"remoteIPPrefix": "10.0.0.0/8", "remoteManagedGroups": ["worker"]}
    rules = [{"name": "both", "direction": "ingress", **two_remotes}]
    # No CRD has these rules, so each refusal is a webhook's.
    faults: list[tuple[str, Json, str]] = [
        ("Cluster", {"clusterNetwork": {"pods": {"cidrBlocks": ["none"]}}}, "invalid CIDR"),
        ("KubeadmControlPlane", {"replicas": 2}, "cannot be an even number"),
        (
            "OpenStackCluster",
            {"managedSecurityGroups": {"allNodesSecurityGroupRules": rules}},
            "cannot be used with",
        ),
    ]
    for kind, fault, refusal in faults:
        item = cluster.only(kind)
        text = json.dumps(item | {"spec": item["spec"] | fault})
        said = cluster.world.kube.attempt("apply", "--dry-run=server", "-f-", stdin=text).stderr
        require(refusal in said, f"no webhook refused a {kind} with {fault}: {said}")


def held(world: World, flavor: str) -> int:
    holds = json.loads(world.regiond.run("hold", "list", "-o", "json"))
    parts = [part for hold in holds for part in hold["allocations"]]
    return sum(it["remaining"] for it in parts if it["flavor"] == flavor)


def log_in(cluster: Cluster) -> tuple[Reading, str]:
    """Returns what the cloud controller reads in the claim's Secret, and the project."""
    cluster.world.wait("the claim's Secret", cluster.cloud_conf)
    reading = cloud_conf.start_with(cluster.cloud_conf())
    project = cluster.world.cloud.project_of(reading.credential)
    require(project, f"Keystone has no application credential {reading.credential}")
    return reading, str(project)


def require_planned(cluster: Cluster, server: Json, project: str, flavor: str) -> None:
    name, image = server["name"], server["image"] and server["image"]["id"]
    if not image:
        [root] = server["os-extended-volumes:volumes_attached"]
        volume = cluster.world.cloud.cinder.get(f"/volumes/{root['id']}").json()["volume"]
        image = volume["volume_image_metadata"]["image_id"]
    require_equal(f"the image of {name}", image, IMAGE)
    require_equal(f"the flavor of {name}", server["flavor"]["original_name"], flavor)
    require_equal(f"the project of {name}", server["tenant_id"], project)


def control_plane_boots(cluster: Cluster, project: str, *, balanced: bool) -> None:
    progress("CAPO builds the network and boots the first control-plane server")
    cloud = cluster.world.cloud
    [server] = cluster.wait_for_servers(1, control_plane=True)
    plane = cluster.only("KubeadmControlPlane")["spec"]["machineTemplate"]["spec"]
    template = cluster.get(f"OpenStackMachineTemplate/{plane['infrastructureRef']['name']}")
    flavor = template["spec"]["template"]["spec"]["flavorID"]
    require(flavor.startswith("cpu."), f"the control plane has the flavor {flavor}")
    require_planned(cluster, server, project, flavor)

    def owned(kind: str) -> Json:
        api = cloud.octavia if kind == "loadbalancers" else cloud.neutron
        return api.get(f"/{kind}?project_id={project}").json()[kind]

    networks = [it["name"] for it in owned("networks")]
    require_equal("the server's networks", list(server["addresses"]), networks)
    gateways = [it["external_gateway_info"]["network_id"] for it in owned("routers")]
    require_equal("the routers' gateways", gateways, [cloud.lab["EXTERNAL_NETWORK_ID"]])
    balancers = owned("loadbalancers")
    require_equal("load balancers", len(balancers), int(balanced))

    endpoint = cluster.live("Cluster")["spec"]["controlPlaneEndpoint"]["host"]
    [own] = (
        it["addr"]
        for it in server["addresses"][networks[0]]
        if it["version"] == 4 and it["OS-EXT-IPS:type"] == "fixed"
    )
    leads = {endpoint: balancers[0]["vip_address"] if balanced else own}
    cluster.world.wait(
        f"the one floating IP to lead from {endpoint} to {leads[endpoint]}",
        lambda: (
            {it["floating_ip_address"]: it["fixed_ip_address"] for it in owned("floatingips")}
            == leads
        ),
    )


def rotation_reaches_the_workload(cluster: Cluster, api: Kube) -> None:
    progress("a rotation revokes nothing while the workload cluster is away")
    world, old = cluster.world, cluster.cloud_conf()
    credential, earlier = cloud_conf.start_with(old).credential, restarts.jobs(api)
    cluster.patch("IdentityClaim", {"spec": {"rotation": {"gracePeriod": f"{GRACE_SECONDS}s"}}})
    with workload.unreachable():
        world.kube.kubectl("delete", "-n", cluster.namespace, cluster.secret, "--wait=false")
        world.wait("a new credential", lambda: cluster.cloud_conf() not in ("", old))
        is_going = "deletionTimestamp" in cluster.get(cluster.secret)["metadata"]
        require(not is_going, "the new credential is in a Secret that is being deleted")
        time.sleep(GRACE_SECONDS + CLAIM_SECONDS + 10)
        require(
            world.cloud.project_of(credential), "the old credential went before its successor came"
        )
        cloud_conf.start_with(old)

    progress("the new cloud.conf arrives, its readers restart, and the old credential is revoked")
    new = cluster.cloud_conf()
    workload.wait_for_cloud_conf(cluster, api, new)
    world.wait("a new Job", lambda: restarts.jobs(api).keys() - earlier.keys(), limit=60)
    added = [job for name, job in restarts.jobs(api).items() if name not in earlier]
    require_equal("new Jobs", len(added), 1)
    restarts.require_only_readers_go(api, added[0], world.folder)
    world.wait("the old credential's end", lambda: not world.cloud.project_of(credential))
    cloud_conf.require_refused("the revoked credential", old, "cannot log in")
    cloud_conf.start_with(new)


def namespace_goes(cluster: Cluster) -> None:
    cluster.world.kube.kubectl("delete", "namespace", cluster.namespace, "--wait=false")
    name = f"namespace/{cluster.namespace}"
    cluster.world.wait(f"{name} to go", lambda: not cluster.get(name))


def nothing_is_left(world: World, before: set[Thing]) -> None:
    let_settle(lambda: census.count(world) == before)
    after = census.count(world)
    require(after <= before, f"left behind: {sorted(after - before)}")
    require(after >= before, f"gone, though not the cluster's: {sorted(before - after)}")
