"""Making one memory of several: a merge, which never widens who gets a text, and a promotion, which says how far."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from django.db.models import F, Func, TextField, Value

from estratos.accounts.actors import Actor
from estratos.core.errors import Conflict
from estratos.core.shapes import parse
from estratos.database import stamps
from hierarchy.access import Access
from hierarchy.models import subtree
from hierarchy.paths import prefixes
from memories import editing, lifecycle, reading, spans, tag_names, visibility, writing
from memories.anchors import OneAnchor, Place, Placer, Reach, require_move
from memories.editing import MemoryChange
from memories.hygiene import wording
from memories.hygiene.wording import Difference
from memories.lifecycle import Supersession
from memories.models import Mark, Memory
from memories.writing import NewMemory

_PATHS_SHOWN = 20


def differences(ours: Memory, theirs: Memory) -> list[Difference]:
    found = wording.differences(*(wording.particulars(memory.title, memory.content) for memory in (ours, theirs)))
    terms: dict[Difference, bool] = {
        "name": ours.identity_key != theirs.identity_key and "name" not in found,
        "validity": ours.valid_until != theirs.valid_until,
        "exception": ours.overrides != theirs.overrides,
    }
    return found + [kind for kind, differs in terms.items() if differs]


def merge(actor: Actor, access: Access, kept: Memory, others: Sequence[Memory], content: str | None) -> str:
    """The kept memory supersedes the others or, with new `content`, a new memory in its place supersedes them all."""
    _check_agreement(kept, others)
    check_stands_in(kept, exceptions_to(access, kept.id), others)
    # The tags of a narrower memory may name its client.
    peers = [kept, *(other for other in others if other.anchor_key == kept.anchor_key)]
    pooled = {
        "tags": tag_names.distinct(name for memory in peers for name in memory.tag_names),
        **_standing(peers),
        "derivation": "merged",
    }
    if content is not None and content != kept.content:
        for other in others:
            require_move(access, Place.of(other), Place.of(kept))
        anchor = {name: reading.records(access, [kept])[0].get(name) for name in OneAnchor.model_fields}
        return _replace(actor, [kept, *others], {**anchor, **pooled, "content": content})
    if len(peers) > 1:
        editing.update_memory(actor, kept.id, parse(MemoryChange, pooled))
    supersede_all(actor, others, kept.id)
    return kept.id


def promote(actor: Actor, access: Access, copies: Sequence[Memory], to: OneAnchor, expected: int) -> str:
    """One memory is moved to `to`. Several are superseded by a new one there, with only the tags that all have."""
    first, *others = copies
    target = Placer(access, stamps.read(), [to]).place(to)
    for copy in copies:
        require_move(access, Place.of(copy), target)
    _check_agreement(first, others)
    if others and not all(spans.of(target).covers(spans.of(Place.of(copy))) for copy in copies):
        raise Conflict("Some of these folders would lose the text.", code="would_narrow", field="to")
    reach = newly_reached(access, copies, target)
    if reach["count"] != expected:
        raise Conflict(
            f"The folders that would newly get this text number {reach['count']:,}, not {expected:,}.",
            code="reach_changed",
            field="newly_reached",
            hint="Look at them, then repeat with that number.",
            newly_reached=reach,
        )
    if not others:
        return editing.update_memory(actor, first.id, parse(MemoryChange, dict(to)))["id"]
    shared = [name for name in first.tag_names if all(name in other.tag_names for other in others)]
    return _replace(actor, copies, {**dict(to), **_standing(copies), "tags": shared, "derivation": "merged"})


def newly_reached(access: Access, copies: Sequence[Memory], target: Place) -> Reach:
    """The visible, open folders whose bundles hold no copy of the text, and would get it from `target`."""
    group = Mark.objects.filter(memory=copies[0], fingerprint=copies[0].fingerprint).values("copy_group")
    known = visibility.memories(access).live().filter(mark__copy_group__in=group, mark__fingerprint=F("fingerprint"))
    holders = {copy.folder_path for copy in copies} | set(known.values_list("folder__path", flat=True))
    rules = {spans.of(Place.of(copy)) for copy in copies if not copy.folder_path}

    @cache
    def inherits(parent: str) -> bool:
        return not holders.isdisjoint(prefixes(parent))

    new = [path for path in _covered(access, target) if path not in holders and not inherits(path.rpartition(".")[0])]
    if rules:
        new = [path for path in new if not any(rule.covers(spans.of_path(path)) for rule in rules)]
    return {"count": len(new), "paths": new[:_PATHS_SHOWN]}


def _covered(access: Access, target: Place) -> Iterable[str]:
    """From the top down."""
    found, (_, depth, value) = access.folders().filter(in_archive=False), target.anchor
    if target.path:
        found = found.filter(subtree(target.path))
    elif value:
        step = Func("path", Value("."), Value((depth or 0) + 1), function="split_part", output_field=TextField())
        found = found.alias(step=step).filter(step=value)
    return found.filter(level__gte=depth or 0).order_by("level", "path").values_list("path", flat=True)


def exceptions_to(access: Access, *ids: str) -> list[Memory]:
    return list(reading.complete(visibility.memories(access).active().exceptions_to(*ids)))


def check_stands_in(kept: Memory, exceptions: Sequence[Memory], others: Sequence[Memory]) -> None:
    """Refuse unless every folder that loses one of `others` gets `kept`, which has these exceptions."""
    for other in others:
        span = spans.of(Place.of(other))
        gaps = [spans.of(Place.of(e)) for e in exceptions if e.id != other.id and other.anchor_key != kept.anchor_key]
        if not spans.of(Place.of(kept)).covers(span) or any(gap.overlaps(span) for gap in gaps):
            raise Conflict(
                f"The memory to keep does not apply everywhere that {other.id} does.",
                code="would_narrow",
                field="keep",
                hint="Keep the most general one, or promote them.",
            )


def supersede_all(actor: Actor, memories: Iterable[Memory], by: str) -> None:
    for memory in memories:
        if memory.id != by:
            lifecycle.supersede(actor, memory.id, Supersession(by=by))


def _check_agreement(first: Memory, others: Sequence[Memory]) -> None:
    for other in others:
        if found := differences(first, other):
            raise Conflict(
                f"{first.id} and {other.id} may contradict each other ({', '.join(found)}), so they cannot become one.",
                code="possible_conflict",
                hint="Decide which is right, and supersede the other.",
            )


def _standing(memories: Sequence[Memory]) -> dict[str, Any]:
    return {"importance": max(m.importance for m in memories), "pinned": any(m.pinned for m in memories)}


def _replace(actor: Actor, originals: Sequence[Memory], values: dict[str, Any]) -> str:
    carried = ("title", "content", "type", "identity_key", "valid_until", "overrides")
    new = {name: getattr(originals[0], name) for name in carried} | values
    id = writing.remember(actor, parse(NewMemory, new))["id"]
    supersede_all(actor, originals, id)
    return id
