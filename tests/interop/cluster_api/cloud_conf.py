"""A cloud.conf, as the cloud controller's own code reads it."""

import json
import subprocess
from dataclasses import dataclass

from benches.harness.checks import require
from benches.harness.process import isolated

from .install import BIN


@dataclass(frozen=True)
class Reading:
    credential: str
    load_balancers: bool
    floating_network: str


def attempt(text: str) -> subprocess.CompletedProcess[str]:
    parser = [BIN / "parser"]
    return subprocess.run(parser, env=isolated(), input=text, capture_output=True, text=True)


def start_with(text: str) -> Reading:
    """Parses it, logs in, and sets up load balancers if they are on."""
    done = attempt(text)
    require(done.returncode == 0, f"the cloud controller would not start: {done.stderr[:1000]}")
    said = json.loads(done.stdout)
    return Reading(said["credential"], said["loadBalancers"], said["floatingNetwork"])


def require_refused(what: str, text: str, reason: str) -> None:
    done = attempt(text)
    require(done.returncode != 0, f"the cloud controller starts with {what}")
    require(reason in done.stderr, f"{what} fails, but not for {reason!r}: {done.stderr[:1000]}")
