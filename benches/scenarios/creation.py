"""Creating an identity on the real services, against the same calls in a row."""

import uuid
from collections.abc import Callable, Iterator
from functools import partial

from ..harness import manifests
from ..harness.bench import Bench
from ..harness.checks import require_equal
from ..harness.client import Client, Reply
from ..harness.labs import SERVICES
from ..harness.proxy import proxy
from ..harness.recording import Recording, create_identity
from ..harness.report import Row, at_most, below, compared, duration
from ..harness.rounds import medians, timed

DELAY_SECONDS = 0.05


def what_was_made(reply: Reply) -> str:
    """The token or the ID that a 201 gives."""
    if token := reply.headers.get("x-subject-token"):
        return token
    [made] = reply.json().values()
    return str(made["id"])


def repeat_calls(recording: Recording, clients: dict[str, Client]) -> None:
    """Sends what regiond sent, with a new name and the IDs and the token that follow from it."""
    renamed = {recording.identity_id: str(uuid.uuid4())}

    def rename(text: str) -> str:
        for old, new in renamed.items():
            text = text.replace(old, new)
        return text

    for call in recording.creation:
        request = call.request
        headers = {name: rename(value) for name, value in request.headers.items()}
        body = rename(request.body.decode()).encode()
        reply = clients[call.service].send(request.method, rename(request.target), body, headers)
        require_equal(f"{request.method} {request.path}", reply.status, call.reply.status)
        if request.method == "POST":
            renamed[what_was_made(call.reply)] = what_was_made(reply)


def measure(bench: Bench, origin: Callable[[str], str]) -> list[float]:
    rounds = bench.pick(11, quick=3)
    clients = {service: Client(origin(service)) for service in SERVICES}
    region = manifests.region(f"{origin('keystone')}/v3")
    with bench.lab.tidied(), bench.daemon([region], "--refresh-interval", "1h") as daemon:
        daemon.wait_until_serving()
        api = daemon.client()
        creators = (
            partial(create_identity, api),
            partial(repeat_calls, bench.recording, clients),
        )
        for warm_up in creators:
            warm_up()
        times = medians(rounds, *(partial(timed, create) for create in creators))
        require_equal("identities", daemon.metric("identities"), rounds + 1)
        return times


def run(bench: Bench) -> Iterator[Row]:
    work = f"Creating an identity ({len(bench.recording.creation)} calls)"
    by_daemon, bare = measure(bench, bench.lab.origin)
    yield compared(work, by_daemon, bare, duration, at_most(1.1))
    with proxy(bench.lab, DELAY_SECONDS) as slow:
        by_daemon, bare = measure(bench, slow.origin)
    work += f", {DELAY_SECONDS * 1000:.0f} ms added to each"
    yield compared(work, by_daemon, bare, duration, below(1))
