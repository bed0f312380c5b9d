"""A passage as ranking needs it, and the statement that fetches some."""

from datetime import datetime
from typing import Any, NamedTuple

from memories.search import vector_index
from memories.search.embedding import Embedder
from memories.search.scopes import Scope


class Candidate(NamedTuple):
    id: int
    memory_id: str
    anchor_key: str
    part: str
    is_first: bool
    heading: str
    text: str
    # As `array_send` gives them: see `Concordance`.
    terms: bytes
    importance: float
    type: str
    occurred_at: datetime
    # None until the query's model has embedded the passage.
    vector: bytes | None
    token_signs: bytes | None


def fetch(scope: Scope, embedder: Embedder | None, best: str, count: int, params: dict[str, Any]) -> list[Candidate]:
    """The first `count` that the scope allows of the passages whose ids `best` selects, in its order."""
    statement = f"""
        SELECT passage.id, passage.memory_id, anchor_key, part, is_first, heading, text, array_send(terms),
            importance, type, occurred_at,
            {made_by(embedder, "halfvec_send(vector)")}, {made_by(embedder, "token_signs")}
        FROM ({best}) best,
            LATERAL (SELECT * FROM memories_passage WHERE id = best.id OFFSET 0) passage,
            LATERAL (SELECT * FROM ({scope.allowed.brief}) allowed WHERE id = passage.memory_id OFFSET 0) memory
        LIMIT {count:d}"""
    return list(map(Candidate._make, scope.rows(statement, **params)))


def made_by(embedder: Embedder | None, column: str) -> str:
    """Null for a passage that another model embedded. Its vector is never compared, whatever its size."""
    return f"CASE WHEN {vector_index.condition(embedder.id)} THEN {column} END" if embedder else "NULL::bytea"
