"""An OIDC issuer on loopback, with one RS256 token."""

import base64
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .client import Reply
from .process import scratch
from .server import serving
from .signing import openssl

AUDIENCE = "regiond"
GROUP = "readers"


@dataclass(frozen=True)
class Issuer:
    flags: list[str]
    token: str


def encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


@contextmanager
def issuer() -> Iterator[Issuer]:
    documents: dict[str, Reply] = {}
    with scratch() as folder, serving(lambda it: documents.get(it.path, Reply(404))) as url:
        key = folder / "key.pem"
        openssl("genrsa", "-out", key, "2048")
        modulus = openssl("rsa", "-in", key, "-noout", "-modulus").decode().partition("=")[2]
        public = {"kty": "RSA", "kid": "only", "e": "AQAB", "n": encode(bytes.fromhex(modulus))}
        documents["/keys"] = Reply.of({"keys": [public]})
        discovery = {"issuer": url, "jwks_uri": f"{url}/keys"}
        documents["/.well-known/openid-configuration"] = Reply.of(discovery)

        header = {"alg": "RS256", "kid": "only"}
        claims = {
            "iss": url,
            "aud": AUDIENCE,
            "sub": "bench",
            "groups": [GROUP],
            "exp": int(time.time()) + 3600,
        }
        message = ".".join(encode(json.dumps(part).encode()) for part in (header, claims))
        signature = openssl("dgst", "-sha256", "-sign", key, stdin=message.encode())
        # A group in an OIDC token has no role without a binding.
        bindings = folder / "bindings.yaml"
        bindings.write_text(json.dumps({"bindings": [{"groups": [GROUP], "role": "viewer"}]}))
        flags = ["--oidc-issuer", url, "--oidc-audience", AUDIENCE, "--bindings", str(bindings)]
        yield Issuer(flags, f"{message}.{encode(signature)}")
