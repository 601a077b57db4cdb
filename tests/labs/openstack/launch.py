"""Runs a service, or one of its management commands, inside the lab's virtualenv."""

import gc
import importlib
import importlib.metadata
import sys
import threading

import sqlalchemy
from oslo_utils import netutils

# Nova and Neutron otherwise find their own address by connecting a UDP socket outwards.
netutils.get_my_ipv4 = lambda: "127.0.0.1"
netutils.get_my_ipv6 = lambda: "::1"


def serve():
    from cheroot import wsgi

    # Without cascades, Keystone answers a false 409 to the first application credential
    # created after one was deleted.
    sqlalchemy.event.listen(
        sqlalchemy.Engine, "connect", lambda db, _: db.execute("PRAGMA foreign_keys = ON")
    )
    _, module, port = sys.argv
    del sys.argv[1:]  # The services parse the command line on import.
    application = importlib.import_module(module).application
    # Collections would otherwise keep walking the application's own long-lived objects.
    gc.freeze()
    gc.set_threshold(50_000)
    turn = threading.Lock()  # SQLite answers overlapping writes with "database is locked".

    def take_turn(environ, start_response):
        with turn:
            return application(environ, start_response)

    # Many threads despite the lock, because a connection that has sent nothing yet holds one.
    server = wsgi.Server(
        ("127.0.0.1", int(port)), take_turn, numthreads=64, request_queue_size=128, timeout=120
    )
    server.keep_alive_conn_limit = None
    server.safe_start()


def neutron_schema():
    """Neutron's migrations do not run on SQLite, so create the tables from its models."""
    from neutron.db.migration.models import head

    head.get_metadata().create_all(sqlalchemy.create_engine("sqlite:///neutron.db"))


del sys.argv[0]
command = {"serve": serve, "neutron-schema": neutron_schema}.get(sys.argv[0])
command = command or importlib.metadata.entry_points(group="console_scripts")[sys.argv[0]].load()
sys.exit(command())
