"""Building regiond, running it, and reading its state."""

import json
import os
import re
import secrets
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .checks import Failure, progress, require, require_equal, wait_until
from .client import Client, Json
from .manifests import REGION
from .process import REPOSITORY, Settings, child, find_program, isolated, output_of, scratch

TOKEN = secrets.token_hex(32)
HUB, HUB_TOKEN = "hub", secrets.token_hex(32)
OTHER_TOKEN = secrets.token_hex(32)
CALLERS = f"""\
{TOKEN},bench,1,"regiond:admin"
{HUB_TOKEN},{HUB},2,"regiond:peer"
{OTHER_TOKEN},other,3,"regiond:provisioner"
"""
# Short enough not to show in a start-up time, long enough to leave the daemon its cores.
POLL_SECONDS = 0.005


def binary() -> Path:
    if given := os.environ.get("REGIOND_BIN"):
        require(os.access(given, os.X_OK), f"REGIOND_BIN={given} is not a program")
        return Path(given).resolve()
    progress("building regiond")
    build = [find_program("cargo"), "build", "--release", "--locked"]
    build += ["--manifest-path", str(REPOSITORY / "Cargo.toml")]
    # Cargo's settings can move the binary, so ask where it went.
    lines = output_of([*build, "--message-format", "json-render-diagnostics"]).splitlines()
    built = (json.loads(line).get("executable") for line in lines)
    return next(Path(path) for path in built if path and Path(path).name == "regiond")


def bearer(token: str = TOKEN) -> dict[str, str]:
    return {"authorization": f"Bearer {token}"}


@dataclass
class Daemon:
    process: subprocess.Popen[bytes]
    launched: float
    url: str
    admin: Client

    def client(self, region: str = REGION) -> Client:
        """A new connection, as an admin, for targets under a region."""
        return Client(f"{self.url}/api/v1/regions/{region}", bearer())

    def wait_until_serving(
        self, regions: Sequence[str] = (REGION,), target: str = "/externalnetworks"
    ) -> float:
        """Returns the seconds from the launch until every region answered `target`."""
        api = Client(f"{self.url}/api/v1/regions", bearer())
        waiting = list(regions)

        def all_serve() -> bool:
            while waiting and api.send("GET", f"/{waiting[-1]}{target}").status == 200:
                waiting.pop()
            return not waiting

        wait_until("the first listings", all_serve, limit=300, pause=POLL_SECONDS)
        return time.perf_counter() - self.launched

    def require_advertised(self, *, flavors: int | None = None, images: int | None = None) -> None:
        """Checks the totals over all regions."""
        for kind, expected in (("flavors", flavors), ("images", images)):
            if expected is not None:
                require_equal(f"{kind} advertised", self.metric(f"{kind}_advertised"), expected)

    def wait_until_provisioned(self) -> None:
        """Kept listings are served sooner, but this takes a reading of the cloud."""
        api = self.client()
        wait_until(
            "a refresh",
            lambda: api.get("").json()["metadata"]["provisioningStatus"] == "provisioned",
        )

    def wait_for_refreshes(self, count: int, region: str = REGION) -> None:
        api = self.client(region)
        times = set()

        def has_refreshed() -> bool:
            times.add(api.get("").json()["status"].get("observedTime"))
            return len(times) > count

        wait_until(f"{count} refreshes of {region}", has_refreshed)

    def metric(self, name: str) -> float:
        """The sum over all its labels."""
        text = self.admin.get("/metrics").body.decode()
        values = re.findall(rf"^regiond_{name}(?:{{.*}})? (\S+)$", text, re.MULTILINE)
        require(values, f"there is no metric regiond_{name}")
        return sum(map(float, values))

    def cpu_seconds(self) -> float:
        """From the clock that `clock_getcpuclockid` names, as /proc counts only in 10 ms ticks."""
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def peak_mib(self) -> float:
        return self._memory_mib("VmHWM")

    def resident_mib(self) -> float:
        return self._memory_mib("VmRSS")

    def _memory_mib(self, field: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        require(field in status, "regiond has ended")
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def addresses(log: Path, process: subprocess.Popen[bytes]) -> list[str]:
    """The API's and the admin port's, once the daemon has logged them."""
    require(process.poll() is None, "regiond ended as it started")
    line = next((line for line in log.read_text().splitlines() if '"listening"' in line), "")
    found = [re.search(rf'"{name}":"([^"]+)"', line) for name in ("api", "admin")]
    return [f"http://{match[1]}" for match in found if match] if all(found) else []


@contextmanager
def launch(program: Path, *flags: str | Path, env: Settings | None = None) -> Iterator[Daemon]:
    """Runs `regiond serve` on free ports, with static tokens for `CALLERS`."""
    with scratch() as folder:
        log, tokens = folder / "log", folder / "tokens.csv"
        tokens.write_text(CALLERS)
        command: list[str | Path] = [program, "serve", "--token-file", tokens, *flags]
        command += ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]
        if "--usage-interval" not in flags:
            command += ["--usage-interval", "30d"]
        launched = time.perf_counter()
        with child(command, log, isolated(env)) as process:
            try:
                wait_until("regiond to listen", lambda: addresses(log, process), pause=0.001)
                api, admin = addresses(log, process)
                yield Daemon(process, launched, api, Client(admin))
            except (Failure, OSError) as failure:
                failure.add_note("regiond's log ends:")
                failure.add_note("\n".join(log.read_text().splitlines()[-5:]))
                raise


@dataclass(frozen=True)
class Home:
    """A standalone daemon's manifests and store, which outlast a restart."""

    folder: Path

    def write(self, *manifests: Json) -> None:
        (self.folder / "config").mkdir(exist_ok=True)
        for manifest in manifests:
            draft = self.folder / "draft"
            draft.write_text(json.dumps(manifest))
            name = f"{manifest['kind']}-{manifest['metadata']['name']}.json"
            draft.replace(self.folder / "config" / name)

    @property
    def inventories(self) -> Path:
        return self.folder / "state" / "inventories"

    def forget_inventories(self) -> None:
        """The next daemon then has to read its clouds before it serves listings."""
        shutil.rmtree(self.inventories, ignore_errors=True)

    def flags(self) -> list[str | Path]:
        return ["--config", self.folder / "config", "--state", self.folder / "state"]


@contextmanager
def home(*manifests: Json) -> Iterator[Home]:
    with scratch() as folder:
        made = Home(folder)
        made.write(*manifests)
        yield made


@contextmanager
def standalone(program: Path, manifests: Sequence[Json], *flags: str) -> Iterator[Daemon]:
    with home(*manifests) as fresh, launch(program, *fresh.flags(), *flags) as daemon:
        yield daemon
