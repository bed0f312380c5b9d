"""A memory as callers get it."""

from datetime import datetime
from typing import Any, cast

from django.db.models.functions import Left
from pydantic_core import from_json
from typing_extensions import TypedDict

from estratos.accounts.actors import ActorKind
from hierarchy.models import Layer
from memories.fields import Derivation, SourceType
from memories.models import Memory, Revision
from memories.models.memory import Status

_OPENING_CHARS = 80
# As much of the content as `title_or_opening` needs.
OPENING = Left("content", _OPENING_CHARS)


class StateRecord(TypedDict):
    id: str
    version: int
    path: str | None
    layer: str | None
    restricted_to: str | None
    title: str
    content: str
    type: str
    tags: list[str]
    importance: float
    pinned: bool
    identity_key: str | None
    status: Status
    superseded_by: str | None
    superseded_at: datetime | None
    overrides: str | None
    valid_from: datetime | None
    valid_until: datetime | None
    source_type: SourceType
    source: str
    derivation: Derivation
    author: str
    author_kind: ActorKind
    # Whoever last changed the title or the content.
    edited_by: str | None
    edited_by_kind: ActorKind | None
    confidence: float | None
    evidence: str
    verified_at: datetime | None
    verified_by: str | None
    verified_by_kind: ActorKind | None
    occurred_at: datetime
    created_at: datetime
    updated_at: datetime
    metadata: dict[str, Any]


class MemoryRecord(StateRecord):
    live: bool
    supersedes: list[str]
    # The rule that this overrides has been reworded or superseded since. Verifying or rewording this clears it.
    overrides_changed: bool


def title_or_opening(title: str, content: str) -> str:
    """What a memory is called where only a line of it is shown."""
    return title or " ".join(content[:_OPENING_CHARS].split())


def why_not_live(status: str) -> str:
    """For a model. An active memory is not live before its start or after its end."""
    return "not in force" if status == "active" else status


def state_record(id: str, state: Memory | Revision, known_layers: list[Layer], now: datetime) -> StateRecord:
    # A revision can outlive its layer.
    layer = known_layers[state.layer_id] if state.layer_id and state.layer_id < len(known_layers) else None
    return {
        "id": id,
        "version": state.version,
        "path": state.folder_path,
        "layer": layer.slug if layer else None,
        "restricted_to": state.restricted_to or None,
        "title": state.title,
        "content": state.content,
        "type": state.type,
        "tags": list(state.tag_names),
        "importance": state.importance,
        "pinned": state.pinned,
        "identity_key": state.identity_key or None,
        "status": state.status_at(now),
        "superseded_by": state.superseded_by or None,
        "superseded_at": state.superseded_at,
        "overrides": state.overrides or None,
        "valid_from": state.valid_from,
        "valid_until": state.valid_until,
        "source_type": cast(SourceType, state.source_type),
        "source": state.source,
        "derivation": cast(Derivation, state.derivation),
        "author": state.author,
        "author_kind": cast(ActorKind, state.author_kind),
        "edited_by": state.edited_by or None,
        "edited_by_kind": cast("ActorKind | None", state.edited_by_kind or None),
        "confidence": state.confidence,
        "evidence": state.evidence,
        "verified_at": state.verified_at,
        "verified_by": state.verified_by or None,
        "verified_by_kind": cast("ActorKind | None", state.verified_by_kind or None),
        "occurred_at": state.occurred_at,
        "created_at": state.created_at,
        "updated_at": state.updated_at,
        "metadata": from_json(state.metadata),
    }


def memory_record(memory: Memory, known_layers: list[Layer], now: datetime) -> MemoryRecord:
    """The record of a memory that has no links. `reading.records` fills them in."""
    state = state_record(memory.id, memory, known_layers, now)
    return {**state, "live": memory.is_live_at(now), "supersedes": [], "overrides_changed": False}
