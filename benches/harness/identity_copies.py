"""Many Identity resources. They are copies of one that regiond made, as its API takes minutes."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from .client import Client, Json
from .namespace import Namespace
from .recording import create_identity
from .tenants import Tenants

WRITERS = 4


@dataclass(frozen=True)
class Original:
    namespace: Namespace
    tenants: Tenants
    id: str
    keystone_ids: list[str]
    text: str
    """The resource, its project, its user and its credential, as one JSON list."""

    @classmethod
    def create(cls, api: Client, namespace: Namespace, tenants: Tenants) -> Self:
        identity = create_identity(api)
        resource = namespace.identities().get(f"/{identity}").json()
        kept = ("name", "labels", "finalizers")
        resource["metadata"] = {key: resource["metadata"][key] for key in kept}
        record = resource["status"]["record"]
        parts = [
            tenants.projects.items[record["projectId"]],
            tenants.users.items[record["userId"]],
            tenants.credentials.items[record["credentials"][0]["id"]],
        ]
        ids = [part["id"] for part in parts]
        return cls(namespace, tenants, identity, ids, json.dumps([resource, *parts]))

    def copy(self, count: int, expires: float | None = None) -> list[str]:
        """Returns the IDs of the copies. `expires` is in seconds since the epoch."""
        ids = [str(uuid.uuid4()) for _ in range(count)]

        def write_share(first: int) -> None:
            api = self.namespace.identities()
            for identity in ids[first::WRITERS]:
                api.expect(201, "POST", "", self._furnish(identity, expires))

        pool = ThreadPoolExecutor(WRITERS)
        shares = pool.map(write_share, range(WRITERS))
        pool.shutdown(wait=False)  # An interrupt must not wait for thousands of writes.
        list(shares)
        return ids

    def _furnish(self, identity: str, expires: float | None) -> Json:
        """Gives a copy its parts in Keystone, and returns its resource."""
        text = self.text.replace(self.id, identity)
        for old in self.keystone_ids:
            text = text.replace(old, uuid.uuid4().hex)
        resource, project, user, credential = json.loads(text)
        self.tenants.projects.items[project["id"]] = project
        self.tenants.users.items[user["id"]] = user
        self.tenants.credentials.items[credential["id"]] = credential
        if expires:
            resource["status"]["record"]["expires"] = datetime.fromtimestamp(
                expires, UTC
            ).isoformat()
        return resource
