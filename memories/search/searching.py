"""The search operation."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal, cast

import numpy as np
from django.conf import settings
from django.utils import timezone
from pydantic import AfterValidator, StringConstraints
from typing_extensions import TypedDict

from estratos.accounts.actors import Actor
from estratos.core import limits
from estratos.core.errors import Invalid
from estratos.core.shapes import storable
from estratos.database import sql, stamps
from estratos.database.paging import Limit
from estratos.database.stamps import Stamps
from hierarchy.access import Access, access_for
from hierarchy.walks import Walk
from memories import reading, types
from memories.filters import MemoryFilter
from memories.records import MemoryRecord
from memories.search import nomination, ranking, scopes
from memories.search.candidates import Candidate
from memories.search.concordance import Concordance
from memories.search.embedders import provider
from memories.search.questions import Question, Scores
from memories.search.ranking import Ranking
from memories.search.scopes import Anchors, Scope
from memories.search.terms import terms
from memories.types import EVENT_WINDOW, Categories

Mode = Literal["hybrid", "keyword", "semantic", "keyword_first"]

# The share of its relevance that the farthest anchor, or the oldest event, can lose.
_DISTANCE_COSTS = 0.08
_AGE_COSTS = 0.3
_PARAGRAPH = re.compile(r"\n\s*\n")


def _has_text(text: str) -> str:
    if not text.strip():
        raise Invalid("There is nothing to search for.")
    return storable(text).strip()


QueryText = Annotated[str, StringConstraints(max_length=limits.QUERY_CHARS), AfterValidator(_has_text)]


class SearchQuery(MemoryFilter):
    q: QueryText
    """Words, a reference number or a whole question."""
    mode: Mode = "hybrid"
    """`keyword_first` uses the embedder only if no memory has all the words."""
    limit: Limit = 10
    exhaustive: bool = False
    """Score every passage that has a word of the query, and compare every vector. Slow in a large firm."""


class ScoreParts(TypedDict):
    """`relevance` is `match` times `nearness` times `recency`. The rest make up `match`, and are null if unused."""

    relevance: float
    importance: float
    match: float
    nearness: float
    recency: float
    verbatim: bool
    keywords: float
    phrases: float
    meaning: float | None
    tokens: float | None
    opening: float | None


class Result(MemoryRecord):
    score: float
    score_parts: ScoreParts
    snippet: str
    # Null when the snippet is from the memory's own content.
    snippet_from: str | None


class Results(TypedDict):
    results: list[Result]
    # Always null: a search has one page.
    next: None
    # Whether meaning had a part in this answer.
    semantic: bool


def search(actor: Actor, query: SearchQuery, seen: Stamps | None = None) -> Results:
    """The memories that best answer `query.q`. `seen`, if given, was read during this same request."""
    seen = seen or stamps.read()
    access = access_for(actor, seen)
    scope = scopes.of_search(access, query, seen)
    question, ranked = find(scope, query.q, query.mode, query.limit, exhaustive=query.exhaustive)
    answer: Results = {"results": [], "next": None, "semantic": question.embedding is not None}
    if ranked is None:
        return answer

    candidates, share = ranked.candidates, settings.CONFIG.importance_weight
    nearness, recency = _nearness(scope, candidates), _recency(types.categories(seen), candidates)
    relevance = ranked.matches * nearness * recency
    scores = (1 - share) * relevance + share * np.array([candidate.importance for candidate in candidates])
    best: dict[str, int] = {}
    newest = np.array([candidate.id for candidate in candidates])
    for index in np.lexsort((-newest, -recency, -nearness, -scores.round(6))).tolist():
        best.setdefault(candidates[index].memory_id, index)
        if len(best) == query.limit:
            break

    memories = question.shelf.memories(scope, best) if question.shelf else scope.load(best)
    records = {record["id"]: record for record in reading.records(access, memories, seen)}
    measured = {"relevance": relevance, "match": ranked.matches, "nearness": nearness, "recency": recency}
    columns = {name: values.round(4).tolist() for name, values in (measured | ranked.signals).items()}
    for id, index in best.items():
        if record := records.get(id):
            found = candidates[index]
            parts = dict.fromkeys(ranking.WEIGHTS) | {
                "importance": found.importance,
                "verbatim": bool(ranked.verbatim[index]),
            }
            parts |= {name: values[index] for name, values in columns.items() if values[index] == values[index]}
            extra = {
                "score": round(float(scores[index]), 4),
                "score_parts": parts,
                "snippet": _snippet(question, found, record["content"]),
                "snippet_from": found.part or None,
            }
            answer["results"].append(cast(Result, record | extra))
    return answer


def relevance(access: Access, walk: Walk, text: str, wanted: MemoryFilter) -> dict[str, float]:
    """From 0 to 1, for the memories of a folder's bundle that match `text` best."""
    anchors = Anchors.only(sql.array(scopes.along(walk)), top=walk[-1])
    _, ranked = find(scopes.within(anchors, access, wanted, stamps.read()), text, "hybrid", limits.PAGE)
    if ranked is None:
        return {}
    return {ranked.candidates[index].memory_id: float(ranked.matches[index]) for index in np.argsort(ranked.matches)}


