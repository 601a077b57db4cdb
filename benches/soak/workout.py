"""Callers and trouble together, and the checks that hold in either mode."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle

from ..harness.checks import let_settle, require
from ..harness.report import Row, none_of
from .deployment import Caller
from .traffic import Lister, Provisioner
from .trouble import Trouble

PROVISIONERS = 2
CALM_SECONDS = 8


def work_out(
    trouble: Trouble, seconds: float, *watchers: Callable[[threading.Event], None]
) -> Iterator[Row]:
    lab, deployment = trouble.lab, trouble.deployment
    before = lab.domain_contents()
    lister = Lister(Caller(deployment))
    provisioners = [Provisioner(Caller(deployment)) for _ in range(PROVISIONERS)]
    runs = [deployment.probe, lister.run, *watchers, *(it.run for it in provisioners)]
    stop = threading.Event()
    with ExitStack() as stack:
        pool = ThreadPoolExecutor(len(runs))
        # After a failure, a caller that is still retrying ends when the daemons stop.
        stack.callback(pool.shutdown, wait=False)
        stack.callback(stop.set)
        callers = [pool.submit(run, stop) for run in runs]
        end = time.monotonic() + seconds
        for event in cycle(trouble.events()):
            time.sleep(CALM_SECONDS)
            for ended in (caller for caller in callers if caller.done()):
                ended.result()
            if time.monotonic() > end:
                break
            event()
            # Stale listings alone would hide a daemon that never reads its cloud again.
            for daemon in deployment.daemons:
                daemon.wait_for_refreshes(2)
    for caller in callers:
        caller.result()

    created = sum(provisioner.created for provisioner in provisioners)
    retries = sum(provisioner.retries for provisioner in provisioners)
    require(created and retries, "no creation or deletion met any trouble; run for longer")
    yield none_of(f"Failed listings of {lister.done:,} ({trouble.summary()})", lister.failed)
    leaked = lab.domain_contents() - before
    work = f"Projects and users left by {created} identities ({retries} retries)"
    yield none_of(work, len(leaked))
    api = deployment.daemons[0].client()
    # In a cluster, a deletion takes a moment to show.
    let_settle(lambda: not api.get("/identities").json(), limit=5)
    yield none_of("Records left", len(api.get("/identities").json()))
