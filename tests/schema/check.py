"""Runs Schemathesis against a daemon that serves the fixtures' Region. `run` starts this.

It works in the lab's own managed domain, which the Rust tests leave alone.
"""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter, defaultdict
from contextlib import chdir, contextmanager
from pathlib import Path

import requests
import schemathesis
import yaml
from schemathesis.cli import schemathesis as command_line

FIXTURE = Path(__file__).resolve().parents[2] / "fixtures/gpu-cloud/region.yaml"
BINARY = Path(shutil.which(os.environ["REGIOND_BIN"])).resolve()
INSTALLATION = str(uuid.uuid4())
REGION = "demo"
# The creation limit is per caller, so preparing and cleaning up is done by a second one.
TESTER, KEEPER = secrets.token_hex(), secrets.token_hex()
# No role may read the offer.
HUB = secrets.token_hex()
SHORT_RUN = ["--seed=1", "--max-examples=20", "--phases=examples,coverage,fuzzing"]
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]


def write_config():
    region = yaml.safe_load(FIXTURE.read_text())
    region["spec"]["sharing"] = {"peers": ["hub"]}
    openstack = region["spec"]["openstack"]
    openstack["endpoint"] = os.environ["LAB_AUTH_URL"]
    # Without a ceiling, no request for a quota would reach Nova.
    ceiling = dict.fromkeys(["instances", "cores", "ram"], 2**31 - 1)
    openstack["identity"] = {"quotas": {"ceiling": ceiling}}
    account = {
        key: os.environ["LAB_" + key.upper().replace("-", "_")]
        for key in ["domain-id", "user-id", "password", "project-id"]
    }
    metadata = openstack["serviceAccountSecret"]
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": account}
    Path("config").mkdir()
    Path("config/region.yaml").write_text(yaml.safe_dump(region))
    Path("config/secret.yaml").write_text(yaml.safe_dump(secret))
    # Its Secret has no token, so it is listed and never dialed.
    spec = {"endpoint": "https://site.invalid", "tokenSecret": metadata}
    peer = {**region, "kind": "Peer", "metadata": {"name": "site"}, "spec": spec}
    Path("config/peer.yaml").write_text(yaml.safe_dump(peer))
    Path("tokens.csv").write_text(
        f"{TESTER},tester,1,regiond:admin\n{KEEPER},keeper,2,regiond:admin\n{HUB},hub,3,regiond:peer"
    )


class Api:
    """The region's routes, as the keeper."""

    def __init__(self, address):
        self.origin = f"http://{address}"

    def send(self, method, path, under=f"/regions/{REGION}", body=None):
        url = f"{self.origin}/api/v1{under}{path}"
        headers = {"Authorization": f"Bearer {KEEPER}"}
        return requests.request(method, url, headers=headers, json=body, timeout=120)

    def call(self, method, path, **options):
        reply = self.send(method, path, **options)
        if not reply.ok:
            raise RuntimeError(f"{method} {path}: {reply.status_code} {reply.text}")
        return reply.json()

    def create_identity(self):
        return self.call("POST", "/identities")["metadata"]["id"]

    def take_hold(self, identity):
        """This lab has no hosts, so it keeps nothing. Each replaces the last."""
        body = {"replicas": 0, "hold": "1h", "identity": {"region": REGION, "id": identity}}
        return self.call("POST", "/placements", under="", body=body)["hold"]["id"]


@contextmanager
def daemon(state, creations_per_minute=60):
    log = Path("daemon.log")
    flags = {
        "config": "config",
        "state": state,
        "token-file": "tokens.csv",
        "installation-id": INSTALLATION,
        "listen": "127.0.0.1:0",
        "admin-listen": "127.0.0.1:0",
        "creations-per-minute": creations_per_minute,
    }
    command = [BINARY, "serve", *(f"--{name}={value}" for name, value in flags.items())]
    env = {name: value for name, value in os.environ.items() if not name.startswith("REGIOND_")}

    def lines(marker):
        return [line for line in log.read_text().split("\n")[:-1] if marker in line]

    def wait_for(condition):
        deadline = time.monotonic() + 120
        while not (result := condition()):
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"regiond did not become ready:\n{log.read_text()}")
            time.sleep(0.1)
        return result

    with (
        log.open("w") as output,
        subprocess.Popen(command, env=env, stdout=output, stderr=output) as process,
    ):
        try:
            api = Api(json.loads(wait_for(lambda: lines('"listening"'))[0])["api"])
            wait_for(lambda: api.send("GET", "/flavors").ok)
            yield api
        finally:
            process.terminate()
            for line in lines('"level":"ERROR"')[:20]:
                print(line)


def as_hub(request):
    request.headers["Authorization"] = f"Bearer {HUB}"
    return request


