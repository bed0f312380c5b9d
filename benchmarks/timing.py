"""A light HTTP client, a fair way to time rivals, and the lines of the report."""

import json
from collections.abc import Callable, Mapping
from http.client import HTTPConnection, HTTPResponse
from statistics import median, quantiles
from time import monotonic, perf_counter
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import click

_BLOCK = 20


class Http:
    """One kept-alive connection. A heavier client would add the same to every time, and so flatter the ratios."""

    def __init__(self, url: str, token: str = "", headers: Mapping[str, str] | None = None) -> None:
        self._address = urlsplit(url).netloc
        self._headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
        self._connection = HTTPConnection(self._address, timeout=600)
        self._last_used = monotonic()

    def send(self, method: str, route: str, body: object = None) -> bytes:
        return self.exchange(method, route, None if body is None else json.dumps(body).encode())[1]

    def exchange(
        self, method: str, route: str, data: bytes | None = None, content_type: str = "application/json"
    ) -> tuple[HTTPResponse, bytes]:
        """Any answer is an error but a success, or the redirect that follows a form."""
        if monotonic() - self._last_used > 60:
            self._connection.close()
        headers = self._headers if data is None else {**self._headers, "Content-Type": content_type}
        self._connection.request(method, route, data, headers)
        response = self._connection.getresponse()
        content, self._last_used = response.read(), monotonic()
        if response.status >= (400 if method == "POST" else 300):
            raise RuntimeError(f"{method} {route} answered {response.status}: {content[:500]!r}")
        return response, content

    def get(self, route: str) -> Any:
        return json.loads(self.send("GET", route))

    def post(self, route: str, body: object) -> Any:
        return json.loads(self.send("POST", route, body))


class Times(NamedTuple):
    """In milliseconds."""

    median: float
    p95: float


class Rival(NamedTuple):
    """Both functions get the number of the turn. Only `call` is timed."""

    call: Callable[[int], object]
    before: Callable[[int], object] | None = None


def race(rivals: Mapping[str, Rival], turns: int) -> dict[str, Times]:
    """Time and report each rival."""
    times = {name: Times(median(each), quantiles(each, n=20)[-1]) for name, each in take_turns(rivals, turns).items()}
    for name, time in times.items():
        report(name, f"{time.median:.2f} ms", f"p95 {time.p95:.2f} ms")
    return times


def take_turns(rivals: Mapping[str, Rival], turns: int, block: int = _BLOCK) -> dict[str, list[float]]:
    """The milliseconds of each call. Rivals alternate in short blocks, so that drift in the machine falls on all."""
    taken: dict[str, list[float]] = {name: [] for name in rivals}
    for start in range(0, turns, block):
        for name, rival in rivals.items():
            for turn in range(start, min(turns, start + block)):
                if rival.before:
                    rival.before(turn)
                began = perf_counter()
                rival.call(turn)
                taken[name].append((perf_counter() - began) * 1000)
    return taken


def report(name: str, figure: str, note: str = "") -> None:
    click.echo(f"  {name:<52}{figure:>12}   {note}".rstrip())


def target(name: str, value: float, unit: str = "x", *, most: float | None = None, least: float | None = None) -> None:
    met = (most is None or value <= most) and (least is None or value >= least)
    goal = f"at most {most:,g}" if most is not None else f"at least {least:,g}"
    figure = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    report(name, figure + unit, f"{'meets' if met else 'MISSES'} the target of {goal}{unit}")
