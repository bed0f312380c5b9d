"""Vouching for memories, and retiring them."""

from typing import Annotated

from django.db.models import Q
from django.utils import timezone
from pydantic import StringConstraints

from estratos.accounts.actors import Actor
from estratos.accounts.levels import Level
from estratos.core.errors import Conflict, NotFound
from estratos.core.shapes import Fraction, Shape, named
from estratos.database import locks
from estratos.instants import EndInstant
from hierarchy.access import access_for
from memories import exceptions, reading, spans, store
from memories.anchors import Place
from memories.editing import editing, handover_to
from memories.fields import Evidence, Version, assign
from memories.models import Memory
from memories.records import MemoryRecord


class AtVersion(Shape):
    version: Version = None


class Verification(AtVersion):
    evidence: Evidence = ""
    """What was checked."""
    confidence: Fraction | None = None
    valid_until: EndInstant | None = None
    """Left as it is unless named."""


class Supersession(AtVersion):
    by: Annotated[str, StringConstraints(max_length=100)]
    """The id of the memory that takes its place."""


def archive(actor: Actor, id: str, at: AtVersion) -> MemoryRecord:
    with editing(actor, id, "archived", at.version, alone=True, request=at) as edit:
        edit.memory.archived_at = edit.memory.archived_at or timezone.now()
    return edit.result


def restore(actor: Actor, id: str, at: AtVersion) -> MemoryRecord:
    """Undo the archiving of a memory or, if it is not archived, its supersession."""
    with editing(actor, id, "restored", at.version, alone=True, request=at) as edit:
        if edit.memory.archived_at:
            edit.memory.archived_at = None
        else:
            edit.memory.superseded_by, edit.memory.superseded_at = "", None
    return edit.result


def verify(actor: Actor, id: str, verification: Verification) -> MemoryRecord:
    with editing(actor, id, "verified", verification.version, request=verification) as edit:
        memory = edit.memory
        memory.verified_at, memory.verified_by, memory.verified_by_kind = timezone.now(), actor.name, actor.kind
        memory.evidence, memory.confidence = verification.evidence, verification.confidence
        assign(memory, named(verification, but={"version"}))
        exceptions.mark_seen(memory)
    return edit.result


def supersede(actor: Actor, id: str, supersession: Supersession, *, may_narrow: bool = True) -> MemoryRecord:
    """Retire a memory in favour of another, as soon as that one starts.

    Without `may_narrow`, a successor that applies in fewer places is refused, so that a person can be asked first.
    """
    with editing(actor, id, "superseded", supersession.version, alone=True, request=supersession) as edit:
        memory, now = edit.memory, timezone.now()
        try:
            successor = reading.fetch(edit.access, supersession.by)
        except NotFound as error:
            raise error.within("by") from None
        if memory.superseded_by != successor.id:
            check_no_cycle(memory, successor.id)
            if successor.ends_at <= now:
                detail = "The successor is archived, superseded or expired, so nothing would apply."
                raise Conflict(detail, code="successor_not_live", field="by")
            if not may_narrow:
                _check_reach(memory, successor)
            exceptions.guard_succession(edit.clearance, memory, successor.id)
            memory.superseded_by = successor.id
            handover = handover_to(successor, now)
            already_over = memory.superseded_at and memory.superseded_at <= now
            memory.superseded_at = memory.superseded_at if already_over else handover
    return edit.result


def _check_reach(memory: Memory, successor: Memory) -> None:
    if not spans.of(Place.of(successor)).covers(spans.of(Place.of(memory))):
        raise Conflict(
            "The replacement does not apply everywhere that this memory does, so some folders would have neither.",
            code="would_narrow",
            field="confirm",
            hint="To change it in one place only, make an exception to it instead. Otherwise confirm.",
        )


def delete(actor: Actor, id: str) -> None:
    """Remove an archived memory and its history for good."""
    with locks.writing(alone=True):
        access = access_for(actor)
        memory = reading.fetch(access, id)
        access.require(Level.ADMIN, "Deleting for good")
        if not memory.archived_at:
            raise Conflict("Only an archived memory can be deleted.", code="not_archived", hint="Archive it first.")
        unlink(actor, [id])
        store.erase(actor, memory)


def unlink(actor: Actor, doomed: list[str]) -> None:
    """Drop the links from other memories to ones that are about to be removed."""
    links = Q(superseded_by__in=doomed) | Q(overrides__in=doomed) | Q(also_overrides__overlap=doomed)
    linking = Memory.objects.exclude(superseded_by="", overrides="").filter(links).exclude(pk__in=doomed)
    memories, gone, now = list(reading.complete(linking)), set(doomed), timezone.now()
    for memory in memories:
        if memory.superseded_by in gone:
            memory.superseded_by = ""
            # A handover that was still to come now has nothing to hand over to.
            memory.superseded_at = memory.superseded_at if (memory.superseded_at or now) <= now else None
        *memory.also_overrides, memory.overrides = [id for id in memory.replaced if id not in gone] or [""]
    store.save(actor, memories, "unlinked")


def check_no_cycle(memory: Memory, successor_id: str) -> None:
    # An import of part of an export can leave a link that leads nowhere.
    later, passed = successor_id, set()
    while later and later not in passed:
        passed.add(later)
        if later == memory.id:
            raise Conflict("A memory cannot supersede itself, even through others.", code="supersede_cycle", field="by")
        later = Memory.objects.filter(pk=later).values_list("superseded_by", flat=True).first() or ""
