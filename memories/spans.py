"""The folders that an anchor applies to, present or future, in a form that can be compared."""

from functools import lru_cache
from typing import NamedTuple

from memories.anchors import Place


class Span(NamedTuple):
    """Every folder at `depth` or below whose path has these slugs at these depths."""

    depth: int
    slugs: frozenset[tuple[int, str]]

    def covers(self, other: "Span") -> bool:
        return self.depth <= other.depth and self.slugs <= other.slugs

    def overlaps(self, other: "Span") -> bool:
        both = self.slugs | other.slugs
        return len(both) == len(dict(both))


@lru_cache(maxsize=20_000)
def of_path(path: str) -> Span:
    return Span(path.count("."), frozenset(enumerate(path.split(".")[1:], 1)))


def of_rule(depth: int, value: str) -> Span:
    return Span(depth, frozenset([(depth, value)] if value else []))


def of(place: Place) -> Span:
    return of_path(place.path) if place.path else of_rule(place.anchor.layer_id or 0, place.anchor.restricted_to)
