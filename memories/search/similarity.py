"""Memories that say much the same as a text, or as another memory. Indexes find them: no pairs are compared blindly."""

from collections.abc import Iterable, Set
from typing import Annotated, Self, cast

import numpy as np
from pydantic import StringConstraints, model_validator
from typing_extensions import TypedDict

from estratos.accounts.actors import Actor
from estratos.core.errors import Invalid
from estratos.core.shapes import Fraction, Shape
from estratos.database import sql, stamps
from estratos.database.paging import Limit
from estratos.database.stamps import Stamps
from hierarchy import layers, walks
from hierarchy.access import access_for
from hierarchy.paths import ROOT, PathText
from memories import reading
from memories.anchors import Anchor
from memories.fields import Content, Title
from memories.filters import MemoryFilter
from memories.models import Memory, Passage
from memories.records import MemoryRecord
from memories.search import nomination, passages, scopes, signals
from memories.search.candidates import Candidate
from memories.search.embedders import provider
from memories.search.embedding import Embedder, Embedding
from memories.search.index import CONTENT
from memories.search.questions import Question
from memories.search.scopes import Anchors
from memories.search.terms import terms

NEAR_DUPLICATE = 0.75
_LISTED_AFTER_A_WRITE = 3
# What keeps the check after a write cheap: so many of the text's terms, and so many postings of each.
_TERMS_TRIED = 16
_POSTINGS_A_TERM = 50
_LIVE = MemoryFilter()


class SimilarQuery(Shape):
    id: Annotated[str, StringConstraints(max_length=40)] | None = None
    """A stored memory. It is never listed as like itself. With `content`, that stands in for its text."""
    content: Content | None = None
    title: Title = ""
    path: PathText | None = None
    """Look only at what applies to this folder or below it."""
    min_similarity: Fraction = NEAR_DUPLICATE
    limit: Limit = 5

    @model_validator(mode="after")
    def _has_a_subject(self) -> Self:
        if self.id is None and self.content is None:
            raise Invalid("Give the content to compare, or a memory's id.", field="content")
        return self


class SimilarMemory(MemoryRecord):
    # From 0 to 1: the share of words that the two have in common or, if greater, their likeness in meaning.
    similarity: float


class SimilarMemories(TypedDict):
    results: list[SimilarMemory]
    next: None
    semantic: bool


class NearDuplicate(TypedDict):
    """No text of the other memory: the answer to a write may be kept for a retry after that one is deleted."""

    id: str
    similarity: float


def similar(actor: Actor, query: SimilarQuery) -> SimilarMemories:
    """The live memories most like the subject, by words and by meaning, among all that the caller may see."""
    seen = stamps.read()
    access = access_for(actor, seen)
    title, content, embedder, stored = query.title, query.content or "", provider().get(), None
    if query.id is not None:
        subject = reading.fetch(access, query.id)
        if query.content is None:
            title, content = subject.title, subject.content
            stored = _stored_embedding(subject, embedder) if embedder else None
    scope = scopes.of_search(access, MemoryFilter(path=query.path), seen)
    question = Question.about(f"{title}\n{_opening(content)}".strip(), scope, embedder, will_embed=not stored)
    if stored:
        question.use(stored)
    else:
        question.embed()
    found = nomination.by_vector(scope, question, query.limit + 1)
    if question.sequence:
        found += nomination.by_keywords(scope, question, query.limit + 1)
    found = [candidate for candidate in found if candidate.memory_id != query.id]

    cosines: dict[str, float] = {}
    if question.embedding:
        own = [candidate for candidate in found if candidate.part == CONTENT]
        measured = np.nan_to_num(signals.cosines(question, question.embedding, own)).tolist()
        cosines = {candidate.memory_id: cosine for candidate, cosine in zip(own, measured, strict=True)}
    alike = {id for id, cosine in cosines.items() if cosine >= query.min_similarity}
    alike |= _sharing(set(question.sequence), found, query.min_similarity)
    words, similarities = _words(title, content), {}
    memories = scope.load(alike) if alike else []
    for memory in memories:
        # A vector stands for one passage, and so for a whole memory only if that is short.
        whole = _is_short(content) and _is_short(memory.content)
        likeness = max(overlap(words, _words(memory.title, memory.content)), whole * cosines.get(memory.id, 0))
        similarities[memory.id] = round(min(likeness, 1.0), 3)
    memories = [memory for memory in memories if similarities[memory.id] >= query.min_similarity]
    memories.sort(key=lambda memory: (-similarities[memory.id], memory.id))
    records = reading.records(access, memories[: query.limit], seen)
    results = [cast(SimilarMemory, {**record, "similarity": similarities[record["id"]]}) for record in records]
    return {"results": results, "next": None, "semantic": question.embedding is not None}


