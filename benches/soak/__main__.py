"""Runs the soak test, prints a Markdown table, and fails if a target is missed."""

import argparse
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from ..harness import labs, manifests
from ..harness.checks import Failure, require
from ..harness.daemon import binary, home, launch
from ..harness.glance import seeded_images
from ..harness.process import unwind_on_signals
from ..harness.report import Row, at_most, compared, mebibytes, none_of, table
from ..harness.signing import new_signer
from .traffic import Lister, MemoryWatch, Provisioner
from .trouble import Trouble, set_password

IMAGES = 100
PROVISIONERS = 2
# Every outage is far shorter than --max-stale, so no listing may fail.
FLAGS = ["--refresh-interval", "2s", "--max-stale", "3m", "--audit-interval", "30s"]


def memory_growth(samples: list[float]) -> Row:
    """The first quarter is left out, since pools and caches fill during it."""
    quarter = len(samples) // 4
    early, late = median(samples[quarter : 2 * quarter]), median(samples[-quarter:])
    work = "Resident memory, last quarter against second"
    return compared(work, late, early, mebibytes, at_most(1.1))


def soak(program: Path, lab: labs.OpenStack, seconds: float) -> Iterator[Row]:
    with ExitStack() as stack:
        signer = new_signer(lab, "P-384")
        stack.enter_context(seeded_images(lab, signer.new_ids(IMAGES)))
        stack.enter_context(lab.tidied())
        stack.callback(set_password, lab, lab["PASSWORD"])
        before = lab.domain_contents()
        region = manifests.region(lab["AUTH_URL"], signer)
        place = stack.enter_context(home(region, manifests.secret(lab)))
        # It is left after the daemon has stopped, which ends any caller that is still retrying.
        pool = stack.enter_context(ThreadPoolExecutor(PROVISIONERS + 2))
        daemon = stack.enter_context(launch(program, *place.flags(), *FLAGS))
        daemon.wait_until_serving()
        daemon.require_advertised(images=IMAGES)

        lister, memory = Lister(daemon.client()), MemoryWatch(daemon)
        provisioners = [Provisioner(daemon.client()) for _ in range(PROVISIONERS)]
        stop = threading.Event()
        stack.callback(stop.set)
        runs = [lister.run, memory.run, *(provisioner.run for provisioner in provisioners)]
        callers = [pool.submit(run, stop) for run in runs]

        def raise_callers_failures() -> None:
            for caller in callers:
                if caller.done() or stop.is_set():
                    caller.result()

        trouble = Trouble(lab, place, daemon)
        trouble.run(seconds, raise_callers_failures)
        stop.set()
        raise_callers_failures()

        created = sum(provisioner.created for provisioner in provisioners)
        retries = sum(provisioner.retries for provisioner in provisioners)
        require(created and retries, "no creation or deletion met any trouble; run for longer")
        require(trouble.password_changes, "the password was never changed; run for longer")
        events = f"outages: {trouble.outages}; password changes: {trouble.password_changes}"
        yield none_of(f"Failed listings of {lister.done:,} ({events})", lister.failed)
        leaked = lab.domain_contents() - before
        work = f"Projects and users left by {created} identities ({retries} retries)"
        yield none_of(work, len(leaked))
        yield none_of("Records left", len(daemon.client().get("/identities").json()))
        yield memory_growth(memory.samples)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m benches.soak", description=__doc__)
    parser.add_argument("seconds", nargs="?", type=float, default=600)
    seconds = parser.parse_args().seconds
    unwind_on_signals()
    program = binary()
    with labs.openstack() as lab:
        rows = list(soak(program, lab, seconds))
        print(table(rows))
    return int(any(row.result != "met" for row in rows))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit("\n".join([f"soak: {failure}", *getattr(failure, "__notes__", [])]))
