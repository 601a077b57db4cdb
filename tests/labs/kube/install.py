"""Installs conda-forge packages where there is no micromamba.

usage: install.py PREFIX CACHE PACKAGE...
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(prefix, cache, *packages):
    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=Path(cache, "index")),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=Path(cache, "pkgs"), show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
    # Skips the interpreter's shutdown, which would race rattler's native threads.
    os._exit(0)