def near_duplicates(actor: Actor, memory: MemoryRecord, seen: Stamps) -> list[NearDuplicate]:
    """Those with much the same words that stand at the memory's anchor or are inherited there. Uses no embedder."""
    opening = dict.fromkeys(terms(f"{memory['title']}\n{_opening(memory['content'])}"))
    path = memory["path"] or ROOT
    keys = set(scopes.along(walks.resolve_under([path], seen).get(path, ())))
    for layer in layers.current(seen):
        if layer.slug == memory["layer"]:
            keys |= {Anchor(None, layer.depth, value).key for value in ("", memory["restricted_to"] or "")}
    scope = scopes.within(Anchors.only(sql.array(keys)), access_for(actor, seen), _LIVE, seen)
    sharing_rare_terms = f"""
        SELECT passage_id AS id FROM unnest((SELECT %(terms)s::bigint[])) asked, LATERAL (
            SELECT passage_id, 1 / count(*) OVER ()::float8 AS rarity FROM (
                SELECT passage_id FROM memories_posting
                WHERE term = asked AND {scope.anchors.condition} LIMIT {_POSTINGS_A_TERM}
            ) postings
        ) posting GROUP BY passage_id ORDER BY sum(sqrt(rarity)) DESC, passage_id DESC"""
    tried = {"terms": sql.array(list(opening)[:_TERMS_TRIED])}
    found = nomination.quick(scope, None, sharing_rare_terms, 2 * _LISTED_AFTER_A_WRITE, tried)
    if not (alike := _sharing(set(opening), [c for c in found if c.memory_id != memory["id"]], NEAR_DUPLICATE)):
        return []
    words = _words(memory["title"], memory["content"])
    listed: list[NearDuplicate] = [
        {"id": other.id, "similarity": round(shared, 3)}
        for other in scope.load(alike)
        if (shared := overlap(words, _words(other.title, other.content))) >= NEAR_DUPLICATE
    ]
    return sorted(listed, key=lambda other: (-other["similarity"], other["id"]))[:_LISTED_AFTER_A_WRITE]


def _stored_embedding(memory: Memory, embedder: Embedder) -> Embedding | None:
    first = Passage.objects.filter(memory=memory, part=CONTENT, is_first=True, model=embedder.id)
    vector = first.values_list("vector", flat=True).first()
    return None if vector is None else Embedding(np.array(vector, dtype=np.float32))


def _sharing(words: set[int], candidates: Iterable[Candidate], least: float) -> set[str]:
    """The memories that are worth loading to compare whole. The margin allows for passages cut in other places."""
    return {
        candidate.memory_id
        for candidate in candidates
        if overlap(words, _words(candidate.heading, candidate.text)) >= 0.7 * least
    }


def _opening(content: str) -> str:
    return "".join(passages.split(content[: 2 * passages.PASSAGE_BYTES])[:1])


def _is_short(content: str) -> bool:
    return len(content.encode()) <= passages.PASSAGE_BYTES


def _words(title: str, content: str) -> set[int]:
    return {*terms(title), *terms(content)}


def overlap(ours: Set[int], theirs: Set[int]) -> float:
    return 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)
