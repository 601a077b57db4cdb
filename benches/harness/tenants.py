"""A recorded cloud that remembers its projects, users and credentials, so identities can end."""

import json
import uuid
from dataclasses import dataclass, field
from typing import Self

from .bench import Bench
from .checks import require
from .client import Client, Json, Reply
from .proxy import rewrite_catalog
from .replay import KEYSTONE_ID, Answer, Cloud, Replay, always, route_of
from .rounds import timed
from .server import Request

CREDENTIALS = "keystone/v3/users/ID/application_credentials"
NETWORKS = "GET neutron/v2.0/networks"


@dataclass
class Collection:
    """Keystone's items of one kind. A credential belongs to the user in its path."""

    kind: str
    model: Json
    items: dict[str, Json] = field(default_factory=dict)

    def routes(self, path: str) -> dict[str, Answer]:
        return {
            f"POST {path}": self._create,
            f"GET {path}": self._list,
            f"GET {path}/ID": self._show,
            f"PATCH {path}/ID": self._update,
            f"DELETE {path}/ID": self._delete,
        }

    def _create(self, request: Request) -> Reply:
        item = self.model | self._fields(request) | {"id": uuid.uuid4().hex}
        if "user_id" in item:
            [item["user_id"]] = KEYSTONE_ID.findall(request.path)
        self.items[item["id"]] = item
        return Reply.of({self.kind: item}, 201)

    def _list(self, request: Request) -> Reply:
        """The first page holds them all."""
        items = [] if "marker" in request.query else list(self.items.values())
        if name := request.query.get("name"):
            items = [it for it in items if it["name"] == name]
        if users := KEYSTONE_ID.findall(request.path):
            items = [it for it in items if it["user_id"] in users]
        return Reply.of({f"{self.kind}s": items})

    def _show(self, request: Request) -> Reply:
        item = self.items.get(last_segment(request))
        return Reply.of({self.kind: item}) if item else Reply(404)

    def _update(self, request: Request) -> Reply:
        self.items.get(last_segment(request), {}).update(self._fields(request))
        return self._show(request)

    def _delete(self, request: Request) -> Reply:
        return Reply(204 if self.items.pop(last_segment(request), None) else 404)

    def _fields(self, request: Request) -> Json:
        fields = json.loads(request.body)[self.kind]
        fields.pop("password", None)
        return fields


def last_segment(request: Request) -> str:
    return request.path.rpartition("/")[2]


@dataclass(frozen=True)
class Tenants:
    """Every project is empty, so a deletion surveys it once."""

    cloud: Cloud
    projects: Collection
    users: Collection
    credentials: Collection

    @classmethod
    def in_new_cloud(cls, bench: Bench, server: Replay) -> Self:
        cloud = server.add_cloud(bench.recording.flavors(100))
        # Of two surveys, the later one counts, which found nothing.
        endings = {
            route_of(it.service, it.request): always(
                rewrite_catalog(bench.lab, it.reply, cloud.url)
            )
            for it in bench.endings
        }
        own, external = endings[NETWORKS], cloud.routes[NETWORKS]
        cloud.routes = endings | cloud.routes
        cloud.routes[NETWORKS] = lambda it: (own if "project_id" in it.query else external)(it)

        def remember(kind: str, path: str) -> Collection:
            creations = (it for it in bench.recording.creation if it.request.method == "POST")
            reply = next(it.reply for it in creations if kind in it.reply.json())
            collection = Collection(kind, reply.json()[kind])
            cloud.routes |= collection.routes(path)
            return collection

        projects, users = (remember(it, f"keystone/v3/{it}s") for it in ("project", "user"))
        return cls(cloud, projects, users, remember("application_credential", CREDENTIALS))

    def has_a_disabled_user(self) -> bool:
        return not all(user["enabled"] for user in list(self.users.items.values()))

    def time_revocation(self, api: Client, identity: str) -> float:
        """Revokes the credential of an identity that still has one."""
        target = f"/identities/{identity}/credentials"
        [credential] = api.get(target).json()
        require(credential["id"] in self.credentials.items, "there is no credential to revoke")
        seconds = timed(lambda: api.expect(200, "DELETE", target))
        require(credential["id"] not in self.credentials.items, "a revoked credential is left")
        return seconds