def ends_identity(case):
    is_deletion = case.method == "DELETE" and case.path.endswith("{identity}")
    return is_deletion or case.path.endswith("/release")


class Guide:
    """Puts real IDs in most paths, so that requests get past 404, and counts the replies."""

    def __init__(self, api, orphan, changes):
        self.api, self.orphan, self.changes = api, orphan, changes
        self.identity = api.create_identity()
        self.replies = defaultdict(Counter)

    def aim(self, case, options):
        if case.path.endswith("/offer"):
            options["auth"] = as_hub
        replies = self.replies[case.operation.label]
        # Schemathesis reuses the IDs that it sees, and the other routes need this identity.
        if ends_identity(case) and (case.path_parameters or {}).get("identity") == self.identity:
            case.path_parameters["identity"] = str(uuid.UUID(int=0))
        if case.method != case.operation.method.upper() or replies.total() % 5 == 4:
            return
        # Keystone is slow, so each route has a budget, after which its target does not exist.
        changes = 0 if case.method == "GET" else replies[200] + replies[201]
        for name in list(case.path_parameters or {}):
            if name == "region":
                case.path_parameters[name] = REGION
            elif changes >= self.changes:
                case.path_parameters[name] = str(uuid.UUID(int=0))
            elif real := self.real_id(name, case):
                case.path_parameters[name] = real

    def real_id(self, name, case):
        match name:
            case "identity" if ends_identity(case):
                return self.spare()
            case "identity" if case.method == "PATCH" or case.path.endswith("/suspend"):
                # A short ttl or a suspension would take the identity from the other routes.
                return self.spare()
            case "identity":
                return self.identity
            case "credential":
                path = f"/identities/{self.identity}/credentials"
                if not self.api.call("GET", path):
                    self.api.call("POST", path)
                return self.api.call("GET", path)[0]["id"]
            case "orphan":
                return self.orphan
            case "hold":
                return self.api.take_hold(self.identity)

    def spare(self):
        ids = [it["metadata"]["id"] for it in self.api.call("GET", "/identities")]
        return next((it for it in ids if it != self.identity), None)

    def count(self, case, response):
        if case.method == case.operation.method.upper():
            self.replies[case.operation.label][response.status_code] += 1

    def report(self):
        """Prints each route's statuses, and fails a run that hardly got past the refusals."""
        for route, replies in sorted(self.replies.items()):
            print(route, *(f"{status}:{n}" for status, n in sorted(replies.items())))
        reached = sum(min(replies, default=400) < 400 for replies in self.replies.values())
        if reached <= len(self.replies) / 2:
            sys.exit(f"only {reached} of {len(self.replies)} routes ever succeeded")


def check(api, guide, options):
    # A hook must be a plain function.
    schemathesis.hook("before_call")(lambda context, case, kwargs: guide.aim(case, kwargs))
    schemathesis.hook("after_call")(lambda context, case, response: guide.count(case, response))
    arguments = [
        "run",
        f"{api.origin}/openapi.json",
        f"--header=Authorization: Bearer {TESTER}",
        f"--checks={','.join(CHECKS)}",
        "--generation-database=none",
        "--max-redirects=0",
        "--request-timeout=120",
        "--suppress-health-check=all",
        "--warnings=off",
        "--no-shrink",
        "--continue-on-failure",
    ]
    try:
        command_line(arguments + options)  # It ends by raising SystemExit.
    finally:
        guide.report()


def clean_up():
    # A new daemon, as whatever interrupted the run has ended the last one too.
    with daemon("state") as api:
        for identity in api.call("GET", "/identities"):
            api.send("DELETE", f"/identities/{identity['metadata']['id']}")
        for orphan in api.call("GET", "/drift")["orphans"]:
            api.send("DELETE", f"/orphans/{orphan['id']}")
        if left := api.call("GET", "/identities") + api.call("GET", "/drift")["orphans"]:
            sys.exit(f"could not delete {left}")


def main(seconds=None, *options):
    changes = 15 if seconds else 2
    options = [f"--max-time={seconds}", *options] if seconds else SHORT_RUN
    os.environ["no_proxy"] = "*"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="regiond-schema.") as scratch, chdir(scratch):
        write_config()
        try:
            # An orphan is an identity whose store was lost.
            with daemon("lost-state") as api:
                orphan = api.create_identity()
            # Spares for the routes that use an identity up, made before the limit is lowered.
            with daemon("state") as api:
                for _ in range(2 * changes + 1):
                    api.create_identity()
            with daemon("state", creations_per_minute=changes) as api:
                check(api, Guide(api, orphan, changes), options)
        finally:
            clean_up()


if __name__ == "__main__":
    main(*sys.argv[1:])
