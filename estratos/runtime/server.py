"""`estratos serve`, and its two halves, `web` and `worker`."""

import errno
import gc
import importlib
import logging
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from django.conf import settings

from estratos.core import config
from estratos.core.connection import django_database
from estratos.core.errors import Conflict, Unavailable
from estratos.runtime import installation, roles, schema, supervisor
from estratos.runtime.postgres import Postgres
from estratos.runtime.supervisor import Child

log = logging.getLogger(__name__)


def serve(host: str, port: int, workers: int, *, demo: bool) -> None:
    home = config.load().home
    with installation.only_server(home), _listening(host, port) as (listener, url), _supervising() as postgres:
        code = supervisor.in_child(partial(_prepare, demo))
        home.write("owner-token", secrets.token_urlsafe(32))
        home.write("server-url", url)
        _announce(url, code)
        _keep_running([*_web(listener, workers), Child("worker", roles.worker)], postgres)


def serve_web(host: str, port: int, workers: int) -> None:
    with _listening(host, port) as (listener, url), _supervising() as postgres:
        _require_current_schema()
        _announce(url, None)
        _keep_running(_web(listener, workers), postgres)


def serve_worker() -> None:
    with _supervising() as postgres:
        _require_current_schema()
        print("The Estratos worker is running.", flush=True)
        _keep_running([Child("worker", roles.worker)], postgres)


@contextmanager
def _listening(host: str, port: int) -> Iterator[tuple[socket.socket, str]]:
    """Take the port before anything slow. Callers who come early wait in its backlog until they can be answered."""
    if not host:
        raise config.BadSetting("The host is empty.", hint="To listen on every address, use --host 0.0.0.0")
    os.environ["ESTRATOS_HOST"] = host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Conflict(f"Port {port} on {host} is already in use.", hint="Choose another with --port.") from None
        raise Unavailable(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    with listener:
        yield listener, f"http://{config.url_host(reachable)}:{listener.getsockname()[1]}"


@contextmanager
def _supervising() -> Iterator[Postgres | None]:
    gc.disable()  # Importing makes much that lasts, and little to collect.
    with installation.opened() as postgres, suppress(KeyboardInterrupt):
        try:
            # Loaded once here, shared by every child, and kept out of their garbage collections.
            importlib.import_module("estratos.asgi")
            gc.freeze()
            gc.enable()
            yield postgres
        finally:
            supervisor.stop_children()


def _prepare(demo: bool) -> str | None:
    from estratos.accounts.actors import OPERATOR
    from hierarchy.setup import setup_link_code

    schema.migrate()
    if demo:
        from memories.demo import has_demo, load_demo

        if load_demo(OPERATOR):
            print("Loaded the demo firm.", flush=True)
        elif not has_demo(OPERATOR):
            print("The demo firm was not loaded: this home has been used. Set ESTRATOS_HOME to a new one.", flush=True)
    return setup_link_code()


def _require_current_schema() -> None:
    if not supervisor.in_child(schema.is_current):
        raise Unavailable("The database is not up to date.", hint="Run `estratos migrate` first.")


def _announce(url: str, setup_code: str | None) -> None:
    public_url = settings.CONFIG.public_url
    lines = [f"Estratos is running at {url}" + (f" (public address {public_url})" if public_url else "")]
    if setup_code:
        lines.append(f"Create the first admin with this one-time link: {public_url or url}/setup/{setup_code}")
    print("\n".join(lines), flush=True)


def _web(listener: socket.socket, workers: int) -> list[Child]:
    return [Child("web", partial(roles.web, listener, number)) for number in range(workers)]


def _keep_running(children: list[Child], postgres: Postgres | None) -> None:
    postmaster = postgres.postmaster() if postgres else None
    address = postgres.url if postgres else None
    while not installation.stopping.is_set():
        if postgres and (postmaster is None or postgres.postmaster() != postmaster):
            log.error("The database ended. Starting it again.")
            try:
                postgres.start()
            except Unavailable as error:
                # Perhaps the disk is full. Meanwhile the web processes tell callers that the database is away.
                log.error("%s", error.detail)
                installation.stopping.wait(2)
            postmaster = postgres.postmaster()
            if postgres.url != address:  # Something took its port meanwhile.
                address = postgres.url
                settings.DATABASES["default"].update(django_database(config.load()))
                supervisor.stop_children()
                children = [Child(child.name, child.work) for child in children]
        for child in children:
            child.keep_running()
        supervisor.pause(0.5)
