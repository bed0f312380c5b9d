"""Bundles, search in one client, and writes among 1,000,000 memories, beside the same among 100,000.

Embedding a million takes hours, so only the clients of the retrieval set have vectors there, and no worker runs.
"""

import random
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from urllib.parse import urlencode

import psycopg

from benchmarks import firm, search
from benchmarks.harness import NO_BACKUP, Bench, api, settle
from benchmarks.retrieval import WITH_MODEL, RetrievalSet, wait_until_embedded
from benchmarks.timing import Http, Rival, race, report, target
from estratos.core.home import Home
from tests.servers import PROGRAM, Server, database_of, environment, megabytes

TURNS = 400
BATCHES = 3
_TABLES = """
    SELECT relname, pg_total_relation_size(oid) FROM pg_class
    WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace ORDER BY 2 DESC LIMIT 6"""


def run(bench: Bench) -> None:
    if not (sets := bench.data("retrieval")):
        return
    chats = RetrievalSet.read(sets / "locomo")
    with (
        _web(bench, _huge_home(bench, chats)) as huge,
        _web(bench, search.crowded_home(bench, sets)) as embedded,
        _web(bench, bench.stopped(firm.LARGE)) as large,
    ):
        _compare_firms(api(large, "write"), api(huge, "write"))
        smaller, larger = api(embedded, "read"), api(huge, "read")
        _compare(
            "search in a client, locomo",
            lambda turn: smaller.send("GET", chats.questions[turn].route()),
            lambda turn: larger.send("GET", chats.questions[turn].route()),
            most=1.5,
        )
        for name, server in (("100,000", large), ("100,000 with vectors", embedded), ("1,000,000", huge)):
            _report_size(name, server)


def _huge_home(bench: Bench, chats: RetrievalSet) -> Path:
    home = bench.kept("huge-firm")
    if not (home / "loaded").exists():
        with bench.server(home, **WITH_MODEL) as server:
            chats.store(ours := api(server))
            wait_until_embedded(ours)
        with bench.server(home, **NO_BACKUP) as server:
            report("loading the huge firm", f"{firm.load(api(server), firm.HUGE):,.0f}/s")
        (home / "loaded").touch()
    # For a home that was kept. At this size it can take longer than a server is given to start.
    subprocess.run([*PROGRAM, "migrate"], env=environment(home, **NO_BACKUP), check=True, capture_output=True)
    return home


@contextmanager
def _web(bench: Bench, home: Path) -> Iterator[Server]:
    with bench.server(home, "web", **WITH_MODEL) as server:
        settle(server)
        yield server


def _compare_firms(large: Http, huge: Http) -> None:
    rng, writer = random.Random(6), firm.Writer(None)
    # No two share a client, and the clients are drawn from the whole of each firm.
    paths = {
        caller: [firm.folders_of(number)[-1] for number in rng.sample(range(size.clients), 3 * TURNS)]
        for caller, size in ((large, firm.LARGE), (huge, firm.HUGE))
    }
    words = [writer.words(6) for _ in range(TURNS)]

    def both(name: str, call: Callable[[Http, int], object], most: float | None = None) -> None:
        _compare(name, lambda turn: call(large, turn), lambda turn: call(huge, turn), most)

    def bundle(caller: Http, turn: int) -> None:
        caller.send("GET", f"/api/v1/bundles/{paths[caller][turn]}")

    def find(caller: Http, turn: int) -> None:
        client = paths[caller][TURNS + turn].rsplit(".", 2)[0]
        caller.send("GET", f"/api/v1/search?{urlencode({'q': words[turn], 'path': client})}")

    def write(caller: Http, turn: int) -> None:
        caller.send("POST", "/api/v1/memories", writer.memory(path=paths[caller][2 * TURNS + turn]))

    both("a bundle, first read", bundle, most=1.2)
    both("a bundle, repeated", bundle, most=1.2)
    both("the first search in a client", find, most=1.5)
    both("one write", write)
    for name, caller in (("100,000", large), ("1,000,000", huge)):
        batches = [[writer.memory(path=rng.choice(paths[caller])) for _ in range(1_000)] for _ in range(BATCHES)]
        began = perf_counter()
        for batch in batches:
            caller.send("POST", "/api/v1/memories/batch", {"memories": batch})
        report(f"batches of 1,000 among {name}", f"{BATCHES * 1_000 / (perf_counter() - began):,.0f}/s")


def _compare(
    name: str, smaller: Callable[[int], object], larger: Callable[[int], object], most: float | None = None
) -> None:
    times = race({f"{name}, 100,000": Rival(smaller), f"{name}, 1,000,000": Rival(larger)}, TURNS)
    small, large = (time.median for time in times.values())
    if most:
        target("  the larger over the smaller", large / small, most=most)
    else:
        report("  the larger over the smaller", f"{large / small:.2f}x")


def _report_size(name: str, server: Server) -> None:
    with psycopg.connect(Home(server.home).read("database-url")) as connection:
        [(size, count)] = connection.execute(
            "SELECT pg_database_size(current_database()), count(*) FROM memories_memory"
        )
        tables = ", ".join(f"{table} {bytes / 1e6:,.0f}" for table, bytes in connection.execute(_TABLES))
    report(f"disk, {name}", f"{size / 1e6:,.0f} MB", f"{count:,} memories; {tables}")
    web = sum(process.memory_info().rss for process in server.children("web")) / 1e6
    report(f"memory, {name}", f"{web:.0f} MB", f"web, resident; database {megabytes(database_of(server.home)):.0f} MB")
