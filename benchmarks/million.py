"""Bundles, search in one client, and writes among 1,000,000 memories, beside the same among 100,000.

Embedding a million takes hours, so only the searched clients have vectors, and no worker embeds the rest.
"""

from pathlib import Path

from benchmarks import firm
from benchmarks.harness import Bench, api
from benchmarks.retrieval import WITH_MODEL, RetrievalSet, wait_until_embedded
from benchmarks.timing import report


def run(bench: Bench) -> None:
    if not (sets := bench.data("retrieval")):
        return
    chats = RetrievalSet.read(sets / "locomo")
    _loaded(bench, chats)


def _loaded(bench: Bench, chats: RetrievalSet) -> Path:
    home = bench.kept("huge-firm")
    if not (home / "loaded").exists():
        with bench.server(home, **WITH_MODEL) as server:
            chats.store(ours := api(server))
            wait_until_embedded(ours)
        with bench.server(home) as server:
            report("loading the huge firm", f"{firm.load(api(server), firm.HUGE):,.0f}/s")
        (home / "loaded").touch()
    return home
