"""The counts behind BM25, taken over the anchors that a search covers. A narrow scope's come from its shelf.

So a word that is rare in the firm but everywhere in one client's folder counts for little there.
"""

from dataclasses import dataclass, field
from threading import Lock
from typing import Self

import numpy as np
from cachetools import TTLCache
from numpy.typing import NDArray

from estratos.database import sql
from memories.search.concordance import Uses
from memories.search.scopes import Scope

# Counting this many rows is slow enough that the count is kept, until the store has grown by `_DRIFT` of the scope.
_WORTH_KEEPING = 1_000
_DRIFT = 0.05


@dataclass(frozen=True)
class Statistics:
    passages: int
    mean_length: float
    # For each term asked about, the number of passages that have it.
    frequencies: NDArray[np.int64]

    @classmethod
    def of(cls, uses: Uses, terms: int) -> Self:
        passages, (_, places, _) = len(uses.lengths), uses.counts
        return cls(passages, max(int(uses.lengths.sum()) / max(passages, 1), 1.0), np.bincount(places, minlength=terms))

    def rarities(self) -> NDArray[np.float64]:
        """Each term's inverse document frequency."""
        others = np.maximum(self.passages - self.frequencies, 0)
        return np.log1p((others + 0.5) / (self.frequencies + 0.5))


@dataclass(frozen=True)
class _Kept:
    newest_passage: int
    passages: int
    mean_length: float
    common: dict[int, int] = field(default_factory=dict)


_kept: TTLCache[tuple[str, str], _Kept] = TTLCache(64, ttl=60 * 60)
_lock = Lock()


def last_size(scope: Scope) -> int:
    """About how many passages the scope has, if that is many and they have been counted. Otherwise 0."""
    with _lock:
        kept = _kept.get(scope.anchors.key)
    return kept.passages if kept else 0


def count(scope: Scope, terms: list[int]) -> Statistics:
    here, key = scope.anchors.condition, scope.anchors.key
    with _lock:
        kept = _kept.get(key)
    known = dict(kept.common) if kept else {}
    asked = [term for term in terms if term not in known]
    [(frequencies, newest, passages, mean_length)] = scope.rows(
        f"""SELECT ARRAY(SELECT (SELECT count(*) FROM memories_posting WHERE term = asked AND {here})
                         FROM unnest((SELECT %(terms)s::bigint[])) asked),
                   (SELECT coalesce(max(id), 0) FROM memories_passage), count(*), coalesce(avg(length), 0)::float8
            FROM memories_passage WHERE {"false" if kept else here}""",
        terms=sql.array(asked),
    )
    if kept and abs(newest - kept.newest_passage) > kept.passages * _DRIFT:
        with _lock:
            _kept.pop(key, None)
        return count(scope, terms)
    if kept is None:
        kept = _Kept(newest, passages, max(mean_length, 1.0))
        if passages >= _WORTH_KEEPING:
            with _lock:
                _kept[key] = kept
    known.update(zip(asked, frequencies, strict=True))
    kept.common.update({term: known[term] for term in asked if known[term] >= _WORTH_KEEPING})
    return Statistics(kept.passages, kept.mean_length, np.array([known[term] for term in terms], dtype=np.int64))
