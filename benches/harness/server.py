"""A loopback HTTP server. It parses little, as it shares the cores with what is measured."""

import socketserver
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from io import BufferedIOBase
from typing import Self
from urllib.parse import parse_qsl

from .client import Reply

HOP_HEADERS = {"connection", "content-length", "host", "keep-alive", "transfer-encoding"}


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: Mapping[str, str]
    body: bytes

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2]))

    def descend(self) -> tuple[str, Self]:
        """The first segment of the path, and the request without it."""
        segment, _, rest = self.target[1:].partition("/")
        return segment, replace(self, target=f"/{rest}")


@dataclass(frozen=True)
class Stream:
    """A reply of 200 whose parts are sent as they come."""

    parts: Iterable[bytes]

    def chunks(self) -> Iterator[bytes]:
        yield b"HTTP/1.1 200 \r\ntransfer-encoding: chunked\r\n\r\n"
        for part in self.parts:
            yield b"%x\r\n%b\r\n" % (len(part), part)
        yield b"0\r\n\r\n"


def read_request(stream: BufferedIOBase) -> Request | None:
    if not (first_line := stream.readline()):
        return None
    method, target, _ = first_line.decode().split()
    headers = {}
    while line := stream.readline().strip():
        name, _, value = line.decode().partition(":")
        headers[name.lower()] = value.strip()
    body = stream.read(int(headers.get("content-length", 0)))
    kept = {name: value for name, value in headers.items() if name not in HOP_HEADERS}
    return Request(method, target, kept, body)


def head_of(reply: Reply) -> bytes:
    lines = [f"HTTP/1.1 {reply.status} ", f"content-length: {len(reply.body)}"]
    lines += [f"{key}: {value}" for key, value in reply.headers.items() if key not in HOP_HEADERS]
    return "\r\n".join([*lines, "", ""]).encode()


class Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024


@contextmanager
def serving(answer: Callable[[Request], Reply | Stream]) -> Iterator[str]:
    """Gives the server's URL. Each connection calls `answer` from a thread of its own."""

    class Connection(socketserver.StreamRequestHandler):
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with suppress(ConnectionError):
                while request := read_request(self.rfile):
                    reply = answer(request)
                    if isinstance(reply, Stream):
                        self.wfile.writelines(reply.chunks())
                    else:
                        self.wfile.write(head_of(reply) + reply.body)

    with Listener(("127.0.0.1", 0), Connection) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.server_address[1]}"
        finally:
            listener.shutdown()
