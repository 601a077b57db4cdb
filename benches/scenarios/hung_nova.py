"""A revocation while Nova hangs, and expiries pile up behind it."""

import time
from collections.abc import Iterator
from statistics import median

from ..harness import manifests
from ..harness.bench import Bench
from ..harness.checks import require_equal, wait_until
from ..harness.recording import create_identity
from ..harness.report import Row, at_most, compared, duration
from ..harness.tenants import Tenants

EXPIRING = 32
# The `ttl`, and the two seconds that regiond may take to notice.
EXPIRY_SECONDS = 3


def run(bench: Bench) -> Iterator[Row]:
    rounds = bench.pick(5, quick=1)
    with bench.replay() as server:
        tenants = Tenants.in_new_cloud(bench, server)
        gate = tenants.cloud.gate
        # With no refresh, only the expiries call Nova.
        flags = ["--refresh-interval", "1h", "--audit-interval", "24h"]
        with bench.daemon([manifests.region(tenants.cloud.endpoint)], *flags) as daemon:
            daemon.wait_until_serving()
            api = daemon.client()
            expiring = [create_identity(api) for _ in range(EXPIRING)]
            before, during = ([create_identity(api) for _ in range(rounds)] for _ in range(2))
            usual = median(tenants.time_revocation(api, identity) for identity in before)

            with gate.closed("nova"):
                for identity in expiring:
                    api.expect(200, "PATCH", f"/identities/{identity}", {"ttl": "1s"})
                time.sleep(EXPIRY_SECONDS)
                gate.wait_for_a_call()
                hung = median(tenants.time_revocation(api, identity) for identity in during)
                listed = api.get("/identities").json()
                waiting = {it["metadata"]["id"] for it in listed if it["status"].get("expired")}
                require_equal("expiries that wait for Nova", waiting, set(expiring))

            wait_until("the expiries", lambda: len(api.get("/identities").json()) == 2 * rounds)
            require_equal("projects left", len(tenants.projects.items), 2 * rounds)

    work = f"Revoking while Nova hangs and {EXPIRING} identities expire"
    yield compared(work, hung, usual, duration, at_most(1.5))
