"""The servers that suites share: each starts when first needed, and all stop at the end of the run."""

import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import psutil
import psycopg

from benchmarks import firm
from benchmarks.timing import Http, report
from estratos.core.home import Home
from tests.servers import Server, wait_for

_IDLE_PERCENT = 20
# The limit stays on, and out of the way.
_SETTINGS = {"ESTRATOS_RATE_LIMIT": "100000000", "PYTHONPATH": str(Path(__file__).parent.parent)}


class Bench:
    def __init__(self, scratch: Path, data: Path | None, keep: Path | None) -> None:
        self.scratch = scratch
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
        home = self.kept("large-firm")
        server = self._cleanup.enter_context(self.server(home))
        if not (home / "loaded").exists():
            report("loading the large firm", f"{firm.load(api(server), firm.LARGE):,.0f}/s")
            (home / "loaded").touch()
        settle(server)
        return server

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
    wait_for(lambda: psutil.cpu_percent(interval=1.5) < _IDLE_PERCENT, 600)
