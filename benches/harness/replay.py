"""Clouds that answer with recorded replies, for sizes that the lab cannot hold."""

import json
import re
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from .checks import require
from .client import Json, Reply
from .gate import Gate
from .labs import OpenStack
from .proxy import rewrite_catalog
from .recording import Recording
from .server import Request, serving

Answer = Callable[[Request], Reply]
LARGEST_PAGE = 1000  # Nova's and Glance's default.
KEYSTONE_ID = re.compile(r"\b[0-9a-f]{32}\b")


def route_of(service: str, request: Request) -> str:
    """Such as `PUT keystone/v3/projects/ID/users/ID/roles/ID`."""
    route = f"{request.method} {service}{KEYSTONE_ID.sub('ID', request.path)}"
    if request.path.endswith("/auth/tokens"):
        return f"{route} {''.join(json.loads(request.body)['auth']['scope'])}"
    return route


def always(reply: Reply) -> Answer:
    return lambda _: reply


class Pages:
    """A list whose items are serialized once, so that serving a page is only copying."""

    def __init__(self, key: str, items: Sequence[Json] = ()) -> None:
        self._key = key
        self._ids: list[str] = []
        self._items: list[bytes] = []
        self._lock = threading.Lock()
        for item in items:
            self.append(item)

    def append(self, item: Json) -> None:
        with self._lock:
            self._ids.append(item["id"])
            self._items.append(json.dumps(item).encode())

    def __call__(self, request: Request) -> Reply:
        query = request.query
        try:
            start = self._ids.index(query["marker"]) + 1 if "marker" in query else 0
        except ValueError:
            return Reply(400)  # The list was replaced between two pages.
        end = start + min(int(query.get("limit", LARGEST_PAGE)), LARGEST_PAGE)
        items = [] if query.get("os_hidden") == "true" else self._items[start:end]
        # Every service's next link is in Glance's form.
        has_more = items and end < len(self._items)
        link = f', "next": "{request.path}?marker={self._ids[end - 1]}"' if has_more else ""
        body = b'{"%b": [%b]%b}' % (self._key.encode(), b", ".join(items), link.encode())
        return Reply(200, body, {"content-type": "application/json"})


class Cloud:
    """One recorded cloud. Set an entry of `routes` to answer another call, or differently."""

    def __init__(self, url: str, lab: OpenStack, recording: Recording) -> None:
        self.url = url
        self.endpoint = f"{url}/keystone/v3"
        self.routes: dict[str, Answer] = {
            route_of(it.service, it.request): always(rewrite_catalog(lab, it.reply, url))
            for it in recording.exchanges
        }
        self._remember_created("project")
        self._remember_created("user")
        self.gate = Gate()

    def set_flavors(self, flavors: Sequence[Json]) -> None:
        self.routes["GET nova/v2.1/flavors/detail"] = Pages("flavors", flavors)

    def set_images(self, images: Sequence[Json]) -> None:
        self.routes["GET glance/v2/images"] = Pages("images", images)

    def answer(self, service: str, request: Request) -> Reply | None:
        self.gate.pass_through(service)
        answer = self.routes.get(route_of(service, request))
        return answer(request) if answer else None

    def _remember_created(self, kind: str) -> None:
        """Otherwise an audit would find every identity damaged."""
        path, created = f"keystone/v3/{kind}s", Pages(f"{kind}s")
        recorded = self.routes[f"POST {path}"]

        def create(request: Request) -> Reply:
            item = recorded(request).json()[kind] | json.loads(request.body)[kind]
            item["id"] = uuid.uuid4().hex
            item.pop("password", None)
            created.append(item)
            return Reply.of({kind: item}, 201)

        self.routes |= {f"POST {path}": create, f"GET {path}": created}


class Replay:
    def __init__(self, lab: OpenStack, recording: Recording) -> None:
        self.url = ""
        self.unanswered: set[str] = set()
        self._lab = lab
        self._recording = recording
        self._clouds: list[Cloud] = []

    def add_cloud(self, flavors: Sequence[Json], images: Sequence[Json] = ()) -> Cloud:
        cloud = Cloud(f"{self.url}/{len(self._clouds)}", self._lab, self._recording)
        cloud.set_flavors(flavors)
        cloud.set_images(images)
        self._clouds.append(cloud)
        return cloud

    def answer(self, request: Request) -> Reply:
        number, request = request.descend()
        service, request = request.descend()
        if reply := self._clouds[int(number)].answer(service, request):
            return reply
        self.unanswered.add(route_of(service, request))
        return Reply(501)


@contextmanager
def replay(lab: OpenStack, recording: Recording) -> Iterator[Replay]:
    server = Replay(lab, recording)
    with serving(server.answer) as server.url:
        yield server
    require(not server.unanswered, f"no reply was recorded for {sorted(server.unanswered)}")
