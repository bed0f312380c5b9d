"""The terms and vectors of a narrow scope, held in the process, where scoring them all is quicker than one query.

Each search asks the database for the scope's version, so a shelf is never out of date.
"""

from collections.abc import Collection, Hashable, Sequence
from datetime import datetime
from sys import getsizeof

import numpy as np
from django.utils import timezone
from numpy.typing import NDArray

from estratos.database import sql
from estratos.database.stamps import STRUCTURE, StampedCache
from memories.models import Memory
from memories.search import candidates, statistics, vector_index
from memories.search.candidates import Candidate
from memories.search.concordance import Concordance, Integers
from memories.search.embedding import Embedder, Floats, unpack
from memories.search.scopes import Scope

_CACHE_BYTES = 96 * 1024 * 1024
# What a passage takes beside its text, terms and vectors: its candidate, and its memory if that is small.
_OBJECT_BYTES = 8_000
_SMALL_BYTES = 5_000
# Every passage repeats its memory's title and tags, so the number of passages alone does not bound a shelf.
_MOST_TERMS = 1_000_000

# A memory's every change renews its anchor's stamp. Embedding and attached files change passages alone.
# The index on `anchor_key` holds all that this reads of them.
_VERSION = f"""
    SELECT coalesce(sum(passages) <= {{most}} AND sum(terms) <= {{terms}}, true) AS fits,
        hashtextextended(concat_ws(' ',
            bit_xor(state), bit_xor((SELECT hashtextextended(key, value) FROM database_stamp WHERE key = anchor_key)),
            (SELECT value FROM database_stamp WHERE key = '{STRUCTURE}')
        ), 0) AS version
    FROM (
        SELECT anchor_key, count(*) AS passages, sum(length) AS terms, bit_xor(hashint8extended(id, model)) AS state
        FROM (SELECT anchor_key, id, model, length FROM memories_passage WHERE {{here}} LIMIT {{most}} + 1) held
        GROUP BY anchor_key
    ) anchors"""
# With no write, what a scope allows changes only when a memory starts or ends, or an event leaves the window.
_GOOD_UNTIL = """
    SELECT min(least(
        CASE WHEN starts_at > %(now)s THEN starts_at END, CASE WHEN ends_at > %(now)s THEN ends_at END,
        CASE WHEN occurred_at >= %(recent)s THEN %(now)s + (occurred_at - %(recent)s) END, %(now)s + interval '1 day'
    )) FROM memories_memory WHERE {here}"""


class Shelf:
    """The passages that a scope allows, numbered in the order of their ids."""

    def __init__(self, scope: Scope, embedder: Embedder | None) -> None:
        here, self._loaded_at = scope.anchors.condition, timezone.now()
        # One wide character makes Python hold all of a text at four bytes a character.
        rows = scope.rows(
            f"""SELECT fits, version, good_until, passage.*
                FROM ({_version(scope)}) present CROSS JOIN ({_GOOD_UNTIL.format(here=here)}) ending (good_until)
                LEFT JOIN (
                    SELECT id, memory_id, array_send(terms), {candidates.made_by(embedder, "halfvec_send(vector)")},
                        4 * (octet_length(text) + octet_length(heading)) + coalesce(octet_length(token_signs), 0)
                    FROM memories_passage, LATERAL (
                        SELECT FROM ({scope.allowed.brief}) allowed WHERE id = memory_id OFFSET 0
                    ) memory WHERE {here} OFFSET 0
                ) passage ON fits"""
        )
        # False, and the shelf empty, if the scope has just grown too wide.
        self.fits: bool = rows[0][0]
        self.version: int = rows[0][1]
        self._good_until: datetime | None = rows[0][2]
        passages = sorted([row[3:] for row in rows if row[3] is not None])
        ids, memory_ids, terms, vectors, sizes = zip(*passages, strict=True) if passages else [()] * 5
        self._ids: Sequence[int] = ids
        self._numbers = {id: number for number, id in enumerate(ids)}
        self.memory_ids: Sequence[str] = memory_ids
        self.concordance = Concordance(terms)
        self._embedded = np.flatnonzero([vector is not None for vector in vectors])
        self._vectors = unpack(vectors)
        self._embedder = embedder
        self._candidates: dict[int, Candidate] = {}
        self._memories: dict[str, Memory] = {}
        # As it will be once every passage has been a candidate, and every memory a result.
        words = int(self.concordance.lengths.sum())
        self.size: int = 36 * words + self._vectors.nbytes * 3 // 2 + sum(sizes) + _OBJECT_BYTES * (len(ids) + 1)
        # The key lists the caller's anchors, and can outweigh all the rest.
        self.size += sum(map(getsizeof, scope.key))

    def is_current(self, version: int) -> bool:
        now = timezone.now()
        return version == self.version and self._loaded_at <= now and not (self._good_until and self._good_until <= now)

    def cosines(self, vector: Floats) -> NDArray[np.float64]:
        """NaN for a passage that is not embedded yet."""
        measured = np.full(len(self._ids), np.nan)
        measured[self._embedded] = self._vectors.reshape(-1, len(vector)) @ vector
        return measured

    def holding(self, found: Sequence[Candidate]) -> list[Candidate]:
        return [candidate for candidate in found if candidate.id in self._numbers]

    def numbers(self, found: Sequence[Candidate]) -> Integers:
        return np.array([self._numbers[candidate.id] for candidate in found], dtype=np.int64)

    def memories(self, scope: Scope, ids: Collection[str]) -> list[Memory]:
        """As `Scope.load`. They are shared between requests, so nobody may change them."""
        held = self._memories
        missing = [id for id in ids if id not in held]
        found, loaded = [held[id] for id in ids if id not in missing], scope.load(missing) if missing else []
        held.update({memory.id: memory for memory in loaded if _is_small(memory)})
        return found + loaded

    def candidates(self, scope: Scope, numbers: list[int]) -> list[Candidate]:
        ids, held = [self._ids[number] for number in numbers], self._candidates
        if missing := [id for id in ids if id not in held]:
            listed, params = f"SELECT unnest({sql.opaque('%(ids)s', 'bigint')}) AS id", {"ids": sql.array(missing)}
            found = candidates.fetch(scope, self._embedder, listed, vector_index.EXACT_UP_TO, params)
            held.update({candidate.id: candidate for candidate in found})
        return [held[id] for id in ids if id in held]


_shelves: StampedCache[Hashable, Shelf] = StampedCache(_CACHE_BYTES, lambda shelf: shelf.size)


def of(scope: Scope, embedder: Embedder | None) -> Shelf | None:
    """None for a scope that is too wide."""
    if statistics.last_size(scope) > vector_index.EXACT_UP_TO:
        return None
    [(fits, version)] = scope.rows(_version(scope))
    if not fits:
        return None
    key = (scope.key, embedder.id if embedder else None)
    if (held := _shelves.latest(key)) and held[1].is_current(version):
        return held[1]
    shelf = Shelf(scope, embedder)
    if not shelf.fits:
        return None
    _shelves.put(key, shelf.version, shelf)
    return shelf


def _version(scope: Scope) -> str:
    return _VERSION.format(here=scope.anchors.condition, most=vector_index.EXACT_UP_TO, terms=_MOST_TERMS)


def _is_small(memory: Memory) -> bool:
    return sum(map(getsizeof, [*vars(memory).values(), *memory.tag_names])) <= _SMALL_BYTES
