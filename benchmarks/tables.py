"""Calls that are written as lines of text, and timed on two subjects in turn.

    [a heading]
    rest POST /memories/$memory/append {"content": "$text"}
    page POST /memories/$memory/append content=$text
    mcp append {"id": "$memory", "content": "$text"}
    cli memory append $memory $text

Each `$name` is a property of a `Draw`, made afresh for every call and before the clock starts. A body that begins
with `@` is a form with a file. After a command, `<` gives its standard input.
"""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from math import inf
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple
from urllib.parse import parse_qs, quote

import click

from benchmarks.callers import form
from benchmarks.draws import Draw
from benchmarks.timing import Rival, take_turns

INTERFACES = {"rest": "REST", "mcp": "MCP", "cli": "command line", "page": "dashboard"}

_MOST_TURNS = 50
_TURNS_IN_DOUBT = 8


class Line(NamedTuple):
    interface: str
    text: str

    def __str__(self) -> str:
        return f"{self.interface} {self.text}"


class Pair(NamedTuple):
    """A line's median milliseconds on each subject."""

    line: Line
    lesser: float
    greater: float

    @property
    def ratio(self) -> float:
        return self.greater / self.lesser


def read(name: str, only: str = "") -> dict[str, list[Line]]:
    """By heading, the lines in which `only` is found, taking the heading as their start."""
    table, heading = defaultdict(list), ""
    for row in Path(__file__).with_name(f"{name}.txt").read_text().splitlines():
        if (row := row.partition("#")[0].strip()).startswith("["):
            heading = row.strip("[]")
        elif row and re.search(only, f"{heading} {row}"):
            table[heading].append(Line(*row.split(" ", 1)))
    return dict(table)


def compare(line: Line, subjects: Mapping[str, Callable[[], Draw]], seconds: float, doubt: float = inf) -> Pair:
    """Time a line for about `seconds`, in three turns or more, and report it. With no seconds, it is run once.

    A ratio above `doubt` gets more turns, so that a few slow ones do not decide it.
    """
    rivals = {name: rival(line, draw) for name, draw in subjects.items()}
    began = perf_counter()
    taken = take_turns(rivals, 1)

    def after(turns: int) -> Pair:
        for name, more in take_turns(rivals, turns, block=1).items():
            taken[name] += more
        return Pair(line, *map(median, taken.values()))

    # The count is odd, so that the median passes over a first turn that found the caches cold.
    pair = after(2 * max(1, min(_MOST_TURNS, int(seconds / (perf_counter() - began))) // 2) if seconds else 0)
    return show(after(_TURNS_IN_DOUBT) if pair.ratio > doubt else pair)


def head(heading: str, lesser: str, greater: str) -> None:
    click.secho(f"  {heading:<74}{lesser:>13}{greater:>13}", bold=True)


def show(pair: Pair) -> Pair:
    click.echo(f"    {pair.line!s:<72.72}{pair.lesser:>10,.1f} ms{pair.greater:>10,.1f} ms{pair.ratio:>7.2f}x")
    return pair


def rival(line: Line, draw: Callable[[], Draw]) -> Rival:
    ready: list[Callable[[], object]] = []
    return Rival(lambda _: ready.pop()(), before=lambda _: ready.append(_call(line, draw())))


def _call(line: Line, draw: Draw) -> Callable[[], object]:
    def fill(text: str, escape: Callable[[str], str] = str) -> str:
        return re.sub(r"\$(\w+)", lambda name: escape(str(getattr(draw, name[1]))), text)

    def as_json(text: str) -> object:
        """A name outside quotes stands for a list or an object."""
        whole = re.sub(r"(?<=: )\$(\w+)|^\$(\w+)$", lambda name: json.dumps(getattr(draw, name[1] or name[2])), text)
        return json.loads(fill(whole, lambda value: json.dumps(value)[1:-1]))

    caller = draw.caller
    if line.interface == "cli":
        words, _, stdin = line.text.partition(" < ")
        return partial(caller.run, [fill(word) for word in shlex.split(words)], fill(stdin))
    verb, _, rest = line.text.partition(" ")
    if line.interface == "mcp":
        return partial(caller.tool(verb), as_json(rest))
    route, _, body = rest.partition(" ")
    is_rest = line.interface == "rest"
    http, route = caller.rest if is_rest else caller.browser, "/api/v1" * is_rest + fill(route, quote)
    if verb == "GET" or (is_rest and not body.startswith("@")):
        return partial(http.exchange, verb, route, json.dumps(as_json(body)).encode() if body else None)
    fields = parse_qs(fill(body.removeprefix("@"), quote))
    return partial(http.exchange, verb, route, *form(fields, draw.text.encode() if body.startswith("@") else None))
