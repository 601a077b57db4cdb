"""Running OpenStack's programs, and telling the user how that goes."""

import fcntl
import os
import subprocess
import sys
from contextlib import contextmanager

from .layout import LAB, SERVICES, SOURCE, VENV


def progress(message):
    print(f"openstack-lab: {message}", file=sys.stderr, flush=True)


def fail(home, name, what):
    log = home / f"{name}.log"
    sys.exit("\n".join(log.read_text().splitlines()[-15:] + [f"{what}; see {log}"]))


@contextmanager
def locked(name):
    """Take turns with other runs of this program, as parallel tests may all call it."""
    LAB.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(LAB / f"{name}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress("waiting for another openstack-lab command")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def spawn(home, name, args, *, detach=False, **extra_env):
    """Start a service or one of its tools, cut off from the caller's cloud and proxy settings."""
    env = {f"OS_{service.upper()}_CONFIG_DIR": home for service in SERVICES} | {
        "PATH": os.defpath,
        "HOME": home,
        "TMPDIR": home,
        "ASGI_WORKERS": "1",
        "OS_NEUTRON_CONFIG_FILES": "neutron.conf",
        "OS_NOVA_DISABLE_EVENTLET_PATCHING": "true",
    }
    with open(home / f"{name}.log", "a") as log:
        return subprocess.Popen(
            [VENV / "bin/python", SOURCE / "launch.py", *args],
            cwd=home,
            env=env | extra_env,
            stdout=log,
            stderr=log,
            stdin=subprocess.DEVNULL,
            start_new_session=detach,
        )
