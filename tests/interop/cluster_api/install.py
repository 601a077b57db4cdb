"""Builds the pinned releases with Go, into the user's cache directory."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from benches.harness.checks import progress, require
from benches.harness.process import find_program

from ..namespace import HOME

BIN, SOURCES = HOME / "bin", HOME / "sources"
MODULES = Path(__file__).resolve().parent / "go"

CAPI = "sigs.k8s.io/cluster-api"
CAPO = "sigs.k8s.io/cluster-api-provider-openstack"
ORC = "github.com/k-orc/openstack-resource-controller/v2"
CLOUD_PROVIDER = "k8s.io/cloud-provider-openstack"

# Each program's module under go/, and its package.
PROGRAMS = {
    "capi": ("controllers", CAPI),
    "bootstrap": ("controllers", f"{CAPI}/bootstrap/kubeadm"),
    "control-plane": ("controllers", f"{CAPI}/controlplane/kubeadm"),
    "capo": ("controllers", CAPO),
    "parser": ("parser", "."),
}
# Where each release keeps its manifests.
FOLDERS = [
    ("controllers", CAPI, "config"),
    ("controllers", CAPI, "bootstrap/kubeadm/config"),
    ("controllers", CAPI, "controlplane/kubeadm/config"),
    ("controllers", CAPO, "config"),
    ("controllers", ORC, "config/crd/bases"),
    ("parser", CLOUD_PROVIDER, "manifests"),
    ("parser", CLOUD_PROVIDER, "charts"),
]
# The programs have little to do, so the time to build them matters more than their speed.
BUILD = ["build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-gcflags=all=-N -l"]


def go(module: str, *arguments: str | Path) -> str:
    command = [find_program("go"), "-C", MODULES / module, *arguments]
    env = {**os.environ, "CGO_ENABLED": "0", "GOWORK": "off"}
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True)
    require(done.returncode == 0, f"go {arguments[0]} failed in {MODULES / module}")
    return done.stdout.strip()


def fingerprint() -> str:
    files = [Path(__file__), *sorted(it for it in MODULES.rglob("*") if it.is_file())]
    return hashlib.sha256(b"".join(it.read_bytes() for it in files)).hexdigest()


def copy_tree(source: Path, target: Path) -> None:
    """Leaves the modes behind, as Go's module cache is read-only."""
    for folder, _, names in os.walk(source):
        place = target / Path(folder).relative_to(source)
        place.mkdir(parents=True, exist_ok=True)
        for name in names:
            shutil.copyfile(Path(folder, name), place / name)


def install() -> None:
    stamp = HOME / "installed"
    if stamp.exists() and stamp.read_text() == fingerprint():
        return
    stamp.unlink(missing_ok=True)
    for name, (module, package) in PROGRAMS.items():
        progress(f"building {name}")
        go(module, *BUILD, "-o", BIN / name, package)
    shutil.rmtree(SOURCES, ignore_errors=True)
    for module, release, folder in FOLDERS:
        root = go(module, "list", "-m", "-f", "{{.Dir}}", release)
        copy_tree(Path(root, folder), SOURCES / release / folder)
    stamp.write_text(fingerprint())
