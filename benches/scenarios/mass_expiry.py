"""Many identities that expire at once in a cluster, and revocations meanwhile."""

import time
from collections.abc import Iterator
from statistics import median

from ..harness import manifests
from ..harness.bench import Bench
from ..harness.checks import let_settle, require, require_equal, wait_until
from ..harness.identity_copies import Original
from ..harness.labs import kubernetes
from ..harness.namespace import LEADER_LEASE, declare
from ..harness.report import Row, at_most, compared, duration, none_of, noted
from ..harness.tenants import Tenants

LIMIT_SECONDS = 300
# These never expire. Each can be revoked once, which takes over a second.
BYSTANDERS = 100
REVOCATION_PERIOD = 3.2
# Writing slows down as the leader starts to warn of each expiry.
WRITING_MARGIN = 3


def run(bench: Bench) -> Iterator[Row]:
    count, rounds = bench.pick((2000, 5), quick=(100, 2))
    with kubernetes() as cluster, bench.replay() as server:
        tenants = Tenants.in_new_cloud(bench, server)
        region = manifests.region(tenants.cloud.endpoint)
        namespace = declare(cluster, manifests.secret(bench.lab), region)
        with namespace.replica(bench.program) as daemon:
            daemon.wait_until_serving()
            wait_until("a leader", lambda: namespace.lease_holders().get(LEADER_LEASE))
            leader, api = namespace.lease_holders()[LEADER_LEASE], daemon.client()
            original = Original.create(api, namespace, tenants)

            start = time.perf_counter()
            bystanders = original.copy(BYSTANDERS)
            writing = (time.perf_counter() - start) / BYSTANDERS * count
            unrevoked = iter(bystanders)
            usual = median(tenants.time_revocation(api, next(unrevoked)) for _ in range(rounds))
            kept = tenants.users.items.keys() | tenants.projects.items.keys()

            expires = time.time() + WRITING_MARGIN * writing + 2
            expiring = set(original.copy(count, expires))
            require(time.time() < expires, "some identities were written after their expiry")
            time.sleep(expires - time.time())

            def is_over() -> bool:
                is_late = time.time() > expires + LIMIT_SECONDS
                return is_late or len(tenants.users.items) <= BYSTANDERS + 1

            # Until regiond has noticed, a revocation would meet no load.
            wait_until("the first expiry", lambda: tenants.has_a_disabled_user() or is_over())
            meanwhile = []
            while not is_over():
                due = time.monotonic() + REVOCATION_PERIOD
                meanwhile.append(tenants.time_revocation(api, next(unrevoked)))
                while time.monotonic() < due and not is_over():
                    time.sleep(0.05)
            seconds = time.time() - expires
            require(meanwhile, "the identities were gone before a revocation could start")

            # A record goes just after its user.
            let_settle(lambda: not expiring & namespace.identity_names())
            names = namespace.identity_names()
            require_equal(
                "identities that were to stay", names - expiring, {original.id, *bystanders}
            )
            in_cloud = tenants.users.items.keys() | tenants.projects.items.keys()
            require(kept <= in_cloud, "a project or user that was to stay is gone")
            has_changed = namespace.lease_holders().get(LEADER_LEASE) != leader

    work = f"{count:,} identities expiring at once, in a cluster"
    yield noted(f"{work}: time to finish", seconds, duration)
    left = len(names & expiring) + len(in_cloud - kept)
    yield none_of(f"{work}: resources, projects and users left", left)
    yield none_of(f"{work}: changes of leader", has_changed)
    yield compared(f"{work}: a revocation", median(meanwhile), usual, duration, at_most(2))
    yield compared(f"{work}: the slowest of {len(meanwhile)}", max(meanwhile), usual, duration)
