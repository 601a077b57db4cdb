"""Keys, and image IDs signed with them."""

import json
import uuid
from dataclasses import dataclass
from pathlib import Path

from .labs import OpenStack
from .process import find_program, output_of

SignedIds = dict[str, str]


def openssl(*arguments: str | Path, stdin: bytes = b"") -> bytes:
    return output_of([find_program("openssl"), *arguments], stdin=stdin)


@dataclass(frozen=True)
class Signer:
    public_key: str
    private_key: str
    python: Path

    def new_ids(self, count: int) -> SignedIds:
        ids = [str(uuid.uuid4()) for _ in range(count)]
        job = json.dumps({"key": self.private_key, "ids": ids}).encode()
        script = Path(__file__).with_name("sign_in_bulk.py")
        signatures = output_of([self.python, "-I", script], stdin=job).decode().split()
        return dict(zip(ids, signatures, strict=True))


def new_signer(lab: OpenStack, curve: str) -> Signer:
    private = openssl("genpkey", "-algorithm", "EC", "-pkeyopt", f"ec_paramgen_curve:{curve}")
    public = openssl("pkey", "-pubout", stdin=private)
    return Signer(public.decode(), private.decode(), Path(lab["OPENSTACK"]).with_name("python"))
