"""Running one check, inside the network namespace that `__main__` has made."""

import fcntl
import os
import shutil
import socket
import struct
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benches.harness.checks import Failure, progress, require
from benches.harness.process import unwind_on_signals

HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "regiond/interop"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def raise_loopback() -> None:
    names = [name for _, name in socket.if_nameindex()]
    # Some of the programs listen on every address.
    require(names == ["lo"], "this needs a network namespace of its own: run `make check-interop`")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def run(check: Callable[[Path], None], folder: Path) -> None:
    """Gives `check` the path of regiond, from the command line, and an empty folder."""
    unwind_on_signals()
    start = time.monotonic()
    try:
        raise_loopback()
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700)
        check(Path(sys.argv[1]))
    except Failure as failure:
        notes = getattr(failure, "__notes__", [])
        sys.exit("\n".join([*notes, f"check-interop: {failure}", f"The logs are in {folder}"]))
    progress(f"passed in {time.monotonic() - start:.0f} s")
