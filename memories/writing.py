"""Saving new memories, singly or in a batch."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Annotated, Any, NotRequired, TypeVar, cast

from django.utils import timezone
from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict

from estratos.accounts.actors import Actor
from estratos.core import limits
from estratos.core.errors import EstratosError, TooLarge
from estratos.core.shapes import Fraction, Shape, named
from estratos.database import locks, stamps
from estratos.database.stamps import Stamps
from hierarchy import folders, layers, walks
from hierarchy.access import Access, access_for
from memories import exceptions, proposals, reading, store, types
from memories.anchors import AnchorFields, OneAnchor, Placer
from memories.clearance import Clearance
from memories.fields import Evidence, MemoryFields, assign
from memories.models import Memory
from memories.proposals import CREATED, Pending, Proposed
from memories.records import MemoryRecord, memory_record
from memories.repeats import Draft, Neighbours
from memories.search import similarity

T = TypeVar("T")
U = TypeVar("U")

_NOT_ASSIGNED = frozenset({*AnchorFields.model_fields, "create_folders"})
_SOURCE_TYPES = {"person": "human", "agent": "agent", "system": "system"}


class NewMemory(MemoryFields, OneAnchor):
    confidence: Fraction | None = None
    evidence: Evidence = ""
    create_folders: bool = False
    """Make the folders that `path` lacks. Without it, an unknown path is refused."""


def _within_batch_limit(memories: Any) -> Any:
    if isinstance(memories, list) and len(memories) > limits.BATCH:
        raise TooLarge(f"A batch can hold at most {limits.BATCH:,} memories.")
    return memories


class Batch(Shape):
    memories: Annotated[list[NewMemory], Field(max_length=limits.BATCH), BeforeValidator(_within_batch_limit)]
    create_folders: bool = False


class Written(MemoryRecord):
    # Both are false when an entity was updated in place.
    created: bool
    duplicate: bool


class WrittenAlone(Written):
    similar: list[similarity.NearDuplicate]
    # Set when `restricted_to` matches no folder.
    warning: NotRequired[str]


class BatchWritten(TypedDict):
    results: list[Written]


def remember(actor: Actor, new: NewMemory) -> WrittenAlone:
    [written], seen = _write(actor, [new], numbered=False, create_folders=False)
    return cast(WrittenAlone, {**written, "similar": similarity.near_duplicates(actor, written, seen)})


def remember_batch(actor: Actor, batch: Batch) -> BatchWritten:
    """Save all of them or none. If some need review, the rest are saved, and `Proposed` carries all the results."""
    return {"results": _write(actor, batch.memories, numbered=True, create_folders=batch.create_folders)[0]}


def _write(
    actor: Actor, items: Sequence[NewMemory], *, numbered: bool, create_folders: bool
) -> tuple[list[Written], Stamps]:
    def each(inputs: Iterable[T], step: Callable[[T], U]) -> list[U]:
        done: list[U] = []
        try:
            done.extend(map(step, inputs))
        except EstratosError as error:
            raise error.within("memories", len(done)) if numbered else error from None
        return done

    missing = _missing(actor, [item.path for item in items if item.path and (create_folders or item.create_folders)])
    with locks.writing(alone=bool(missing)):
        if missing:
            folders.create_missing(actor, missing)
        seen, now = stamps.read(), timezone.now()
        access, known_layers, categories = access_for(actor, seen), layers.current(seen), types.categories(seen)
        placer, ids = Placer(access, seen, items), iter(store.new_ids(len(items)))
        drafts = each(items, lambda item: _draft(actor, access, placer, item, next(ids), now))
        # From here on no other writer can add to these anchors, so two copies of one write cannot both be new.
        stamps.renew(store.anchor_key(draft.memory) for draft in drafts)
        neighbours = Neighbours(actor, access, [draft.memory for draft in drafts], categories, now)
        settled = each(drafts, neighbours.settle)
        types.ensure({memory.type for memory in neighbours.changed()}, categories)
        store.save(actor, neighbours.changed(), "edited")
        old = {m.id: m for m, outcome in settled if outcome != "pending" and (outcome != "created" or m.overrides)}
        linked = {record["id"]: record for record in reading.records(access, list(old.values()), seen)}
        results: list[Any] = []
        for item, draft, (memory, outcome) in zip(items, drafts, settled, strict=True):
            if outcome == "pending":
                results.append(
                    Pending(status="pending", proposal=proposals.keep(draft.clearance, CREATED, item, memory))
                )
            else:
                record = linked.get(memory.id) or memory_record(memory, known_layers, now)
                results.append({**record, "created": outcome == "created", "duplicate": outcome == "duplicate"})
    for draft, result in zip(drafts, results, strict=True):
        if "proposal" in result:
            raise Proposed(result["proposal"], draft.clearance.lacking, **({"results": results} if numbered else {}))
    return results, seen


def _missing(actor: Actor, paths: list[str]) -> list[str]:
    """Asked before the lock is taken, because making folders needs it alone."""
    if not paths:
        return []
    access, found = access_for(actor), walks.resolve_many(paths)
    return [path for path in dict.fromkeys(paths) if path not in found or not access.sees(found[path][-1].path)]


def _draft(actor: Actor, access: Access, placer: Placer, item: NewMemory, id: str, now: datetime) -> Draft:
    memory = Memory(
        id=id,
        type=item.type,
        source_type=_SOURCE_TYPES[actor.kind],
        author_id=actor.user_id,
        author=actor.name,
        author_kind=actor.kind,
        created_at=now,
        occurred_at=now,
    )
    draft = Draft(memory, named(item, but=_NOT_ASSIGNED), Clearance(access, proposable=not actor.approver))
    assign(memory, draft.given)
    placer.place(item, draft.clearance).put(memory)
    exceptions.link(draft.clearance, memory)
    return draft
