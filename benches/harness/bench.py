"""What every scenario is given."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from . import manifests
from .client import Json
from .daemon import Daemon, standalone
from .labs import OpenStack
from .proxy import Exchange
from .recording import Recording, record, record_endings
from .replay import Replay, replay
from .signing import Signer, new_signer

Size = TypeVar("Size")


@dataclass
class Bench:
    program: Path
    lab: OpenStack
    quick: bool

    def pick(self, full: Size, *, quick: Size) -> Size:
        return quick if self.quick else full

    @cached_property
    def recording(self) -> Recording:
        return record(self.program, self.lab)

    @cached_property
    def endings(self) -> list[Exchange]:
        return record_endings(self.program, self.lab)

    @cached_property
    def p256(self) -> Signer:
        return new_signer(self.lab, "P-256")

    @cached_property
    def p384(self) -> Signer:
        return new_signer(self.lab, "P-384")

    def replay(self) -> AbstractContextManager[Replay]:
        return replay(self.lab, self.recording)

    def daemon(self, regions: Iterable[Json], *flags: str) -> AbstractContextManager[Daemon]:
        """A standalone daemon with an empty store."""
        return standalone(self.program, [*regions, manifests.secret(self.lab)], *flags)
