"""Awkward shapes in the large firm, each beside a lesser one of its kind.

Most are ten times the lesser one. A ratio near 1 is then a call that does not feel the shape, one near 10 does work
in proportion to it, and one well above 10 is a fault.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

from benchmarks import firm, tables, transfer
from benchmarks.callers import Caller, compile_command
from benchmarks.draws import Draw
from benchmarks.harness import Bench, settle
from benchmarks.tables import Line, Pair
from benchmarks.timing import report, take_turns, target
from estratos.core import limits
from tests.servers import megabytes, wait_for

IMPORTED_FILES = 10_000
MOST_RATIO = 13
LINE_SECONDS = 0.3

_WRITER = firm.Writer(None)
_CLIENTS = 50

# What the shape's lines take in place of what they would draw. `caller` may be among them.
Given = dict[str, Any]


def _write(admin: Caller, memories: list[dict[str, Any]]) -> list[str]:
    batches = (memories[start : start + limits.BATCH] for start in range(0, len(memories), limits.BATCH))
    answers = [admin.post("/memories/batch", memories=batch, create_folders=True) for batch in batches]
    return [memory["id"] for answer in answers for memory in answer["results"]]


def _layers(admin: Caller, count: int) -> Given:
    """Each step of the walk has three memories of its own, and three rules for its slug."""
    for depth in range(len(admin.get("/layers")["results"]), count):
        admin.post("/layers", slug=f"layer-{depth}")
    path, anchors = "root", []
    for layer in admin.get("/layers")["results"][1:count]:
        path += f".deep-{count}"
        anchors += [{"path": path}, {"layer": layer["slug"], "restricted_to": f"deep-{count}"}] * 3
    _write(admin, [_WRITER.memory(**anchor) for anchor in anchors])
    return {"client": f"root.deep-{count}", "job": path}


def _memories(admin: Caller, count: int) -> Given:
    path = f"root.crowded-{count}.vat"
    _write(admin, [_WRITER.memory(path=path) for _ in range(count)])
    return {"client": f"root.crowded-{count}", "job": path}


def _revisions(admin: Caller, count: int) -> Given:
    [id] = _write(admin, [_WRITER.memory(path=(path := f"root.revised-{count}"))])
    for _ in range(count - 1):
        admin.patch(f"/memories/{id}", content=_WRITER.text())
    return {"client": path, "job": path, "memory": id}


def _grants(admin: Caller, count: int) -> Given:
    return {"caller": admin.colleague(f"granted-{count}", "write", [firm.client(number) for number in range(count)])}


def _kilobytes(admin: Caller, count: int) -> Given:
    def text() -> str:
        paragraphs = (f"## {_WRITER.words(4)}\n\n{_WRITER.text()}\n\n- {_WRITER.text()}\n\n" for _ in range(4 * count))
        return "".join(paragraphs)[: count * 1024 - 100]

    path, first = f"root.long-{count}", text()
    [id] = _write(admin, [{"path": path, "content": first}])
    admin.patch(f"/memories/{id}", content=first.replace("client", "firm"))
    return {"client": path, "job": path, "memory": id, "long": first}


def _folders(admin: Caller, count: int) -> Given:
    """A service with its engagements, each of which has a memory. It goes back and forth between two clients."""
    homes = [f"root.from-{count}", f"root.to-{count}"]
    paths = [homes[1], *(f"{homes[0]}.moved.job-{number}" for number in range(count - 1))]
    _write(admin, [_WRITER.memory(path=path) for path in paths])
    return {"job": f"{homes[0]}.moved", "homes": homes}


# By its heading in shapes.txt, what makes each shape, and its two sizes.
_SHAPES: dict[str, tuple[Callable[[Caller, int], Given], int, int]] = {
    "a user's grants": (_grants, 50, 500),
    "layers": (_layers, 4, limits.LAYERS),
    "revisions of a memory": (_revisions, 100, 1_000),
    "kilobytes of text": (_kilobytes, 26, limits.CONTENT_BYTES // 1024),
    "folders moved": (_folders, 200, 2_000),
    "memories in a folder": (_memories, 2_000, 20_000),
}


def run(bench: Bench) -> None:
    compile_command()
    with bench.copy_of(firm.LARGE) as server:
        admin, table, pairs = Caller.first_admin(server), tables.read("shapes", bench.only), []
        admin.post("/audit/refresh")
        for name, (make, *counts) in _SHAPES.items():
            if name in table:
                began = {"began": datetime.now(UTC).isoformat()}
                subjects = {f"{n:,}": partial(_draw, admin, bench.scratch, began | make(admin, n)) for n in counts}
                settle(server)
                tables.head(name, *subjects)
                pairs += [tables.compare(line, subjects, LINE_SECONDS) for line in table[name]]
                report("  the web processes' memory by now", f"{megabytes(server.children('web')):,.0f} MB")
        if pairs:
            target("the worst ratio", max(pair.ratio for pair in pairs), most=MOST_RATIO)
        if lines := table.get("reads during an import"):
            _beside_an_import(admin, lines, bench.scratch)


def _draw(admin: Caller, scratch: Path, given: Given) -> Draw:
    return Draw(admin, admin, _CLIENTS, scratch, given)


def _beside_an_import(admin: Caller, lines: list[Line], scratch: Path) -> None:
    """The lines take turns on a quiet server, and then for as long as the import lasts."""
    transfer.write_files(source := scratch / "imported", IMPORTED_FILES)
    rivals = {str(line): tables.rival(line, partial(_draw, admin, scratch, {})) for line in lines}
    quiet = take_turns(rivals, 15, block=1)
    busy: dict[str, list[float]] = {name: [] for name in rivals}
    with ThreadPoolExecutor(1) as thread:
        began = perf_counter()
        importing = thread.submit(admin.run, ["import", str(source), "--path", "root.imported", "--create-folders"])
        wait_for(lambda: importing.done() or admin.get("/hierarchy?q=imported")["folders"])
        while not importing.done():
            for name, taken in take_turns(rivals, 1).items():
                busy[name] += taken
        importing.result()
    tables.head("reads during an import", "before", "during")
    for line in lines:
        tables.show(Pair(line, median(quiet[str(line)]), median(busy[str(line)])))
    report("  the longest that any of them took", f"{max(map(max, busy.values())):,.0f} ms")
    report(f"  the import, of {IMPORTED_FILES:,} files", f"{IMPORTED_FILES / (perf_counter() - began):,.0f}/s")
