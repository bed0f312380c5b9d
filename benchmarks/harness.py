"""The servers that suites share: each starts when first needed, and all stop at the end of the run."""

import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import psycopg

from benchmarks import firm
from benchmarks.timing import Http, report
from estratos.core.home import Home
from tests.servers import Server, database_of, wait_for

_IDLE_SHARE = 0.15
# The limit stays on, and out of the way.
_SETTINGS = {"ESTRATOS_RATE_LIMIT": "100000000", "PYTHONPATH": str(Path(__file__).parent.parent)}
NO_BACKUP = {"ESTRATOS_BACKUPS_KEPT": "0"}


class Bench:
    def __init__(self, scratch: Path, data: Path | None, keep: Path | None, only: str = "") -> None:
        self.scratch = scratch
        self.only = only
        self._data = data
        self._keep = keep or scratch
        self._cleanup = ExitStack()

    def close(self) -> None:
        self._cleanup.close()

    def data(self, name: str) -> Path | None:
        if self._data and (self._data / name).exists():
            return self._data / name
        report(name, "skipped", "give --data a folder that holds it")
        return None

    def kept(self, name: str) -> Path:
        """A home that outlasts the run, if `--keep` was given."""
        return self._keep / name

    def server(self, home: Path | None = None, role: str = "serve", /, **settings: str) -> Server:
        """`estratos serve` as it comes, on a new home unless given one. Use it in a `with` block."""
        home = home or self.scratch / secrets.token_hex(4)
        return Server(role, home=home, program=(sys.executable, "-m", "estratos"), **_SETTINGS | settings)

    @cached_property
    def large(self) -> Server:
        """The firm of 2,000 clients, 12,000 folders and 100,000 memories."""
        server = self._cleanup.enter_context(self._kept_firm(firm.LARGE))
        settle(server)
        return server

    def stopped(self, size: firm.Size) -> Path:
        """The home of a kept firm, with no server on it."""
        if running := self.__dict__.pop("large", None):
            running.close()
        with self._kept_firm(size, **NO_BACKUP) as kept:
            return kept.home

    @contextmanager
    def copy_of(self, size: firm.Size) -> Iterator[Server]:
        """A firm that a suite may change as it likes, since the kept one stays as it was."""
        with TemporaryDirectory(dir=self.scratch) as folder:
            home = Path(folder) / "home"
            # Unlike shutil, it keeps the owner of the database's files, who is not root.
            subprocess.run(["cp", "-a", self.stopped(size), home], check=True)
            shutil.rmtree(home / "backups", ignore_errors=True)
            os.sync()
            with self.server(home, **NO_BACKUP) as server:
                yield server

    @contextmanager
    def _kept_firm(self, size: firm.Size, **settings: str) -> Iterator[Server]:
        home = self.kept(f"{size.name}-firm")
        with self.server(home, **settings) as server:
            if not (home / "loaded").exists():
                report(f"loading the {size.name} firm", f"{firm.load(api(server), size):,.0f}/s")
                (home / "loaded").touch()
            yield server

    @contextmanager
    def floor(self, beside: Server) -> Iterator[Http]:
        """The same web stack and database as `beside`, with one more view that does almost nothing."""
        program = (sys.executable, "-m", "benchmarks.floor")
        with Server("web", home=beside.home, program=program, **_SETTINGS) as server:
            yield Http(server.url)

    @contextmanager
    def mem0(self, beside: Server, weights: str = "model_quantized.onnx") -> Iterator[Http]:
        """mem0 with an empty database of its own, in the same PostgreSQL as `beside`."""
        url, name = Home(beside.home).read("database-url"), f"mem0_{secrets.token_hex(4)}"
        program = (sys.executable, "-m", "benchmarks.mem0_peer", url.replace("/estratos?", f"/{name}?"), weights)
        settings = {"MEM0_TELEMETRY": "False", "MEM0_DIR": str(self.scratch / name), **_SETTINGS}
        with psycopg.connect(url, autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name}")
            try:
                with Server("web", home=beside.home, program=program, **settings) as server:
                    yield Http(server.url)
            finally:
                admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def api(server: Server, level: str = "admin", path: str = "root") -> Http:
    return Http(server.url, server.token(level, path))


def settle(server: Server) -> None:
    """Let the background work that follows a bulk load finish, so that it is not timed with something else."""
    with psycopg.connect(Home(server.home).read("database-url"), autocommit=True) as connection:
        while connection.execute("SELECT 1 FROM pg_stat_progress_create_index").fetchone():
            time.sleep(1)
        connection.execute("VACUUM ANALYZE")
        connection.execute("CHECKPOINT")
    # A server that has just started may be making its daily backup, or scanning for the audit.
    wait_for(lambda: _busy_share(server) < _IDLE_SHARE, 600)


def _busy_share(server: Server, seconds: float = 1.5) -> float:
    """How much of one core the server and its database use."""

    def spent() -> dict[int, float]:
        found = {}
        for process in [*psutil.Process(server.process.pid).children(recursive=True), *database_of(server.home)]:
            with suppress(psutil.NoSuchProcess):
                found[process.pid] = sum(process.cpu_times()[:2])
        return found

    before = spent()
    time.sleep(seconds)
    return sum(now - before.get(pid, 0) for pid, now in spent().items()) / seconds
