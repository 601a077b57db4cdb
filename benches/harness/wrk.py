"""Load from wrk."""

import json
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass

from .checks import require, require_equal, wait_until
from .client import Client
from .process import child, find_program, scratch

CONNECTIONS = 32
THREADS = 2
LARGEST_HEAD = 512

# A `response` hook could check each reply, but would make wrk itself the bottleneck.
SUMMARY = """
function done(summary, latency)
  local e = summary.errors
  print(string.format('{"requests": %d, "bytes": %d, "micros": %d, "p99": %d, "errors": %d}',
    summary.requests, summary.bytes, summary.duration, latency:percentile(99),
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


@dataclass(frozen=True)
class Load:
    per_second: float
    p99_seconds: float
    seconds: float


def load_during(client: Client, target: str, work: Callable[[], object], status: int = 200) -> Load:
    """Repeats the client's GET of `target`, as fast as it is answered, until `work` returns."""
    body = client.expect(status, "GET", target).body
    with scratch() as folder:
        script, output = folder / "summary.lua", folder / "output"
        script.write_text(SUMMARY)
        command = [find_program("wrk"), f"-t{THREADS}", f"-c{CONNECTIONS}", f"-s{script}"]
        command += [f"-H{name}: {value}" for name, value in client.headers.items()]
        with child([*command, "-d1h", "--timeout=30s", client.url + target], output) as wrk:
            # Until then, an interrupt would end it without a summary.
            wait_until("wrk", lambda: catches_interrupts(wrk.pid), limit=10, pause=0.002)
            work()
            wrk.send_signal(signal.SIGINT)
            require(wrk.wait(30) == 0, f"wrk failed: {output.read_text()}")
        summary = json.loads(output.read_text().splitlines()[-1])
    require_equal(f"wrk's errors on {target}", summary["errors"], 0)
    require(summary["requests"], f"wrk got no reply from {target}")
    require(summary["bytes"] >= summary["requests"] * len(body), "wrk got short replies")
    # Longer ones would have ignored Accept-Encoding or If-None-Match.
    most = (summary["requests"] + CONNECTIONS) * (len(body) + LARGEST_HEAD)
    require(summary["bytes"] <= most, "wrk got long replies")
    after = client.expect(status, "GET", target).body
    require_equal(f"{target} after the load", len(after), len(body))
    seconds = summary["micros"] / 1e6
    return Load(summary["requests"] / seconds, summary["p99"] / 1e6, seconds)


def load_for(client: Client, target: str, seconds: float, status: int = 200) -> Load:
    return load_during(client, target, lambda: time.sleep(seconds), status)


def catches_interrupts(pid: int) -> bool:
    with open(f"/proc/{pid}/status") as status:
        caught = int(status.read().partition("SigCgt:")[2].split()[0], 16)
    return bool(caught >> (signal.SIGINT - 1) & 1)
