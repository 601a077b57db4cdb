"""Builds the virtualenv and the blank databases that every run starts from."""

import hashlib
import os
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from .layout import BLANK, SOURCE, VENV
from .settings import SECURITY_COMPLIANCE, conf_name, configure, new_password
from .tools import fail, locked, progress, spawn

PINS = SOURCE / "requirements.txt"

MIGRATIONS = [
    [
        "keystone-manage fernet_setup",
        "keystone-manage credential_setup",
        "keystone-manage db_sync",
        "keystone-manage bootstrap",
    ],
    [
        "nova-manage api_db sync",
        "nova-manage cell_v2 map_cell0 --database_connection sqlite:///nova-cell0.db",
        "nova-manage cell_v2 create_cell --name cell1",
        "nova-manage db sync",
    ],
    ["glance-manage db sync"],
    ["neutron-schema"],
    ["placement-manage db sync"],
]


def stamp_file(directory, *inputs):
    """The file whose presence says that `directory` was built from `inputs`."""
    return directory / f"built-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]}"


def install_packages():
    stamp = stamp_file(VENV, PINS.read_text())
    if stamp.exists():
        return
    # A virtualenv that was once complete needs only the pins that changed.
    earlier = list(VENV.glob("built-*"))
    for path in earlier:
        path.unlink()
    if earlier:
        progress(f"updating the packages in {VENV}")
    else:
        progress(f"installing OpenStack in {VENV} (once; about 2 minutes and 600 MB)")
        if subprocess.call([sys.executable, "-m", "venv", "--clear", VENV]):
            sys.exit("cannot create a virtualenv: install Python 3.11's venv module")
    pip = [VENV / "bin/pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps"]
    if subprocess.call([*pip, "--requirement", PINS], stdout=sys.stderr):
        sys.exit(f"pip could not install {PINS}")
    stamp.touch()


def migrate(commands, password):
    for command in commands:
        tool, *args = command.split()
        name = tool.split("-")[0]
        if command.endswith("_setup"):
            args += [f"--keystone-user={os.getuid()}", f"--keystone-group={os.getgid()}"]
        args = [tool, "--config-file", conf_name(name), *args]
        if spawn(BLANK, name, args, OS_BOOTSTRAP_PASSWORD=password).wait():
            fail(BLANK, name, f"`{command}` failed")
    progress(f"created {name}'s database")


def create_databases():
    stamp = stamp_file(BLANK, PINS.read_text(), MIGRATIONS, SECURITY_COMPLIANCE)
    if stamp.exists():
        return
    progress("creating the databases (once)")
    shutil.rmtree(BLANK, ignore_errors=True)
    BLANK.mkdir(mode=0o700)
    password = new_password()
    (BLANK / "admin-password").write_text(password)
    # A hardened Keystone would bootstrap its admin with a password that has already expired.
    configure(BLANK, password, hardened=False)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda commands: migrate(commands, password), MIGRATIONS))
    for path in BLANK.glob("*.db"):
        with closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA journal_mode = WAL")
    stamp.touch()


def install():
    with locked("install"):
        install_packages()
        create_databases()
