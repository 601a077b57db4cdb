"""Installs what each named check needs, then runs it in a network namespace of its own."""

import fcntl
import subprocess
import sys

from benches.harness.checks import Failure, require
from benches.harness.daemon import binary
from benches.harness.process import find_program, isolated, unwind_on_signals

from .cluster_api.check import prepare as prepare_cluster_api
from .htcondor.image import install as prepare_htcondor
from .namespace import HOME

CHECKS = {"htcondor": prepare_htcondor, "cluster-api": prepare_cluster_api}


def main(names: list[str]) -> int:
    require(set(names) <= set(CHECKS), f"ARGS can name only {' and '.join(CHECKS)}")
    unshare = [find_program("unshare"), "--net", "--map-root-user", sys.executable, "-m"]
    HOME.mkdir(parents=True, exist_ok=True)
    # Runs share their folders, so the namespace does not keep two apart.
    with (HOME / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failure("another run is in progress") from None
        for name in names:
            CHECKS[name]()
            module = f"{__package__}.{name.replace('-', '_')}.check"
            with subprocess.Popen([*unshare, module, binary()], env=isolated()) as check:
                try:
                    check.wait()
                finally:
                    check.terminate()
                    check.wait()
            if check.returncode:
                return 1
    return 0


if __name__ == "__main__":
    unwind_on_signals()
    try:
        sys.exit(main(sys.argv[1:] or list(CHECKS)))
    except Failure as failure:
        sys.exit(f"check-interop: {failure}")
