"""Unpacks Debian's HTCondor into a folder, which stands in for the pods' image."""

import getpass
import os
import shutil
from pathlib import Path

from benches.harness.checks import progress, require
from benches.harness.process import find_program, output_of, scratch

from ..namespace import HOME

ROOT = HOME / "htcondor-image"
SUITE, PACKAGES = "trixie", ["condor", "bash", "coreutils", "bubblewrap"]
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def mirror() -> str:
    """Where this machine gets Debian's packages."""
    ask = [find_program("apt-get"), "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    own = (url for url in output_of(ask).decode().split() if url.endswith("/debian/"))
    found = os.environ.get("DEBIAN_MIRROR") or next(own, "")
    require(found, "set DEBIAN_MIRROR to a mirror's URL, and install debian-archive-keyring")
    return found


def download(folder: Path) -> list[Path]:
    """With a state of its own in which nothing is installed, apt fetches every dependency."""
    for name in ("lists/partial", "archives/partial", "none"):
        (folder / name).mkdir(parents=True)
    (folder / "status").touch()
    (folder / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror()} {SUITE} main\n")
    settings = {
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": folder / "none",
        "Dir::State::Lists": folder / "lists",
        "Dir::State::Status": folder / "status",
        "Dir::Cache": folder,
        "APT::Sandbox::User": getpass.getuser(),
        "Debug::NoLocking": "true",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    output_of([*apt, "update"])
    output_of([*apt, "install", "--download-only", "--no-install-recommends", *PACKAGES])
    return sorted((folder / "archives").glob("*.deb"))


def install() -> None:
    stamp, wanted = ROOT / "installed", " ".join([SUITE, *PACKAGES])
    if stamp.exists() and stamp.read_text() == wanted:
        return
    progress("installing HTCondor")
    shutil.rmtree(ROOT, ignore_errors=True)
    ROOT.mkdir(parents=True)
    with scratch() as folder:
        for package in download(folder):
            output_of(["dpkg-deb", "--extract", package, ROOT])
    (ROOT / "usr/bin/sh").unlink(missing_ok=True)
    (ROOT / "usr/bin/sh").symlink_to("bash")
    stamp.write_text(wanted)


def bubblewrap() -> list[str | Path]:
    """The image's own, through the image's loader, so that the machine needs none."""
    (loader,) = ROOT.glob("usr/lib/*/ld-linux-*")
    return [loader, "--library-path", loader.parent, ROOT / "usr/bin/bwrap"]
