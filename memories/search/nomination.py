"""Finds the passages worth ranking: by BM25, by vector, or by their very text.

A narrow scope is scored whole, on its shelf. In a wide one each way has a quick form, which checks access and filters
on its best passages only. If that leaves too few memories, a thorough form applies them first. So neither a filter nor
a grant ever leaves a search short.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from estratos.database import sql
from memories.search import candidates, vector_index
from memories.search.candidates import Candidate
from memories.search.embedding import Embedder
from memories.search.questions import K1, B, Question, Scores, literal_pattern
from memories.search.scopes import Scope
from memories.search.shelves import Shelf

BY_KEYWORDS = 50
BY_VECTOR = 30
# The quick form reads the postings of the rarest terms up to this many. Ranking then weighs all the terms.
POSTINGS_READ = 8_000
_QUICK_DEPTH = 500

Params = dict[str, Any]


def by_keywords(scope: Scope, question: Question, wanted: int, *, exhaustive: bool = False) -> list[Candidate]:
    """Passages of at least `wanted` memories, if that many have any of the terms."""
    if not question.sequence:
        found = _by_text(scope, question, wanted)
        # What was written since the shelf's version was read has no scores there.
        return question.shelf.holding(found) if question.shelf else found
    frequencies = question.statistics.frequencies
    if not frequencies.any():
        return []
    count = max(BY_KEYWORDS, wanted)
    if question.shelf and (shelved := question.shelved_words):
        return _best_on(question.shelf, scope, shelved.keywords, shelved.keywords > 0, count, wanted)
    rarest = np.argsort(frequencies, kind="stable")[np.count_nonzero(frequencies == 0) :]
    affordable = rarest[: max(1, int((frequencies[rarest].cumsum() <= POSTINGS_READ).sum()))]
    scores = f"""
        SELECT passage_id AS id,
            -sum(rarity * frequency / (frequency + {K1 * (1 - B)}::float8 + %(slope)s * length)) AS cost
        FROM unnest((SELECT %(terms)s::bigint[]), (SELECT %(rarities)s::float8[])) asked (term, rarity), LATERAL (
            SELECT passage_id, frequency, length FROM memories_posting
            WHERE term = asked.term AND {scope.anchors.condition} OFFSET 0
        ) posting GROUP BY passage_id"""

    def using(chosen: np.ndarray) -> Params:
        return {
            "terms": sql.array(question.terms[chosen].tolist()),
            "rarities": sql.array(question.rarities[chosen].tolist()),
            "slope": K1 * B / question.statistics.mean_length,
        }

    found = quick(
        scope, question.embedder, f"{scores} ORDER BY cost, id", count, using(rarest if exhaustive else affordable)
    )
    if _falls_short(found, wanted, count, frequencies.sum()):
        found += _thorough(scope, question, _with_memory(scores), count, using(rarest))
    return found


def by_vector(scope: Scope, question: Question, wanted: int, *, exhaustive: bool = False) -> list[Candidate]:
    embedder, embedding = question.embedder, question.embedding
    if embedder is None or embedding is None:
        return []
    count = max(BY_VECTOR, wanted)
    if question.shelf and (cosines := question.shelved_cosines) is not None:
        return _best_on(question.shelf, scope, cosines, ~np.isnan(cosines), count, wanted)
    embedded = f"FROM memories_passage WHERE {vector_index.condition(embedder.id)} AND {scope.anchors.condition}"
    distance = exact = "vector <#> %(vector)s::halfvec"
    if not exhaustive:
        distance = f"{vector_index.key(len(embedding.vector))} <#> %(vector)s::halfvec"
        vector_index.allow_deep_scans()
    vector = {"vector": embedding.literal}
    found = quick(scope, question.embedder, f"SELECT id {embedded} ORDER BY {distance}", count, vector)
    if _falls_short(found, wanted, count, question.statistics.passages):
        found += _thorough(scope, question, f"SELECT id, memory_id, {exact} AS cost {embedded}", count, vector)
    return found


def _best_on(
    shelf: Shelf, scope: Scope, scores: Scores, eligible: NDArray[np.bool_], count: int, wanted: int
) -> list[Candidate]:
    """The best `count` passages. If they are of too few memories, also the best passage of `count` memories."""
    numbers = eligible.nonzero()[0]
    order = numbers[(-scores[numbers]).argsort(kind="stable")]
    chosen = order[:count].tolist()
    if len(order) > count and len({shelf.memory_ids[number] for number in chosen}) < wanted:
        firsts: dict[str, int] = {}
        for number in order.tolist():
            firsts.setdefault(shelf.memory_ids[number], number)
        chosen += list(firsts.values())[:count]
    return shelf.candidates(scope, chosen)


def _by_text(scope: Scope, question: Question, wanted: int) -> list[Candidate]:
    """A query of nothing but symbols or common words has no postings to read."""
    scores = f"""SELECT id, memory_id, length AS cost FROM memories_passage
                 WHERE {scope.anchors.condition} AND (text ~* %(pattern)s OR heading ~* %(pattern)s)"""
    pattern = {"pattern": literal_pattern(question.text, r"\y")}
    count = max(BY_KEYWORDS, wanted)
    found = quick(scope, question.embedder, scores, count, pattern)
    # A shelf counts only the passages that are allowed, and the quick form reads others too.
    if _falls_short(found, wanted, count, vector_index.EXACT_UP_TO if question.shelf else question.statistics.passages):
        found += _thorough(scope, question, scores, count, pattern)
    return found


def quick(scope: Scope, embedder: Embedder | None, best: str, count: int, params: Params) -> list[Candidate]:
    """The first `count` that the scope allows of the passages that `best` selects, in its order."""
    return candidates.fetch(scope, embedder, f"{best} LIMIT {_QUICK_DEPTH}", count, params)


def _thorough(scope: Scope, question: Question, scores: str, count: int, params: Params) -> list[Candidate]:
    best = f"""
        SELECT id FROM (
            SELECT DISTINCT ON (memory_id) id, cost FROM ({scores}) scored
            WHERE memory_id IN (SELECT id FROM ({scope.allowed.brief}) allowed) ORDER BY memory_id, cost, id
        ) best_of_memory ORDER BY cost, id"""
    # The best plan depends on how much the filters let through, so none is kept.
    with sql.unprepared():
        return candidates.fetch(scope, question.embedder, best, count, params)


def _with_memory(scores: str) -> str:
    return f"SELECT id, memory_id, cost FROM ({scores}) scored JOIN memories_passage USING (id)"


def _falls_short(found: list[Candidate], wanted: int, count: int, at_most: int) -> bool:
    """Whether the quick form gave too few memories, and may not have seen all of the `at_most` passages."""
    saw_all = at_most <= _QUICK_DEPTH and len(found) < count
    return not saw_all and len({candidate.memory_id for candidate in found}) < wanted
