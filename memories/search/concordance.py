"""Where each term stands in a list of passages."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

# PostgreSQL's binary form of a bigint array.
_ARRAY_HEADER = 20
_ARRAY_ITEM = np.dtype([("size", ">i4"), ("term", ">i8")])


class Uses(NamedTuple):
    """How some passages use a query's terms. Passages and terms are given by their places in their lists."""

    lengths: Integers
    # Three columns: each passage, each term that it has, and how often. A full table would be mostly zeros.
    counts: tuple[Integers, Integers, Integers]
    # Three columns: a passage, a term and the next term, for each time that two stand side by side.
    neighbours: tuple[Integers, Integers, Integers]


class Concordance:
    def __init__(self, sent: Iterable[bytes]) -> None:
        """`sent` has each passage's terms, as `array_send` gives them."""
        items = [array[_ARRAY_HEADER:] for array in sent]
        self.lengths = np.array([len(item) for item in items], dtype=np.int64) // _ARRAY_ITEM.itemsize
        self._ends = self.lengths.cumsum()
        self._stream = np.frombuffer(b"".join(items), _ARRAY_ITEM)["term"].astype(np.int64)
        self._order = self._stream.argsort()
        self._sorted = self._stream[self._order]

    def uses(self, terms: Integers) -> Uses:
        """`terms` are distinct and sorted."""
        starts, ends = self._sorted.searchsorted(terms).tolist(), self._sorted.searchsorted(terms, "right").tolist()
        hits = np.concatenate([self._order[:0], *[self._order[s:e] for s, e in zip(starts, ends, strict=True)]])
        hits.sort()
        owners, places = self._ends.searchsorted(hits, "right"), terms.searchsorted(self._stream[hits])
        cells, counts = np.unique(owners * len(terms) + places, return_counts=True)
        pairs = ((hits[:-1] + 1 == hits[1:]) & (owners[:-1] == owners[1:])).nonzero()[0]
        neighbours = owners[pairs], places[pairs], places[pairs + 1]
        return Uses(self.lengths, (cells // len(terms), cells % len(terms), counts), neighbours)
