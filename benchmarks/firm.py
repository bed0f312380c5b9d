"""A made-up firm of any size. The same seed gives the same firm."""

import random
from collections.abc import Iterator
from itertools import accumulate, islice
from time import perf_counter
from typing import Any, NamedTuple

from benchmarks.timing import Http

SERVICES = ["vat", "payroll", "year-end", "audit", "bookkeeping", "corporation-tax", "self-assessment", "advisory"]
TYPES = ["fact", "decision", "pattern", "preference", "note", "error", "context"]

_COMMON = """the of to and a in is for that on with be as by are from at this not before after each their must should
client invoice return payment account period month quarter year tax rate claim record bank statement review approve
director supplier customer expense receipt deadline balance ledger journal payroll pension salary dividend loan asset
stock lease contract fee report check send file agree reconcile post confirm estimate accrual refund penalty interest
credit debit cash card sales purchase mileage overtime holiday bonus grant relief allowance threshold partner manager"""
_SYLLABLES = [start + end for start in "bcdfghlmnprstvw" for end in (*"aeiou", "an", "er", "in", "or")]


class Size(NamedTuple):
    clients: int
    memories: int
    name: str


HUGE = Size(20_000, 1_000_000, "huge")
LARGE = Size(2_000, 100_000, "large")
SMALL = Size(20, 1_000, "small")


class Writer:
    """Sentences over 20,000 words, whose frequencies fall off by rank as a language's do."""

    def __init__(self, seed: int | None) -> None:
        coin = random.Random(0)
        self._words = _COMMON.split()
        self._words += ["".join(coin.choices(_SYLLABLES, k=coin.randint(2, 3))) for _ in range(20_000)]
        self._weights = list(accumulate(1 / rank for rank in range(1, len(self._words) + 1)))
        self.rng = random.Random(seed)

    def words(self, count: int) -> str:
        return " ".join(self.rng.choices(self._words, cum_weights=self._weights, k=count))

    def text(self) -> str:
        return " ".join(f"{self.words(self.rng.randint(10, 24)).capitalize()}." for _ in range(self.rng.randint(2, 4)))

    def memory(self, **anchor: str) -> dict[str, Any]:
        return {
            **anchor,
            "title": self.words(5).capitalize(),
            "content": self.text(),
            "type": self.rng.choice(TYPES),
            "tags": [f"topic-{number}" for number in self.rng.sample(range(200), 3)],
            "importance": self.rng.randint(2, 10) / 10,
        }


def client(number: int) -> str:
    return f"root.client-{number:04}"


def folders_of(number: int) -> list[str]:
    """A client, its three services, and two engagements, which come last."""
    services = [f"{client(number)}.{slug}" for slug in random.Random(number).sample(SERVICES, 3)]
    return [client(number), *services, f"{services[0]}.2026", f"{services[1]}.2027"]


def engagements(size: Size) -> list[str]:
    """The deepest folders. Each one's bundle has about 60 memories, of which 35 are firm-wide."""
    return [path for number in range(size.clients) for path in folders_of(number)[-2:]]


def memories(size: Size) -> Iterator[dict[str, Any]]:
    writer = Writer(1)
    rules = [{"path": "root"}] * 14 + [{"layer": "clients"}] * 5 + [{"layer": "services"}] * 5
    rules += [{"layer": "engagements"}] * 3 + [{"layer": "services", "restricted_to": slug} for slug in SERVICES] * 8
    folders = [path for number in range(size.clients) for path in folders_of(number)]
    # After one each, memories land at random, as they would over years. A folder's rows are not side by side on disk.
    scoped = folders + writer.rng.choices(folders, k=size.memories - len(rules) - len(folders))
    return (writer.memory(**anchor) for anchor in [*rules, *({"path": path} for path in scoped)])


def load(api: Http, size: Size) -> float:
    """Write the firm through the batch route. Returns the memories a second, folders included."""
    stream, spent = memories(size), 0.0
    while batch := list(islice(stream, 1_000)):
        began = perf_counter()
        api.send("POST", "/api/v1/memories/batch", {"memories": batch, "create_folders": True})
        spent += perf_counter() - began
    return size.memories / spent
