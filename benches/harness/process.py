"""Child processes that never outlive the run."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from .checks import Failure, require

REPOSITORY = Path(__file__).resolve().parents[2]
CORES = len(os.sched_getaffinity(0))

Command = Sequence[str | Path]
Settings = Mapping[str, str]


def find_program(name: str) -> str:
    # Distributions put nginx where an ordinary user's PATH does not reach.
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if not found:
        raise Failure(f"cannot find {name}: put it on PATH, such as by `apt install {name}`")
    return found


def isolated(settings: Settings | None = None) -> dict[str, str]:
    """An environment without the caller's own clouds, daemon settings and proxies."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("OS_", "REGIOND_", "OTEL_", "KUBECONFIG"))
        and not name.lower().endswith("_proxy")
    }
    return {**inherited, **(settings or {})}


@contextmanager
def child(
    command: Command, output: Path, env: Settings | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    with output.open("wb") as log:
        process = subprocess.Popen(
            command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def output_of(command: Command, env: Settings | None = None, stdin: bytes = b"") -> bytes:
    done = subprocess.run(command, env=env, input=stdin, capture_output=True)
    require(done.returncode == 0, f"{command[0]} failed: {done.stderr.decode()[-2000:]}")
    return done.stdout


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="regiond-bench.") as folder:
        yield Path(folder)


def unwind_on_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
