"""nginx, tuned to serve one file."""

import grp
import os
import pwd
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from .checks import require, wait_until
from .process import CORES, child, find_program, scratch

# Which is faster depends on the kernel and the file's size, so both are offered.
WITHOUT_SENDFILE = "/copy"
TARGETS = ("/sendfile", WITHOUT_SENDFILE)

SETTINGS = """
daemon off;
user {user} {group};
pid nginx.pid;
worker_processes {cores};
events {{}}
http {{
    access_log off;
    open_file_cache max=10 inactive=1h;
    open_file_cache_valid 1h;
    keepalive_requests 1000000000;
    default_type application/json;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port} reuseport;
        root .;
        gzip_static on;
        location = /sendfile {{ sendfile on; tcp_nopush on; }}
        location = /copy {{ sendfile off; output_buffers 1 128k; }}
    }}
}}
"""


@contextmanager
def nginx(content: bytes, compressed: bytes) -> Iterator[str]:
    """Gives a URL under which each of `TARGETS` is `content`, or in gzip `compressed`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    user, group = pwd.getpwuid(os.getuid()).pw_name, grp.getgrgid(os.getgid()).gr_name
    with scratch() as folder:
        for target in TARGETS:
            (folder / target.lstrip("/")).write_bytes(content)
            (folder / f"{target.lstrip('/')}.gz").write_bytes(compressed)
        settings, log = folder / "nginx.conf", folder / "log"
        settings.write_text(SETTINGS.format(user=user, group=group, cores=CORES, port=port))
        command = [find_program("nginx"), "-e", "stderr", "-p", f"{folder}/", "-c", str(settings)]
        with child(command, log) as process:

            def listens() -> bool:
                require(process.poll() is None, f"nginx ended: {log.read_text()}")
                return (folder / "nginx.pid").exists()

            wait_until("nginx", listens)
            yield f"http://127.0.0.1:{port}"
