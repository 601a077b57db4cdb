"""Failing loudly, since a figure for wrong work is worse than none."""

import sys
import time
from collections.abc import Callable


class Failure(Exception):
    """The work was not what it should have been, or could not be done."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Failure(complaint)


def require_equal(what: str, actual: object, expected: object) -> None:
    require(actual == expected, f"{what}: expected {expected!s:.200}, got {actual!s:.200}")


def wait_until(
    what: str, is_done: Callable[[], object], *, limit: float = 120, pause: float = 0.05
) -> None:
    deadline = time.monotonic() + limit
    while not is_done():
        require(time.monotonic() < deadline, f"waited {limit:.0f} s for {what}")
        time.sleep(pause)


def let_settle(is_done: Callable[[], object], *, limit: float = 30) -> None:
    """Gives lagging work time to end. The caller reports whatever is left."""
    deadline = time.monotonic() + limit
    while not is_done() and time.monotonic() < deadline:
        time.sleep(0.5)


def progress(message: str) -> None:
    print(f"{time.strftime('%T')} {message}", file=sys.stderr, flush=True)
