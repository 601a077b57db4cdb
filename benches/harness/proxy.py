"""A proxy in front of the lab that records each call, and can delay it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from .client import Client, Reply
from .labs import SERVICES, OpenStack
from .server import Request, serving


@dataclass(frozen=True)
class Exchange:
    service: str
    request: Request
    reply: Reply  # As the lab gave it.


def rewrite_catalog(lab: OpenStack, reply: Reply, url: str) -> Reply:
    """Makes a token name each service at `url`/SERVICE."""
    if "x-subject-token" not in reply.headers:
        return reply
    body = reply.body
    for service in SERVICES:
        body = body.replace(lab.origin(service).encode(), f"{url}/{service}".encode())
    return replace(reply, body=body)


class Proxy:
    def __init__(self, lab: OpenStack, delay: float) -> None:
        self.url = ""
        self.exchanges: list[Exchange] = []  # In the order in which they ended.
        # It sees each call first, by service, and may answer in the lab's place.
        self.intercept: Callable[[str, Request], Reply | None] = lambda _service, _request: None
        self._lab = lab
        self._delay = delay
        self._connection = threading.local()

    @property
    def endpoint(self) -> str:
        return f"{self.origin('keystone')}/v3"

    def origin(self, service: str) -> str:
        return f"{self.url}/{service}"

    def forward(self, request: Request) -> Reply:
        service, request = request.descend()
        if own := self.intercept(service, request):
            return own
        time.sleep(self._delay)
        upstreams: dict[str, Client] = vars(self._connection)
        upstream = upstreams.setdefault(service, Client(self._lab.origin(service)))
        # Recorded bodies must be readable.
        headers = {**request.headers, "accept-encoding": "identity"}
        reply = upstream.send(request.method, request.target, request.body, headers)
        self.exchanges.append(Exchange(service, request, reply))
        return rewrite_catalog(self._lab, reply, self.url)

    def wait_until_quiet(self) -> None:
        """Lets the calls that a daemon makes as it starts come to an end."""
        seen = -1
        while seen != len(self.exchanges):
            seen = len(self.exchanges)
            time.sleep(1)


@contextmanager
def proxy(lab: OpenStack, delay: float = 0) -> Iterator[Proxy]:
    made = Proxy(lab, delay)
    with serving(made.forward) as made.url:
        yield made
