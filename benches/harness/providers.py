"""Many hosts in the real Placement. They go straight into its database, as its API is slow."""

import re
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .hosts import TRAITS
from .labs import OpenStack

FLAVOR = "cpu.small"
SERVER = {"VCPU": 2, "MEMORY_MB": 4 << 10, "DISK_GB": 20}
# A host runs out of CPUs first.
SERVERS_PER_HOST = 16
HOST = {"VCPU": SERVER["VCPU"] * SERVERS_PER_HOST, "MEMORY_MB": 512 << 10, "DISK_GB": 2000}

ADD_PROVIDER = """INSERT INTO resource_providers (created_at, uuid, name, generation)
    VALUES (datetime(), ?1, ?1, 1)"""
MAKE_ROOT = "UPDATE resource_providers SET root_provider_id = id WHERE id = ?"
ADD_TRAIT = """INSERT INTO resource_provider_traits (resource_provider_id, trait_id)
    SELECT ?, id FROM traits WHERE name = ?"""
ADD_INVENTORY = """INSERT INTO inventories (created_at, resource_provider_id, resource_class_id,
        total, reserved, min_unit, max_unit, step_size, allocation_ratio)
    SELECT datetime(), ?1, id, ?3, 0, 1, ?3, 1, 1.0 FROM resource_classes WHERE name = ?2"""
ADD_ALLOCATION = """INSERT INTO allocations
        (resource_provider_id, consumer_id, resource_class_id, used)
    SELECT ?1, ?2, id, ?4 FROM resource_classes WHERE name = ?3"""


@dataclass
class Providers:
    db: sqlite3.Connection
    uuids: list[str]
    servers: list[str]

    @property
    def free(self) -> int:
        """How many more servers of `FLAVOR` fit."""
        return len(self.uuids) * SERVERS_PER_HOST - len(self.servers)

    def add_host(self, servers: int) -> None:
        self.uuids.append(str(uuid.uuid4()))
        row = self.db.execute(ADD_PROVIDER, self.uuids[-1:]).lastrowid
        self.db.execute(MAKE_ROOT, [row])
        self.db.executemany(ADD_TRAIT, ((row, trait) for trait in TRAITS))
        self.db.executemany(ADD_INVENTORY, ((row, *total) for total in HOST.items()))
        for server in (str(uuid.uuid4()) for _ in range(servers)):
            self.db.executemany(ADD_ALLOCATION, ((row, server, *used) for used in SERVER.items()))
            self.servers.append(server)

    def delete_a_server(self) -> None:
        """As in Placement, this leaves its provider's generation as it is."""
        with self.db:
            self.db.execute("DELETE FROM allocations WHERE consumer_id = ?", [self.servers.pop()])


@contextmanager
def uncapped_candidates(lab: OpenStack) -> Iterator[None]:
    """Restores Placement's default. The lab lists only 100 candidates, and so only 100 hosts."""
    path = Path(lab["RUN_DIR"]) / "placement.conf"
    own = path.read_text()
    try:
        with lab.stopped("placement"):
            path.write_text(re.sub(r"(?m)^max_allocation_candidates\b.*\n", "", own))
        yield
    finally:
        with lab.stopped("placement"):
            path.write_text(own)


@contextmanager
def seeded_providers(lab: OpenStack, count: int) -> Iterator[Providers]:
    """The hosts range evenly from idle to full."""
    with closing(sqlite3.connect(Path(lab["RUN_DIR"]) / "placement.db", timeout=60)) as db:
        providers = Providers(db, [], [])
        with db:
            for number in range(count):
                providers.add_host(servers=number % (SERVERS_PER_HOST + 1))
        try:
            yield providers
        finally:
            row = "(SELECT id FROM resource_providers WHERE uuid = ?)"
            with db:
                for table in ("allocations", "inventories", "resource_provider_traits"):
                    delete = f"DELETE FROM {table} WHERE resource_provider_id = {row}"
                    db.executemany(delete, zip(providers.uuids))
                db.executemany(
                    "DELETE FROM resource_providers WHERE uuid = ?", zip(providers.uuids)
                )