def find(
    scope: Scope, text: str, mode: Mode, wanted: int, *, exhaustive: bool = False
) -> tuple[Question, Ranking | None]:
    """Nominate and rank passages of `wanted` memories or more. With no embedder, every mode goes by keywords."""
    embedder = None if mode == "keyword" else provider().get()
    question = Question.about(text, scope, embedder, will_embed=mode != "keyword_first")
    if mode == "semantic":
        question.embed()
    keywords = question.embedding is None
    found = _distinct(nomination.by_keywords(scope, question, wanted, exhaustive=exhaustive)) if keywords else []
    if mode == "hybrid" or (mode == "keyword_first" and not _one_has_all_terms(question, found)):
        question.embed()
    found = _distinct(found + nomination.by_vector(scope, question, wanted, exhaustive=exhaustive))
    return question, ranking.rank(question, found, wanted, keywords=keywords) if found else None


def _distinct(candidates: list[Candidate]) -> list[Candidate]:
    return list({candidate.id: candidate for candidate in candidates}.values())


def _one_has_all_terms(question: Question, candidates: list[Candidate]) -> bool:
    owners, places, _ = Concordance([candidate.terms for candidate in candidates]).uses(question.terms).counts
    by_memory: dict[str, set[int]] = {candidate.memory_id: set() for candidate in candidates}
    for owner, place in zip(owners.tolist(), places.tolist(), strict=True):
        by_memory[candidates[owner].memory_id].add(place)
    return any(len(held) == len(question.terms) for held in by_memory.values())


def _nearness(scope: Scope, candidates: Sequence[Candidate]) -> Scores:
    if not (distances := scope.anchors.distances):
        return np.ones(len(candidates))
    steps: Scores = np.array([distances.get(candidate.anchor_key, 1.0) for candidate in candidates])
    return 1 - _DISTANCE_COSTS * steps / (steps + 1)


def _recency(categories: Categories, candidates: Sequence[Candidate]) -> Scores:
    now = timezone.now()
    ages = [
        (now - found.occurred_at) / EVENT_WINDOW if categories[found.type] == "event" else 0 for found in candidates
    ]
    return 1 - _AGE_COSTS * (1 - 1 / (1 + np.maximum(ages, 0.0)))  # type: ignore[no-any-return]


def _snippet(question: Question, passage: Candidate, content: str) -> str:
    """The best passage. Of a long memory, only its best paragraph, if one has most of what the query asks for."""
    paragraphs = _PARAGRAPH.split(passage.text)
    if len(paragraphs) == 1 or passage.text == content.strip():
        return passage.text
    held = [sum(question.rarity_of.get(term, 0) for term in set(terms(paragraph))) for paragraph in paragraphs]
    best = int(np.argmax(held))
    if not held[best]:
        return passage.text
    # A heading says nothing without what follows it.
    return "\n\n".join(paragraphs[best : best + 1 + paragraphs[best].startswith("#")])
