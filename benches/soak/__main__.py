"""Runs the soak test, prints a Markdown table for each mode, and fails if a target is missed."""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path

from ..harness import labs, manifests
from ..harness.checks import Failure, progress
from ..harness.daemon import binary
from ..harness.glance import seeded_images
from ..harness.process import unwind_on_signals
from ..harness.report import table
from ..harness.signing import new_signer
from .modes import IMAGES, MODES
from .trouble import set_password


def soak(program: Path, lab: labs.OpenStack, mode: str, seconds: float) -> bool:
    """Returns whether every target was met."""
    progress(mode)
    with ExitStack() as stack:
        signer = new_signer(lab, "P-384")
        stack.enter_context(seeded_images(lab, signer.new_ids(IMAGES)))
        stack.enter_context(lab.tidied())
        stack.callback(set_password, lab, lab["PASSWORD"])
        region = manifests.region(lab["AUTH_URL"], signer)
        rows = list(MODES[mode](program, lab, region, seconds))
    print(f"\n{mode.capitalize()}\n\n{table(rows)}", flush=True)
    return all(row.result == "met" for row in rows)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m benches.soak", description=__doc__)
    parser.add_argument("seconds", nargs="?", type=float, default=600, help="for each mode")
    parser.add_argument("--mode", choices=MODES, help="only this one, rather than each in turn")
    arguments = parser.parse_args()
    modes = [arguments.mode] if arguments.mode else MODES
    unwind_on_signals()
    program = binary()
    with labs.openstack() as lab:
        passes = [soak(program, lab, mode, arguments.seconds) for mode in modes]
    return int(not all(passes))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit("\n".join([f"soak: {failure}", *getattr(failure, "__notes__", [])]))
