"""What to show when a step fails."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from benches.harness.checks import Failure
from benches.harness.client import Json

from .cluster import Cluster
from .kube import name_of

# For these conditions, True is the state that needs explaining.
BAD_IF_TRUE = {"Deleting", "Paused", "Remediating", "RollingOut", "ScalingDown", "ScalingUp"}


def leftovers(cluster: Cluster) -> list[Json]:
    """The namespace's custom resources and Secrets."""
    kube = cluster.world.kube
    crds = kube.items("default", "crds")
    kinds = [it["metadata"]["name"] for it in crds if it["spec"]["scope"] == "Namespaced"]
    return kube.items(cluster.namespace, ",".join([*kinds, "secrets"]))


def describe(item: Json) -> Iterator[str]:
    metadata = item["metadata"]
    held = f", held by {metadata.get('finalizers')}" if "deletionTimestamp" in metadata else ""
    yield f"  {name_of(item)}{held}"
    for it in item.get("status", {}).get("conditions", []):
        is_bad = it["status"] == ("True" if it["type"] in BAD_IF_TRUE else "False")
        if is_bad and it.get("message"):
            yield f"    {it['type']}: {' '.join(it['message'].split()):.300}"


@contextmanager
def on_failure(cluster: Cluster) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        # If the API server is what failed, keep the first complaint.
        with suppress(Failure):
            lines = [line for item in leftovers(cluster) for line in describe(item)]
            failure.add_note("\n".join([f"The namespace {cluster.namespace} holds:", *lines]))
        raise
