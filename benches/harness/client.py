"""A bare HTTP client that keeps its connection."""

import http.client
import json
import select
import socket
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlsplit

from .checks import require

Json = Any
GZIP = {"accept-encoding": "gzip"}


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)  # Names are in lower case.

    @classmethod
    def of(cls, document: Json, status: int = 200) -> Self:
        return cls(status, json.dumps(document).encode(), {"content-type": "application/json"})

    def json(self) -> Json:
        return json.loads(self.body)


def was_closed(idle: socket.socket) -> bool:
    """An idle connection is readable only if the server has closed it."""
    poll = select.poll()
    poll.register(idle, select.POLLIN)
    return bool(poll.poll(0))


class Client:
    """For one thread. Targets are appended to `url`."""

    def __init__(
        self, url: str, headers: Mapping[str, str] | None = None, tls: ssl.SSLContext | None = None
    ) -> None:
        self.url = url
        self.headers = dict(headers or {})
        parts = urlsplit(url)
        self._prefix = parts.path
        self._connection = (
            http.client.HTTPSConnection(parts.netloc, timeout=120, context=tls)
            if tls
            else http.client.HTTPConnection(parts.netloc, timeout=120)
        )

    def send(
        self, method: str, target: str, body: bytes = b"", headers: Mapping[str, str] | None = None
    ) -> Reply:
        connection = self._connection
        if connection.sock and was_closed(connection.sock):
            connection.close()
        kind = {"content-type": "application/json"} if body else {}
        try:
            all_headers = {**kind, **self.headers, **(headers or {})}
            connection.request(method, self._prefix + target, body or None, all_headers)
            reply = connection.getresponse()
            received = {name.lower(): value for name, value in reply.getheaders()}
            return Reply(reply.status, reply.read(), received)
        except BaseException:
            connection.close()
            raise

    def expect(self, status: int, method: str, target: str, document: Json = None) -> Reply:
        reply = self.send(method, target, b"" if document is None else Reply.of(document).body)
        require(
            reply.status == status,
            f"{method} {self.url}{target} answered {reply.status}: {reply.body[:300]!r}",
        )
        return reply

    def get(self, target: str) -> Reply:
        return self.expect(200, "GET", target)
