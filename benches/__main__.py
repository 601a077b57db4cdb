"""Measures regiond beside its baselines, and prints a Markdown table."""

import argparse
import sys
import traceback
from collections.abc import Iterator

from .harness import daemon, labs
from .harness.bench import Bench
from .harness.checks import Failure, progress
from .harness.process import find_program, unwind_on_signals
from .harness.report import Row, table
from .scenarios import SCENARIOS


def rows_of(name: str, bench: Bench) -> Iterator[Row]:
    """A scenario that fails does not cost the others their figures."""
    progress(name)
    try:
        yield from SCENARIOS[name](bench)
    except Exception:
        traceback.print_exc()
        yield Row(f"The scenario `{name}`", "", "", "FAILED")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m benches", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--quick", action="store_true", help="fewer rounds and smaller sizes")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.names if name not in SCENARIOS]:
        parser.error(f"there is no scenario {unknown[0]}; choose from {', '.join(SCENARIOS)}")

    unwind_on_signals()
    for program in ("wrk", "nginx", "openssl"):
        find_program(program)
    regiond = daemon.binary()
    with labs.openstack() as lab:
        bench = Bench(regiond, lab, arguments.quick)
        rows = [row for name in arguments.names or SCENARIOS for row in rows_of(name, bench)]
        progress("done")
        print(table(rows))
    return int(any(row.result == "FAILED" for row in rows))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"bench: {failure}")
