"""What regiond and the real lab say to each other, and larger inventories in the same shapes."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from . import manifests
from .client import Client, Json
from .daemon import standalone
from .glance import MODEL_IMAGE
from .labs import OpenStack
from .proxy import Exchange, proxy
from .signing import SignedIds


def create_identity(api: Client) -> str:
    order = {"name": "cluster", "tags": [{"name": "team", "value": "ml"}]}
    identity = api.expect(201, "POST", "/identities", order).json()
    return str(identity["metadata"]["id"])


@dataclass(frozen=True)
class Recording:
    exchanges: list[Exchange]
    """Every call of a start, a refresh and two creations."""
    creation: list[Exchange]
    """The calls of the second creation, which found the daemon logged in."""
    identity_id: str
    """What that creation made."""

    def flavors(self, count: int, prefix: str = "") -> list[Json]:
        public = [it for it in self._listed("flavors") if it["os-flavor-access:is_public"]]
        return [
            model | dict.fromkeys(("id", "name"), f"{prefix}{model['name']}.{number}")
            for number, model in zip(range(count), cycle(public))
        ]

    def images(self, ids: SignedIds) -> list[Json]:
        model = next(image for image in self._listed("images") if image["id"] == MODEL_IMAGE)
        return [
            model | {"id": image, "name": f"{model['name']}-{image[:8]}", "digest": signature}
            for image, signature in ids.items()
        ]

    def _listed(self, key: str) -> Iterable[Json]:
        for exchange in self.exchanges:
            if exchange.request.method == "GET":
                yield from exchange.reply.json().get(key, [])


def record_endings(program: Path, lab: OpenStack) -> list[Exchange]:
    """The calls of a revocation and of a forced deletion, which is what an expiry is."""
    with lab.tidied(), proxy(lab) as tap:
        declared = [manifests.region(tap.endpoint), manifests.secret(lab)]
        with standalone(program, declared, "--refresh-interval", "1h") as daemon:
            daemon.wait_until_serving()
            api = daemon.client()
            identity = f"/identities/{create_identity(api)}"
            before = len(tap.exchanges)
            api.expect(200, "DELETE", f"{identity}/credentials")
            api.expect(200, "DELETE", f"{identity}?force=true")
            return tap.exchanges[before:]


def record(program: Path, lab: OpenStack) -> Recording:
    with lab.tidied(), proxy(lab) as tap:
        declared = [manifests.region(tap.endpoint), manifests.secret(lab)]
        with standalone(program, declared, "--refresh-interval", "1h") as daemon:
            daemon.wait_until_serving()
            api = daemon.client()
            create_identity(api)
            api.get("/drift")
            tap.wait_until_quiet()
            before = len(tap.exchanges)
            identity_id = create_identity(api)
            return Recording(tap.exchanges, tap.exchanges[before:], identity_id)
