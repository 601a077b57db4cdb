"""Timing requests so short that `http.client` would be much of the figure."""

import json
import socket
import time
from urllib.parse import urlsplit

from .checks import require
from .client import Client, Json


def raw_post(client: Client, target: str, document: Json) -> bytes:
    url, body = urlsplit(client.url + target), json.dumps(document)
    headers = {"host": url.netloc, "content-type": "application/json", "content-length": len(body)}
    lines = [f"{name}: {value}" for name, value in (headers | client.headers).items()]
    return "\r\n".join([f"POST {url.path} HTTP/1.1", *lines, "", body]).encode()


def round_trips(client: Client, target: str, document: Json, count: int) -> list[float]:
    """The seconds of each of `count` POSTs on one connection. All must get the same body."""
    expected = client.expect(200, "POST", target, document).body
    url, request = urlsplit(client.url), raw_post(client, target, document)
    seconds = []
    with socket.create_connection((url.hostname, url.port), timeout=10) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for _ in range(count):
            start = time.perf_counter()
            connection.sendall(request)
            reply = receive(connection, len(expected))
            seconds.append(time.perf_counter() - start)
            require(reply.endswith(expected), f"{target} changed its answer: {reply[:300]!r}")
    return seconds


def receive(connection: socket.socket, length: int) -> bytes:
    """A reply of 200 with its head, once `length` bytes of its body have come."""
    reply = b""
    while (head := reply.find(b"\r\n\r\n")) < 0 or len(reply) < head + 4 + length:
        part = connection.recv(65536)
        require(part, "regiond closed the connection")
        reply += part
        require(b"HTTP/1.1 200".startswith(reply[:12]), f"regiond answered {reply[:12]!r}")
    return reply
