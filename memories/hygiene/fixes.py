"""Carrying out the fix that a finding offers: all of it or none, on the versions that were shown."""

from typing import Annotated, Literal, Self

from django.db.models import Q
from django.utils import timezone
from pydantic import Field, model_validator
from typing_extensions import TypedDict

from estratos.accounts.actors import Actor
from estratos.core import limits
from estratos.core.errors import Conflict, Invalid
from estratos.core.shapes import Label, Shape, named, parse
from estratos.database import locks
from estratos.instants import EndInstant
from hierarchy.access import Access, access_for
from hierarchy.paths import NameSlug, PathText
from memories import editing, lifecycle, proposals, reading, reorganising, tags
from memories.anchors import OneAnchor, Place, require_change
from memories.editing import MemoryChange
from memories.fields import Content
from memories.hygiene import consolidating
from memories.lifecycle import AtVersion, Verification
from memories.models import Likeness, Memory
from memories.reading import MemoryQuery
from memories.reorganising import FolderChange
from memories.tag_names import TagName
from memories.tags import TagChange

Action = Literal[
    "merge",
    "promote",
    "supersede",
    "make_exception",
    "dismiss",
    "verify",
    "archive",
    "retype",
    "merge_tag",
    "remove_tag",
    "archive_folder",
]

# The fields that each action needs, and those that it may have.
_TAKES: dict[Action, tuple[set[str], set[str]]] = {
    "merge": ({"memories", "keep"}, {"content"}),
    "promote": ({"memories", "to", "newly_reached"}, set()),
    "supersede": ({"memories", "keep"}, set()),
    "make_exception": ({"memories", "keep"}, set()),
    "dismiss": ({"memories", "keep"}, set()),
    "verify": ({"memories"}, {"valid_until"}),
    "archive": ({"memories"}, set()),
    "retype": ({"memories", "type"}, set()),
    "merge_tag": ({"tag", "into"}, set()),
    "remove_tag": ({"tag"}, set()),
    "archive_folder": ({"memories", "path"}, set()),
}


class Shown(Shape):
    id: Label
    version: Annotated[int, Field(ge=1)]


class Fix(Shape):
    action: Action
    memories: Annotated[list[Shown], Field(max_length=limits.PAGE)] = []
    keep: Label = ""
    """The id of the one among `memories` that stands. The action is done to the others."""
    content: Content | None = None
    """For a merge: the text of a new memory that supersedes them all."""
    to: OneAnchor | None = None
    newly_reached: Annotated[int, Field(ge=0)] | None = None
    """For a promotion: how many folders you expect to get the text for the first time."""
    valid_until: EndInstant | None = None
    type: NameSlug | None = None
    tag: TagName | None = None
    into: TagName | None = None
    path: PathText | None = None

    @model_validator(mode="after")
    def _suits_its_action(self) -> Self:
        needed, optional = _TAKES[self.action]
        given = {name for name, value in named(self, but={"action"}).items() if value not in (None, "", [])}
        if missing := needed - given:
            raise Invalid(f"The action '{self.action}' needs this.", field=min(missing))
        if extra := given - needed - optional:
            raise Invalid(f"The action '{self.action}' does not take this.", field=min(extra))
        ids = {shown.id for shown in self.memories}
        if len(ids) < len(self.memories):
            raise Invalid("Name each memory once.", field="memories")
        if self.keep and (self.keep not in ids or len(ids) < 2):
            raise Invalid("This must be one of two or more memories named.", field="keep")
        return self


class Fixed(TypedDict):
    action: Action
    # How many memories it dealt with.
    count: int
    # After a merge or a promotion, the one that now stands.
    memory: str | None


def apply(actor: Actor, fix: Fix) -> Fixed:
    with locks.writing(alone=True), proposals.refusing_review():
        access = access_for(actor)
        memories = [reading.fetch(access, shown.id) for shown in fix.memories]
        for memory, shown in zip(memories, fix.memories, strict=True):
            editing.check_version(memory, shown.version)
            if fix.action not in ("verify", "archive") and not memory.is_live_at(timezone.now()):
                raise Conflict(f"The memory {memory.id} is no longer in force.", code="not_live", field="memories")
            if fix.action in ("merge", "promote", "supersede") and memory.superseded_by:
                raise Conflict(f"The memory {memory.id} is due to be superseded.", code="not_live", field="memories")
        count, standing = len(memories), None
        if fix.keep:
            kept = memories.pop([memory.id for memory in memories].index(fix.keep))
            standing = _settle(actor, access, fix, kept, memories)
        elif fix.to:
            standing = consolidating.promote(actor, access, memories, fix.to, fix.newly_reached or 0)
        elif fix.tag and fix.into:
            count = tags.rename_tag(actor, fix.tag, TagChange(name=fix.into))["count"]
        elif fix.tag:
            count = tags.remove_tag(actor, fix.tag)
        elif fix.path:
            _archive_folder(actor, fix.path, memories)
        else:
            for memory in memories:
                _change(actor, fix, memory)
    return {"action": fix.action, "count": count, "memory": standing}


def _settle(actor: Actor, access: Access, fix: Fix, kept: Memory, others: list[Memory]) -> str | None:
    if fix.action == "merge":
        return consolidating.merge(actor, access, kept, others, fix.content)
    if fix.action == "supersede":
        consolidating.check_stands_in(kept, consolidating.exceptions_to(access, kept.id), others)
        consolidating.supersede_all(actor, others, kept.id)
        return None
    for other in others:
        if fix.action == "make_exception":
            editing.update_memory(actor, other.id, parse(MemoryChange, {"overrides": kept.id}))
        else:
            for pair in Likeness.objects.filter(Q(first=kept, second=other) | Q(first=other, second=kept)):
                # It is for whoever looks after the narrower of the two to say.
                require_change(access, Place.of(other if pair.second_id == other.id else kept))
                Likeness.objects.filter(pk=pair.pk).update(dismissed=True)
    return None


def _archive_folder(actor: Actor, path: str, shown: list[Memory]) -> None:
    held = reading.list_memories(actor, MemoryQuery(path=path, limit=limits.PAGE))
    if held["next"] or {record["id"] for record in held["results"]} != {memory.id for memory in shown}:
        raise Conflict("This folder holds other memories than those named.", code="folder_changed", field="memories")
    reorganising.update_folder(actor, path, FolderChange(archived=True))


def _change(actor: Actor, fix: Fix, memory: Memory) -> None:
    if fix.action == "archive":
        lifecycle.archive(actor, memory.id, AtVersion())
    elif fix.action == "retype":
        editing.update_memory(actor, memory.id, parse(MemoryChange, {"type": fix.type}))
    else:
        trail = {"evidence": memory.evidence, "confidence": memory.confidence}
        renewal = {"valid_until": fix.valid_until} if fix.valid_until else {}
        lifecycle.verify(actor, memory.id, parse(Verification, trail | renewal))
