"""A Kubernetes API server whose nodes and pods are copies of real ones."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from .checks import require
from .client import Json, Reply
from .kube_models import MAIN_CPU, NODE_PODS, Models
from .server import Request, Stream, serving

Values = dict[bytes, int]
JSON = {"content-type": "application/json"}
GONE = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Expired", "code": 410}
EXPIRY = json.dumps({"type": "ERROR", "object": GONE | {"message": "too old"}}).encode() + b"\n"


def template(model: Json, blanks: Mapping[str, str]) -> bytes:
    """The model as a format, which takes its `version` and fills in each of `blanks`."""
    metadata = model["metadata"] | {"resourceVersion": "VERSION"}
    text = json.dumps(model | {"metadata": metadata}, separators=(",", ":")).replace("%", "%%")
    for found, blank in {'"VERSION"': '"%(version)d"', **blanks}.items():
        require(found in text, f"the recorded {model['kind']} lacks {found}")
        text = text.replace(found, blank)
    return text.encode()


class Kind:
    """A list and its watch. A `resourceVersion` is a count of events."""

    def __init__(self, form: bytes, count: int, values: Callable[[int], Values]) -> None:
        self.lists_served = 0
        self._form = form
        self._items = [values(number) for number in range(count)]
        self._events: list[bytes] = []
        self._has_news = threading.Condition()
        self._is_closed = False

    @property
    def item_bytes(self) -> int:
        return len(self._render(self._items[0]))

    def modify(self, place: int, values: Values) -> None:
        self._items[place] = values
        self._announce(b"MODIFIED", values)

    def replace(self, place: int, values: Values) -> None:
        self._announce(b"DELETED", self._items[place])
        self._items[place] = values
        self._announce(b"ADDED", values)

    def expire(self, values: Callable[[int], Values]) -> None:
        """Replaces every item unannounced, and tells the watch that it is too far behind."""
        self._items = [values(number) for number in range(len(self._items))]
        self._publish(EXPIRY)

    def close(self) -> None:
        with self._has_news:
            self._is_closed = True
            self._has_news.notify_all()

    def answer(self, query: Mapping[str, str]) -> Reply | Stream:
        if query.get("watch") == "true":
            return Stream(self._watch(int(query["resourceVersion"])))
        start = int(query.get("continue", 0))
        end = start + int(query.get("limit", len(self._items)))
        metadata = {"resourceVersion": str(len(self._events))}
        if end < len(self._items):
            metadata["continue"] = str(end)
        else:
            self.lists_served += 1
        items = b",".join(map(self._render, self._items[start:end]))
        body = b'{"metadata":%b,"items":[%b]}' % (json.dumps(metadata).encode(), items)
        return Reply(200, body, JSON)

    def _render(self, values: Values, version: int = 1) -> bytes:
        return self._form % (values | {b"version": version})

    def _announce(self, change: bytes, values: Values) -> None:
        item = self._render(values, len(self._events) + 1)
        self._publish(b'{"type":"%b","object":%b}\n' % (change, item))

    def _publish(self, event: bytes) -> None:
        with self._has_news:
            self._events.append(event)
            self._has_news.notify_all()

    def _watch(self, version: int) -> Iterator[bytes]:
        while event := self._event_after(version):
            yield event
            if event is EXPIRY:
                return
            version += 1

    def _event_after(self, version: int) -> bytes | None:
        with self._has_news:
            self._has_news.wait_for(lambda: self._is_closed or version < len(self._events))
            return None if self._is_closed else self._events[version]


@dataclass
class Cluster:
    facts: Mapping[str, bytes]
    nodes: Kind
    pods: Kind
    devices: Kind
    """It stands for ResourceSlices and ResourceClaims, and has none."""
    url: str = ""

    def answer(self, request: Request) -> Reply | Stream:
        kinds = {"/api/v1/nodes": self.nodes, "/api/v1/pods": self.pods}
        if kind := kinds.get(request.path):
            return kind.answer(request.query)
        if request.path.startswith("/apis/resource.k8s.io/"):
            return self.devices.answer(request.query)
        fact = self.facts.get(request.path)
        return Reply(200, fact, JSON) if fact else Reply(501)


def node_values(number: int, most_pods: int = NODE_PODS) -> Values:
    return {b"node": number, b"pods": most_pods}


def pod_values(number: int, node: int, milli_cpus: int) -> Values:
    """`milli_cpus` is what its main container requests."""
    return {b"pod": number, b"node": node, b"cpu": milli_cpus}


@contextmanager
def recorded_cluster(
    models: Models, nodes: int, pods: int, pod: Callable[[int], Values]
) -> Iterator[Cluster]:
    node_name = {models.node["metadata"]["name"]: "node-%(node)d"}
    node_blanks = {f'"pods":"{NODE_PODS}"': '"pods":"%(pods)d"'}
    pod_blanks = {models.pod["metadata"]["name"]: "pod-%(pod)d", f'"{MAIN_CPU}"': '"%(cpu)dm"'}
    cluster = Cluster(
        models.facts,
        Kind(template(models.node, node_name | node_blanks), nodes, node_values),
        Kind(template(models.pod, node_name | pod_blanks), pods, pod),
        Kind(template(models.node, node_name), 0, node_values),
    )
    with serving(cluster.answer) as cluster.url:
        try:
            yield cluster
        finally:
            cluster.nodes.close()
            cluster.pods.close()
            cluster.devices.close()
