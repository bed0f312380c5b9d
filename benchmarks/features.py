"""Every feature, through every interface that offers it, in the small firm and the large by turns."""

from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import inf
from pathlib import Path
from statistics import median

from benchmarks import firm, tables
from benchmarks.callers import compile_command
from benchmarks.draws import Draw
from benchmarks.furnishing import FIRST_CLIENTS, Furnished, furnish
from benchmarks.harness import Bench, settle
from benchmarks.tables import INTERFACES, Line, Pair
from benchmarks.timing import report, target

MOST_RATIO = 2
PAGE_MS = 100
# Shared among the lines. A slow one takes more, for its least number of turns.
SECONDS = 70
_DOUBTFUL = 1.7

_ADMIN, _NARROW = "an admin", "a writer for ten clients"
# Each heading of features.txt with a caller, in the order of the run. Writes come last, as they grow the small firm.
_ROUNDS = [
    ("whole firm", _ADMIN),
    ("reads", _ADMIN),
    ("admins' reads", _ADMIN),
    ("reads", "a firm-wide writer"),
    ("reads", _NARROW),
    ("signing in", "a stranger"),
    ("writes", _ADMIN),
]


def run(bench: Bench) -> None:
    compile_command()
    with bench.copy_of(firm.SMALL) as small, bench.copy_of(firm.LARGE) as large:
        with ThreadPoolExecutor() as threads:
            furnished = threads.map(furnish, (small, large), (firm.SMALL, firm.LARGE))
            firms = dict(zip(("small", "large"), furnished, strict=True))
        table = tables.read("features", bench.only)
        if "whole firm" not in table:
            firms["large"].callers[_ADMIN].post("/audit/refresh")
        settle(small)
        settle(large)
        _summarise(measure(table, firms, bench.scratch))


def measure(
    table: Mapping[str, list[Line]], firms: Mapping[str, Furnished], scratch: Path
) -> dict[tuple[str, str], list[Pair]]:
    # MCP and the command line add nothing that depends on who calls.
    rounds = {
        (heading, who): [line for line in table.get(heading, []) if who == _ADMIN or line.interface in ("rest", "page")]
        for heading, who in _ROUNDS
    }
    seconds, pairs = min(2, SECONDS / (sum(map(len, rounds.values())) or 1)), {}
    for (heading, who), lines in rounds.items():
        if lines:
            tables.head(f"{heading}, as {who}", *firms)
            subjects = {name: partial(_draw, furnished, who, scratch) for name, furnished in firms.items()}
            allowed, doubt = seconds * (heading != "whole firm"), _DOUBTFUL if "reads" in heading else inf
            pairs[heading, who] = [tables.compare(line, subjects, allowed, doubt) for line in lines]
    return pairs


def _draw(furnished: Furnished, who: str, scratch: Path) -> Draw:
    callers, open_clients, given = furnished
    return Draw(callers[who], callers[_ADMIN], FIRST_CLIENTS if who == _NARROW else open_clients, scratch, given)


def _summarise(rounds: Mapping[tuple[str, str], list[Pair]]) -> None:
    groups: dict[tuple[str, str], list[Pair]] = defaultdict(list)
    for (heading, _), pairs in rounds.items():
        if heading != "whole firm":
            for pair in pairs:
                groups["reads" if "reads" in heading else "writes", pair.line.interface].append(pair)
    tables.head("reads that cost over twice as much", "small", "large")
    for (heading, who), pairs in rounds.items():
        for pair in pairs:
            if "reads" in heading and pair.ratio > MOST_RATIO:
                tables.show(pair._replace(line=Line(f"{who}:", str(pair.line))))
    for (kind, interface), pairs in sorted(groups.items()):
        worst, slowest = max(pairs, key=lambda pair: pair.ratio), max(pairs, key=lambda pair: pair.greater)
        report(
            f"{INTERFACES[interface]}: {len(pairs)} {kind}", f"{median(p.ratio for p in pairs):.2f}x", "median ratio"
        )
        report("  the worst ratio", f"{worst.ratio:.2f}x", worst.line.text[:60])
        report("  the slowest in the large firm", f"{slowest.greater:,.0f} ms", slowest.line.text[:60])
    if reads := [pair for (kind, _), pairs in groups.items() if kind == "reads" for pair in pairs]:
        target("the worst ratio of a read", max(pair.ratio for pair in reads), most=MOST_RATIO)
    if pages := groups.get(("reads", "page")):
        target("the slowest page", max(pair.greater for pair in pages), " ms", most=PAGE_MS)
